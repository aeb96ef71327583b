/* Traces any CUDA program. The driver loads this library through CUDA_INJECTION64_PATH, and it writes CUPTI's records
 * as lines of text to WARPSIGHT_TRACE/PID.log. It needs no CUDA header: the records are declared here, as far as
 * their layout has stayed the same since CUDA 9. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "arguments.h"

/* Values of CUpti_CallbackDomain and CUpti_ActivityKind, and the most names that are kept. */
enum { DRIVER_DOMAIN = 1, RUNTIME_DOMAIN = 2 };
enum { COPY = 1, MEMSET = 2, DRIVER = 4, RUNTIME = 5, KERNEL = 10, PEER_COPY = 22, NAMES = 1 << 16 };

typedef union {
    uint32_t kind;
    struct {
        uint32_t kind;
        uint16_t configuration, registers;
        uint64_t caching, start, end, completed;
        uint32_t device, context, stream, grid[3], block[3], shared[2], local[2], correlation;
        uint64_t grid_id;
        const char *name;
    } kernel;
    struct {
        uint32_t kind;
        uint8_t direction, from, to, flags;
        uint64_t bytes, start, end;
        uint32_t device, context, stream, correlation;
    } transfer;
    struct {
        uint32_t kind;
        uint8_t direction, from, to, flags;
        uint64_t bytes, start, end;
        uint32_t device, context, stream, from_device, from_context, to_device, to_context, correlation;
    } peer_copy;
    struct {
        uint32_t kind, function;
        uint64_t start, end;
        uint32_t process, thread, correlation;
    } call;
} Record;

static int (*next_record)(uint8_t *, size_t, Record **), (*flush_all)(uint32_t), (*disable)(int);
static int (*count_dropped)(void *, uint32_t, size_t *);
static int (*function_name)(int, uint32_t, const char **);
static char *(*demangle)(const char *, char *, size_t *, int *);
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static FILE *out;
static pid_t owner;

/* A number for each name, which is written once. */
static unsigned name_id(const char *name) {
    static char *known[NAMES];
    unsigned slot = 0;
    for (const char *letter = name; *letter; letter++) slot = slot * 31 + (unsigned char)*letter;
    for (unsigned tries = 0; known[slot %= NAMES] && tries < NAMES; slot++, tries++)
        if (!strcmp(known[slot], name)) return slot;
    known[slot] = strdup(name);
    char *plain = demangle && !strncmp(name, "_Z", 2) ? demangle(name, NULL, NULL, NULL) : NULL;
    fprintf(out, "name\t%u\t%s\n", slot, plain ? plain : name);
    free(plain);
    return slot;
}

/* Only the most that each kernel has been given is of use. */
static void write_argument_bytes(const char *kernel, uint64_t bytes) {
    static uint64_t most[NAMES];
    pthread_mutex_lock(&lock);
    unsigned id = name_id(kernel);
    if (bytes > most[id]) {
        most[id] = bytes;
        fprintf(out, "arguments\t%u\t%" PRIu64 "\n", id, bytes == UNKNOWN_BYTES ? 0 : bytes);
    }
    pthread_mutex_unlock(&lock);
}

static void write_record(const Record *r) {
    const char *name;
    if (r->kind == KERNEL) {
        const uint32_t *grid = r->kernel.grid, *block = r->kernel.block;
        unsigned id = name_id(r->kernel.name ? r->kernel.name : "kernel");
        fprintf(out, "kernel\t%u\t%" PRIu64 "\t%" PRIu64 "\t%u\t%u\t%u\t%u\t%u\t%u\t%u\t%u\t%u\t%u\t%u\n", id,
                r->kernel.start, r->kernel.end, r->kernel.correlation, r->kernel.device, r->kernel.stream, grid[0],
                grid[1], grid[2], block[0], block[1], block[2], r->kernel.registers,
                r->kernel.shared[0] + r->kernel.shared[1]);
    } else if (r->kind == COPY || r->kind == PEER_COPY || r->kind == MEMSET) {
        /* A copy between GPUs differs only in where it keeps its correlation. */
        uint32_t correlation = r->kind == PEER_COPY ? r->peer_copy.correlation : r->transfer.correlation;
        fprintf(out, "%s\t%u\t%" PRIu64 "\t%" PRIu64 "\t%u\t%u\t%u\t%" PRIu64 "\t%u\t%u\n",
                r->kind == MEMSET ? "memset" : "copy", r->transfer.direction, r->transfer.start, r->transfer.end,
                correlation, r->transfer.device, r->transfer.stream, r->transfer.bytes, r->transfer.from,
                r->transfer.to);
    } else if (r->kind == DRIVER || r->kind == RUNTIME) {
        if (function_name(r->kind == DRIVER ? DRIVER_DOMAIN : RUNTIME_DOMAIN, r->call.function, &name)) return;
        unsigned id = name_id(name);
        fprintf(out, "call\t%u\t%" PRIu64 "\t%" PRIu64 "\t%u\t%u\n", id, r->call.start, r->call.end,
                r->call.correlation, r->call.thread);
    }
}

