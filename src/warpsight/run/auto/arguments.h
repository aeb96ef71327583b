/* What arguments.c offers to tracer.c. */
#include <stdint.h>

#define INTERNAL __attribute__((visibility("hidden")))
/* Stands for the size of arguments that could not be read, and is more than any that could. */
#define UNKNOWN_BYTES UINT64_MAX

/* Gets a kernel's mangled name, and the bytes of the allocations that one launch's arguments point into. */
typedef void (*ArgumentListener)(const char *kernel, uint64_t bytes);

/* Have `on_launch` called after each launch. It never is if the driver is too old to describe a kernel's parameters. */
INTERNAL void watch_arguments(void *cupti, ArgumentListener on_launch);
INTERNAL void stop_watching_arguments(void);
