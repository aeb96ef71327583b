/* The wrappers that load libraries and start programs, which the run may have built itself. A program is started with
 * this library preloaded, whatever environment it is given. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "interpose.h"

/* A name with no slash is searched for, and stays as it is. */
static Path path_to_run(Path path, char *buffer) {
    return path && strchr(path, '/') ? warpsight_locate(AT_FDCWD, path, READ, buffer) : path;
}

/* This must compile to a jump: the loader takes $ORIGIN and the search path from the library that called it. */
static __thread char library_path[PATH_MAX];
FORWARD(void *, dlopen, (Path path, int flags), path_to_run(path, library_path), flags)

static size_t count_variables(char *const *environment) {
    size_t count = 0;
    while (environment && environment[count]) count++;
    return count;
}

typedef struct {
    char preload[4 * PATH_MAX], root[PATH_MAX + 32], writable[(1 << 15) + 32];
} GuardVariables;

/* Write the list of libraries `preloaded` to `result`, with `ours` at its end. ncu puts its libraries after the user's,
 * and cannot reach the driver unless its own dlopen is the first. */
static void list_ours_last(const char *preloaded, const char *ours, char *result, size_t size) {
    size_t used = 0;
    while (*preloaded) {
        size_t length = strcspn(preloaded, ": ");
        int is_ours = length == strlen(ours) && !strncmp(preloaded, ours, length);
        if (length && !is_ours && used + length + strlen(ours) + 2 < size)
            used += sprintf(result + used, "%.*s:", (int)length, preloaded);
        preloaded += length + (preloaded[length] != 0);
    }
    snprintf(result + used, size - used, "%s", ours);
}

/* Copy `environment` to `result` with this library and its settings in it, whatever the program left out. */
static char *const *keep_guard(char *const *environment, char **result, GuardVariables *ours) {
    static const char PRELOAD[] = "LD_PRELOAD=", SETTING[] = "WARPSIGHT_MIRROR";
    const char *preloaded = "";
    size_t count = 0;
    Dl_info self;
    if (!mirror_root || !dladdr(keep_guard, &self)) return environment;
    for (; environment && *environment; environment++) {
        if (!strncmp(*environment, PRELOAD, strlen(PRELOAD))) preloaded = *environment + strlen(PRELOAD);
        else if (strncmp(*environment, SETTING, strlen(SETTING))) result[count++] = *environment;
    }
    list_ours_last(preloaded, self.dli_fname, stpcpy(ours->preload, PRELOAD), sizeof ours->preload - sizeof PRELOAD);
    snprintf(ours->root, sizeof ours->root, "WARPSIGHT_MIRROR=%s", mirror_root);
    snprintf(ours->writable, sizeof ours->writable, "WARPSIGHT_MIRROR_WRITABLE=%s", writable_paths);
    if (lacks_landlock) result[count++] = "WARPSIGHT_MIRROR_NO_LANDLOCK=1";
    memcpy(result + count, (char *[]){ours->preload, ours->root, ours->writable, NULL}, 4 * sizeof(char *));
    return result;
}

#define TO_RUN(path) unless_unguarded(path_to_run(path, (char[PATH_MAX]){0}), 0)
#define TO_FIND_AND_RUN(path) unless_unguarded(path_to_run(path, (char[PATH_MAX]){0}), 1)
#define STARTER(name, parameters, ...)                                                                                 \
    DEFINE(int, name, parameters) {                                                                                    \
        char *variables[count_variables(environment) + 5];                                                             \
        GuardVariables ours;                                                                                           \
        return NEXT(name)(__VA_ARGS__, arguments, keep_guard(environment, variables, &ours));                          \
    }
STARTER(execve, (Path path, char *const *arguments, char *const *environment), TO_RUN(path))
STARTER(execvpe, (Path path, char *const *arguments, char *const *environment), TO_FIND_AND_RUN(path))
#define SPAWN_PARAMETERS                                                                                               \
    (pid_t *child, Path path, const void *actions, const void *attributes, char *const *arguments,                     \
     char *const *environment)
STARTER(posix_spawn, SPAWN_PARAMETERS, child, TO_RUN(path), actions, attributes)
STARTER(posix_spawnp, SPAWN_PARAMETERS, child, TO_FIND_AND_RUN(path), actions, attributes)
DEFINE(int, execv, (Path path, char *const *arguments)) { return guarded_execve(path, arguments, environ); }
DEFINE(int, execvp, (Path path, char *const *arguments)) { return guarded_execvpe(path, arguments, environ); }

/* These two name the program by a descriptor, whose entry in /proc leads to the same file. */
DEFINE(int, execveat, (int at, Path path, char *const *arguments, char *const *environment, int flags)) {
    char by_descriptor[PATH_MAX];
    if (at == AT_FDCWD || path[0] == '/') snprintf(by_descriptor, PATH_MAX, "%s%s", path[0] == '/' ? "" : "./", path);
    else snprintf(by_descriptor, PATH_MAX, "/proc/self/fd/%d%s%s", at, path[0] ? "/" : "", path);
    return guarded_execve(by_descriptor, arguments, environment);
}
DEFINE(int, fexecve, (int descriptor, char *const *arguments, char *const *environment)) {
    return guarded_execveat(descriptor, "", arguments, environment, AT_EMPTY_PATH);
}

/* These take the arguments one by one, up to a null pointer. execle has the environment after that. */
#define LIST_STARTER(name, vector_starter, environment)                                                                \
    DEFINE(int, name, (Path path, char *first, ...)) {                                                                 \
        va_list rest;                                                                                                  \
        size_t count = 1;                                                                                              \
        va_start(rest, first);                                                                                         \
        for (char *argument = first; argument; argument = va_arg(rest, char *)) count++;                               \
        va_end(rest);                                                                                                  \
        char *arguments[count];                                                                                        \
        va_start(rest, first);                                                                                         \
        for (size_t index = 0; index < count; index++) arguments[index] = index ? va_arg(rest, char *) : first;        \
        char *const *variables = environment;                                                                          \
        va_end(rest);                                                                                                  \
        return vector_starter(path, arguments, variables);                                                             \
    }
LIST_STARTER(execl, guarded_execve, environ)
LIST_STARTER(execlp, guarded_execvpe, environ)
LIST_STARTER(execle, guarded_execve, va_arg(rest, char *const *))