/* A buffer is handed back only when all its work has ended, so the first are small: a slow program is heard of soon. */
static void on_request(uint8_t **buffer, size_t *size, size_t *most_records) {
    static size_t next = 4096;
    *size = next < (1 << 20) ? next += 1024 : next;
    *buffer = malloc(*size);
    *most_records = 0;
}

static void on_full(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t used) {
    pthread_mutex_lock(&lock);
    for (Record *record = NULL; used && !next_record(buffer, used, &record);) write_record(record);
    size_t dropped = 0;
    if (count_dropped && !count_dropped(context, stream, &dropped) && dropped) fprintf(out, "dropped\t%zu\n", dropped);
    fflush(out);
    pthread_mutex_unlock(&lock);
    free(buffer);
}

/* Recording each call slows the host. Once warpsight has its trace, it makes this file, to have the kernels clocked. */
static void *record_only_kernels_once_asked(void *request_path) {
    while (access(request_path, F_OK)) usleep(20000);
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now); /* which is CUPTI's clock */
    pthread_mutex_lock(&lock);
    fprintf(out, "clock\t%" PRIu64 "\n", now.tv_sec * UINT64_C(1000000000) + now.tv_nsec);
    fflush(out);
    pthread_mutex_unlock(&lock);
    for (const int *kind = (const int[]){RUNTIME, DRIVER, COPY, PEER_COPY, MEMSET, 0}; *kind; kind++) disable(*kind);
    stop_watching_arguments();
    return NULL;
}

static void on_exit_flush(void) {
    if (getpid() == owner) flush_all(1);
}

int InitializeInjection(void) {
    const char *folder = getenv("WARPSIGHT_TRACE"), *path = getenv("WARPSIGHT_CUPTI"), *torch = getenv("WARPSIGHT_TORCH");
    char *log, *clock_request;
    pthread_t thread;
    owner = getpid();
    /* CUPTI serves one client, and PyTorch's profiler sees more. */
    if (out || !folder || !path || (torch && atoi(torch) == owner)) return 1;
    if (asprintf(&log, "%s/%d.log", folder, owner) < 0 || !(out = fopen(log, "ae"))) return 1;
    void *cupti = dlopen(path, RTLD_NOW), *cpp = dlopen("libstdc++.so.6", RTLD_LAZY);
    int status = -1;
    if (cupti) {
        int (*enable)(int) = dlsym(cupti, "cuptiActivityEnable");
        int (*flush_every)(uint32_t) = dlsym(cupti, "cuptiActivityFlushPeriod");
        int (*listen)(void *, void *) = dlsym(cupti, "cuptiActivityRegisterCallbacks");
        disable = dlsym(cupti, "cuptiActivityDisable");
        next_record = dlsym(cupti, "cuptiActivityGetNextRecord");
        flush_all = dlsym(cupti, "cuptiActivityFlushAll");
        count_dropped = dlsym(cupti, "cuptiActivityGetNumDroppedRecords");
        function_name = dlsym(cupti, "cuptiGetCallbackName");
        demangle = cpp ? dlsym(cpp, "__cxa_demangle") : NULL;
        status = listen(on_request, on_full);
        for (const int *kind = (const int[]){KERNEL, COPY, PEER_COPY, MEMSET, RUNTIME, DRIVER, 0}; *kind && !status; kind++)
            status = enable(*kind);
        if (!status && flush_every) flush_every(200);
        if (!status) watch_arguments(cupti, write_argument_bytes);
        if (!status) atexit(on_exit_flush);
        if (!status && asprintf(&clock_request, "%s/clock", folder) > 0)
            pthread_create(&thread, NULL, record_only_kernels_once_asked, clock_request);
    }
    if (status) fprintf(out, "error\t%s did not start (status %d)\n", path, status);
    fflush(out);
    return 1;
}
