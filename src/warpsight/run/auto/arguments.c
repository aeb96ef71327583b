/* Measures the memory behind each launch's pointer arguments, for tracer.c. No counter knows how large a kernel's data
 * is, but a kernel that reads more than its allocations hold has read some of it again. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>

#include "arguments.h"

/* Values of CUpti_CallbackDomain, CUpti_ApiCallbackSite, CUpti_driver_api_trace_cbid and CUpointer_attribute. */
enum { DRIVER_DOMAIN = 1, API_EXIT = 1 };
enum { LAUNCH = 307, LAUNCH_PTSZ = 442, COOPERATIVE = 477, COOPERATIVE_PTSZ = 478, LAUNCH_EX = 652, LAUNCH_EX_PTSZ = 653 };
enum { RANGE_START = 11, RANGE_SIZE = 12 };

#define MOST_ALLOCATIONS 512 /* as many pointers as 4 KiB of parameters hold */
#define LOWEST_POINTER (UINT64_C(1) << 32)

typedef struct {
    int site;
    const char *function_name;
    const void *parameters, *result;
    const char *symbol;
} CallbackData;

/* The parameters of cuLaunchKernel and cuLaunchCooperativeKernel, and those of cuLaunchKernelEx. */
typedef struct {
    void *function;
    unsigned grid[3], block[3], shared_bytes;
    void *stream, **arguments;
} Launch;
typedef struct {
    void *configuration, *function, **arguments;
} ExtendedLaunch;

typedef int (*ParameterInfo)(void *function, size_t index, size_t *offset, size_t *size);

typedef struct {
    uint64_t starts[MOST_ALLOCATIONS], bytes;
    size_t count;
} Allocations;

static ParameterInfo of_function, of_kernel;
static int (*pointer_attributes)(unsigned count, int *attributes, void **values, uint64_t pointer);
static int (*unsubscribe)(void *subscriber);
static void *subscriber;
static ArgumentListener listener;

/* Add the allocation that `word` points into, if it is a pointer and that allocation is new. */
static void add_allocation(Allocations *found, uint64_t word) {
    uint64_t start = 0, size = 0;
    if (word < LOWEST_POINTER) return;
    if (pointer_attributes(2, (int[]){RANGE_START, RANGE_SIZE}, (void *[]){&start, &size}, word) || !size) return;
    for (size_t index = 0; index < found->count; index++)
        if (found->starts[index] == start) return;
    if (found->count < MOST_ALLOCATIONS) found->starts[found->count++] = start;
    found->bytes += size;
}

/* Every aligned word counts, so that pointers inside structs and TMA descriptors are found too. */
static uint64_t bytes_behind(void *function, void **arguments) {
    size_t offset, size;
    /* The runtime passes a CUkernel from CUDA 13 on, and a CUfunction before. */
    ParameterInfo info = of_kernel(function, 0, &offset, &size) ? of_function : of_kernel;
    Allocations found;
    found.count = found.bytes = 0;
    for (size_t index = 0; arguments && !info(function, index, &offset, &size); index++) {
        for (size_t at = 0; at + sizeof(uint64_t) <= size; at += sizeof(uint64_t)) {
            uint64_t word;
            memcpy(&word, (char *)arguments[index] + at, sizeof word);
            add_allocation(&found, word);
        }
    }
    return found.bytes ? found.bytes : UNKNOWN_BYTES;
}

static void on_driver_call(void *unused, int domain, uint32_t call, const CallbackData *data) {
    if (data->site != API_EXIT || *(const int *)data->result || !data->symbol) return;
    if (call == LAUNCH_EX || call == LAUNCH_EX_PTSZ) {
        const ExtendedLaunch *launch = data->parameters;
        listener(data->symbol, bytes_behind(launch->function, launch->arguments));
    } else {
        const Launch *launch = data->parameters;
        listener(data->symbol, bytes_behind(launch->function, launch->arguments));
    }
}

void watch_arguments(void *cupti, ArgumentListener on_launch) {
    static const uint32_t CALLS[] = {LAUNCH, LAUNCH_PTSZ, COOPERATIVE, COOPERATIVE_PTSZ, LAUNCH_EX, LAUNCH_EX_PTSZ};
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (!driver) return;
    of_function = dlsym(driver, "cuFuncGetParamInfo"); /* from CUDA 12.4 on */
    of_kernel = dlsym(driver, "cuKernelGetParamInfo");
    pointer_attributes = dlsym(driver, "cuPointerGetAttributes");
    unsubscribe = dlsym(cupti, "cuptiUnsubscribe");
    listener = on_launch;
    int (*subscribe)(void **, void *, void *) = dlsym(cupti, "cuptiSubscribe");
    int (*enable)(uint32_t, void *, int, uint32_t) = dlsym(cupti, "cuptiEnableCallback");
    if (!of_function || !of_kernel || subscribe(&subscriber, on_driver_call, NULL)) return;
    for (size_t index = 0; index < sizeof CALLS / sizeof *CALLS; index++) enable(1, subscriber, DRIVER_DOMAIN, CALLS[index]);
}

void stop_watching_arguments(void) {
    if (subscriber) unsubscribe(subscriber);
}
