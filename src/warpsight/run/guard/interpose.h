/* How a function of the C library is wrapped. */
#include <dlfcn.h>

#include "mirror.h"

typedef const char *Path;

/* Begins the definition of the symbol `name`, under a C name that cannot clash with the headers' declaration. */
#define DEFINE(type, name, parameters) type guarded_##name parameters __asm__(#name); type guarded_##name parameters
/* The C library's own function. */
#define NEXT(name) ({ static __typeof__(&guarded_##name) next; next ? next : (next = dlsym(RTLD_NEXT, #name)); })
#define FORWARD(type, name, parameters, ...) DEFINE(type, name, parameters) { return NEXT(name)(__VA_ARGS__); }
