/* Loaded with LD_PRELOAD, this library stands in front of the C library's functions that take a path, and gives each
 * the path that mirror.c chooses. The C library's calls to itself are not interposed, so fopen and the like need
 * wrappers of their own. */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "interpose.h"

#define AT(directory, path, intent) warpsight_locate(directory, path, intent, (char[PATH_MAX]){0})
#define HERE(path, intent) AT(AT_FDCWD, path, intent)
#define BY_FLAGS(flags) ((flags) & AT_SYMLINK_NOFOLLOW ? INSPECT : READ)

/* Opening. */

static Path path_to_open(int directory, Path path, int flags, char *buffer) {
    enum intent intent = flags & O_NOFOLLOW ? INSPECT : READ;
    if ((flags & O_TMPFILE) == O_TMPFILE) return mirror_root ? mirror_root : path;
    if (flags & O_CREAT && flags & O_EXCL) intent = CREATE;
    else if (flags & O_TRUNC) intent = OVERWRITE;
    else if (flags & (O_WRONLY | O_RDWR | O_CREAT)) intent = WRITE;
    return warpsight_locate(directory, path, intent, buffer);
}

static int flags_of_mode(const char *mode) {
    int exclusive = strchr(mode, 'x') ? O_EXCL : 0;
    if (mode[0] == 'w') return O_CREAT | O_TRUNC | exclusive;
    if (mode[0] == 'a') return O_CREAT | exclusive;
    return strchr(mode, '+') ? O_RDWR : O_RDONLY;
}

#define TO_OPEN(directory, path, flags) path_to_open(directory, path, flags, (char[PATH_MAX]){0})
/* The mode is read even where the caller gave none. The kernel then ignores it. */
#define MODE_AFTER(flags) ({ va_list rest; va_start(rest, flags); int mode = va_arg(rest, int); va_end(rest); mode; })
#define OPENERS(bits)                                                                                                  \
    FORWARD(int, open##bits, (Path path, int flags, ...), TO_OPEN(AT_FDCWD, path, flags), flags, MODE_AFTER(flags))   \
    FORWARD(int, openat##bits, (int at, Path path, int flags, ...), at, TO_OPEN(at, path, flags), flags,              \
            MODE_AFTER(flags))                                                                                         \
    FORWARD(int, __open##bits##_2, (Path path, int flags), TO_OPEN(AT_FDCWD, path, flags), flags)                      \
    FORWARD(int, __openat##bits##_2, (int at, Path path, int flags), at, TO_OPEN(at, path, flags), flags)              \
    FORWARD(int, creat##bits, (Path path, mode_t mode), HERE(path, OVERWRITE), mode)                                   \
    FORWARD(int, truncate##bits, (Path path, off_t size), HERE(path, WRITE), size)                                     \
    FORWARD(FILE *, fopen##bits, (Path path, const char *mode), TO_OPEN(AT_FDCWD, path, flags_of_mode(mode)), mode)    \
    FORWARD(FILE *, freopen##bits, (Path path, const char *mode, FILE *stream),                                        \
            TO_OPEN(AT_FDCWD, path, flags_of_mode(mode)), mode, stream)                                                \
    DEFINE(FILE *, tmpfile##bits, (void)) { return fdopen(open(P_tmpdir, O_TMPFILE | O_RDWR, 0600), "w+"); }
OPENERS()
OPENERS(64)
FORWARD(int, posix_spawn_file_actions_addopen, (void *actions, int descriptor, Path path, int flags, mode_t mode),
        actions, descriptor, TO_OPEN(AT_FDCWD, path, flags), flags, mode)

/* Looking. The names with __ are how the C library offered stat before version 2.33. */

#define INSPECTORS(bits)                                                                                               \
    FORWARD(int, stat##bits, (Path path, void *out), HERE(path, READ), out)                                            \
    FORWARD(int, lstat##bits, (Path path, void *out), HERE(path, INSPECT), out)                                        \
    FORWARD(int, fstatat##bits, (int at, Path path, void *out, int flags), at, AT(at, path, BY_FLAGS(flags)), out,     \
            flags)                                                                                                     \
    FORWARD(int, __xstat##bits, (int version, Path path, void *out), version, HERE(path, READ), out)                   \
    FORWARD(int, __lxstat##bits, (int version, Path path, void *out), version, HERE(path, INSPECT), out)               \
    FORWARD(int, __fxstatat##bits, (int version, int at, Path path, void *out, int flags), version, at,                \
            AT(at, path, BY_FLAGS(flags)), out, flags)                                                                 \
    FORWARD(int, statfs##bits, (Path path, void *out), HERE(path, ENTER), out)                                         \
    FORWARD(int, statvfs##bits, (Path path, void *out), HERE(path, ENTER), out)                                        \
    FORWARD(int, scandir##bits, (Path path, void *out, void *filter, void *order), HERE(path, READ), out, filter,      \
            order)                                                                                                     \
    /* A placeholder must not look like a link, so the caller is made to ask lstat. */                                 \
    DEFINE(struct dirent##bits *, readdir##bits, (DIR *folder)) {                                                      \
        struct dirent##bits *entry = NEXT(readdir##bits)(folder);                                                      \
        if (entry && entry->d_type == DT_LNK) entry->d_type = DT_UNKNOWN;                                              \
        return entry;                                                                                                  \
    }
INSPECTORS()
INSPECTORS(64)
FORWARD(int, statx, (int at, Path path, int flags, unsigned mask, void *out), at, AT(at, path, BY_FLAGS(flags)), flags,
        mask, out)
FORWARD(int, access, (Path path, int mode), HERE(path, READ), mode)
FORWARD(int, eaccess, (Path path, int mode), HERE(path, READ), mode)
FORWARD(int, euidaccess, (Path path, int mode), HERE(path, READ), mode)
FORWARD(int, faccessat, (int at, Path path, int mode, int flags), at, AT(at, path, BY_FLAGS(flags)), mode, flags)
FORWARD(ssize_t, readlink, (Path path, char *out, size_t size), HERE(path, INSPECT), out, size)
FORWARD(ssize_t, readlinkat, (int at, Path path, char *out, size_t size), at, AT(at, path, INSPECT), out, size)
FORWARD(ssize_t, listxattr, (Path path, char *out, size_t size), HERE(path, READ), out, size)
FORWARD(ssize_t, llistxattr, (Path path, char *out, size_t size), HERE(path, INSPECT), out, size)
FORWARD(ssize_t, getxattr, (Path path, const char *key, void *out, size_t size), HERE(path, READ), key, out, size)
FORWARD(ssize_t, lgetxattr, (Path path, const char *key, void *out, size_t size), HERE(path, INSPECT), key, out, size)
FORWARD(DIR *, opendir, (Path path), HERE(path, READ))
FORWARD(int, chdir, (Path path), HERE(path, ENTER))
FORWARD(int, ftw, (Path path, void *visit, int most_open), HERE(path, ENTER), visit, most_open)
FORWARD(int, nftw, (Path path, void *visit, int most_open, int flags), HERE(path, ENTER), visit, most_open, flags)

static void close_folder(void *folder) { closedir(folder); }

#define GLOB(bits)                                                                                                     \
    DEFINE(int, glob##bits, (Path pattern, int flags, void *on_error, glob##bits##_t *out)) {                          \
        if (!(flags & GLOB_ALTDIRFUNC)) {                                                                              \
            out->gl_opendir = (void *)guarded_opendir;                                                                 \
            out->gl_readdir = (void *)guarded_readdir##bits;                                                           \
            out->gl_closedir = close_folder;                                                                           \
            out->gl_stat = stat##bits;                                                                                 \
            out->gl_lstat = lstat##bits;                                                                               \
        }                                                                                                              \
        return NEXT(glob##bits)(pattern, flags | GLOB_ALTDIRFUNC, on_error, out);                                      \
    }
GLOB()
GLOB(64)

/* Paths that the program is given. It builds others from them, as Hydra's jobs do after entering a new folder. */

DEFINE(char *, getcwd, (char *out, size_t size)) {
    char *result = NEXT(getcwd)(out, size);
    if (result) hide_mirror(result);
    return result;
}
/* dlsym would find the oldest realpath, which cannot allocate its result. */
DEFINE(char *, realpath, (Path path, char *out)) {
    char *result = canonicalize_file_name(HERE(path, ENTER));
    if (result) hide_mirror(result);
    if (!result || !out) return result;
    strcpy(out, result);
    free(result);
    return out;
}
DEFINE(char *, __realpath_chk, (Path path, char *out, size_t size)) { return guarded_realpath(path, out); }

/* Creating. */

FORWARD(int, mkdir, (Path path, mode_t mode), HERE(path, CREATE), mode)
FORWARD(int, mkdirat, (int at, Path path, mode_t mode), at, AT(at, path, CREATE), mode)
FORWARD(int, mkfifo, (Path path, mode_t mode), HERE(path, CREATE), mode)
FORWARD(int, symlink, (Path target, Path path), target, HERE(path, CREATE))
FORWARD(int, symlinkat, (Path target, int at, Path path), target, at, AT(at, path, CREATE))
FORWARD(int, link, (Path old, Path new), HERE(old, WRITE), HERE(new, CREATE))
FORWARD(int, linkat, (int old_at, Path old, int new_at, Path new, int flags), old_at, AT(old_at, old, WRITE), new_at,
        AT(new_at, new, CREATE), flags)

/* Landlock does not govern a file's mode, owner, times and attributes, so every call that sets them needs a wrapper. */

/* With AT_SYMLINK_NOFOLLOW, a link is changed and not its target. The placeholder of a real link takes the change. */
static Path path_to_change(int at, Path path, int flags, char *buffer) {
    char unused;
    int is_link = flags & AT_SYMLINK_NOFOLLOW && guarded_readlinkat(at, path, &unused, 1) > 0;
    return warpsight_locate(at, path, is_link ? REPLACE : WRITE, buffer);
}

/* A descriptor that was opened for reading may be that of a real file. Give its copy's path if so, and else NULL. */
static Path copy_behind(int descriptor, char *buffer) {
    char link[32], path[PATH_MAX];
    if ((fcntl(descriptor, F_GETFL) & O_ACCMODE) != O_RDONLY) return NULL;
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    ssize_t length = NEXT(readlink)(link, path, sizeof path - 1);
    if (length <= 0 || path[0] != '/') return NULL;
    path[length] = 0;
    Path located = warpsight_locate(AT_FDCWD, path, WRITE, buffer);
    return located == path ? NULL : located;
}

#define TO_CHANGE(at, path, flags) path_to_change(at, path, flags, (char[PATH_MAX]){0})
#define ITSELF(path) TO_CHANGE(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW)
#define BY_DESCRIPTOR(name, parameters, with_path, ...)                                                                \
    DEFINE(int, name, parameters) {                                                                                    \
        Path copy = copy_behind(descriptor, (char[PATH_MAX]){0});                                                      \
        return copy ? with_path : NEXT(name)(descriptor, __VA_ARGS__);                                                 \
    }
BY_DESCRIPTOR(fchmod, (int descriptor, mode_t mode), chmod(copy, mode), mode)
BY_DESCRIPTOR(fchown, (int descriptor, uid_t user, gid_t group), chown(copy, user, group), user, group)
BY_DESCRIPTOR(futimens, (int descriptor, const void *times), utimensat(AT_FDCWD, copy, times, 0), times)
FORWARD(int, chmod, (Path path, mode_t mode), HERE(path, WRITE), mode)
FORWARD(int, lchmod, (Path path, mode_t mode), ITSELF(path), mode)
FORWARD(int, fchmodat, (int at, Path path, mode_t mode, int flags), at, TO_CHANGE(at, path, flags), mode, flags)
FORWARD(int, chown, (Path path, uid_t user, gid_t group), HERE(path, WRITE), user, group)
FORWARD(int, lchown, (Path path, uid_t user, gid_t group), ITSELF(path), user, group)
FORWARD(int, fchownat, (int at, Path path, uid_t user, gid_t group, int flags), at, TO_CHANGE(at, path, flags), user,
        group, flags)
FORWARD(int, utime, (Path path, const void *times), HERE(path, WRITE), times)
FORWARD(int, utimes, (Path path, const void *times), HERE(path, WRITE), times)
FORWARD(int, lutimes, (Path path, const void *times), ITSELF(path), times)
FORWARD(int, utimensat, (int at, Path path, const void *times, int flags), at, TO_CHANGE(at, path, flags), times, flags)
FORWARD(int, removexattr, (Path path, const char *key), HERE(path, WRITE), key)
FORWARD(int, lremovexattr, (Path path, const char *key), ITSELF(path), key)
FORWARD(int, lsetxattr, (Path path, const char *key, const void *value, size_t size, int flags), ITSELF(path), key,
        value, size, flags)
FORWARD(int, setxattr, (Path path, const char *key, const void *value, size_t size, int flags), HERE(path, WRITE), key,
        value, size, flags)

/* The C library fills in the Xs of a redirected copy of the template, whose last component is then copied back. */
#define FROM_TEMPLATE(type, name, parameters, ...)                                                                     \
    DEFINE(type, name, parameters) {                                                                                   \
        char located[PATH_MAX] = "";                                                                                   \
        if (warpsight_locate(AT_FDCWD, template, CREATE, located) != located) return NEXT(name)(template __VA_ARGS__); \
        type result = NEXT(name)(located __VA_ARGS__);                                                                 \
        memcpy(basename(template), basename(located), strlen(basename(template)));                                     \
        return (char *)(long)result == located ? (type)(long)template : result;                                        \
    }
#define TEMPORARY_FILES(bits)                                                                                          \
    FROM_TEMPLATE(int, mkstemp##bits, (char *template))                                                                \
    FROM_TEMPLATE(int, mkstemps##bits, (char *template, int suffix), , suffix)                                         \
    FROM_TEMPLATE(int, mkostemp##bits, (char *template, int flags), , flags)                                           \
    FROM_TEMPLATE(int, mkostemps##bits, (char *template, int suffix, int flags), , suffix, flags)
TEMPORARY_FILES()
TEMPORARY_FILES(64)
FROM_TEMPLATE(char *, mkdtemp, (char *template))

/* Removing and renaming. */

static int is_placeholder_of_folder(Path entry) {
    char original[PATH_MAX];
    struct stat status;
    if (calls_are_ours || !mirror_root || strncmp(entry, mirror_root, strlen(mirror_root))) return 0;
    calls_are_ours = 1;
    int is_folder = read_placeholder(entry, original) && !lstat(original, &status) && S_ISDIR(status.st_mode);
    calls_are_ours = 0;
    return is_folder;
}

static int is_empty(Path path) {
    DIR *folder = opendir(path);
    int entries = 0;
    while (folder && entries <= 2 && readdir(folder)) entries++;
    if (folder) closedir(folder);
    return folder && entries <= 2; /* . and .. */
}

DEFINE(int, unlinkat, (int at, Path path, int flags)) {
    Path entry = AT(at, path, REMOVE);
    if (!is_placeholder_of_folder(entry)) return NEXT(unlinkat)(at, entry, flags);
    if (flags & AT_REMOVEDIR && is_empty(entry)) return NEXT(unlinkat)(at, entry, 0);
    errno = flags & AT_REMOVEDIR ? ENOTEMPTY : EISDIR;
    return -1;
}
DEFINE(int, unlink, (Path path)) { return guarded_unlinkat(AT_FDCWD, path, 0); }
DEFINE(int, rmdir, (Path path)) { return guarded_unlinkat(AT_FDCWD, path, AT_REMOVEDIR); }
DEFINE(int, remove, (Path path)) {
    int result = guarded_unlink(path);
    return result && errno == EISDIR ? guarded_rmdir(path) : result;
}

FORWARD(int, renameat2, (int old_at, Path old, int new_at, Path new, unsigned flags), old_at, AT(old_at, old, REMOVE),
        new_at, AT(new_at, new, REPLACE), flags)
DEFINE(int, renameat, (int old_at, Path old, int new_at, Path new)) {
    Path source = AT(old_at, old, REMOVE), target = AT(new_at, new, REPLACE);
    struct stat status;
    if (is_placeholder_of_folder(target) && strcmp(source, target)) {
        if (lstat(source, &status)) return -1;
        if (!S_ISDIR(status.st_mode)) {
            errno = EISDIR;
            return -1;
        }
        if (guarded_rmdir(target)) return -1;
    }
    return NEXT(renameat)(old_at, source, new_at, target);
}
DEFINE(int, rename, (Path old, Path new)) { return guarded_renameat(AT_FDCWD, old, AT_FDCWD, new); }

/* Sockets with a path, as a DataLoader's workers use. The address is short, so a descriptor stands for the folder. */

static int with_located_address(int (*call)(int, const void *, socklen_t), int socket, const void *address,
                                socklen_t size, enum intent intent) {
    struct sockaddr_un local = {0};
    char path[sizeof local.sun_path + 1] = "", located[PATH_MAX];
    if (!address || size > sizeof local || ((const struct sockaddr *)address)->sa_family != AF_UNIX)
        return call(socket, address, size);
    memcpy(&local, address, size);
    memcpy(path, local.sun_path, sizeof local.sun_path); /* which need not end with a zero */
    if (warpsight_locate(AT_FDCWD, path, intent, located) != located) return call(socket, address, size);
    char *name = strrchr(located, '/');
    *name++ = 0;
    calls_are_ours = 1;
    int folder = open(located, O_PATH | O_CLOEXEC);
    calls_are_ours = 0;
    snprintf(local.sun_path, sizeof local.sun_path, "/proc/%d/fd/%d/%s", getpid(), folder, name);
    int result = call(socket, &local, sizeof local), saved_errno = errno;
    /* After bind the descriptor stays open, because the socket gives this address as its name. */
    if (intent != CREATE || result) close(folder);
    errno = saved_errno;
    return result;
}
DEFINE(int, bind, (int socket, const void *address, socklen_t size)) {
    return with_located_address(NEXT(bind), socket, address, size, CREATE);
}
DEFINE(int, connect, (int socket, const void *address, socklen_t size)) {
    return with_located_address(NEXT(connect), socket, address, size, READ);
}

/* System calls by their number. Boost, and so nsys, makes in this way those that an old C library has no function for. */

static long (*next_syscall)(long, ...);
/* An allocator may make a system call while it holds its lock, which is no time for dlsym. */
__attribute__((constructor)) static void find_syscall(void) { next_syscall = dlsym(RTLD_NEXT, "syscall"); }

DEFINE(long, syscall, (long number, long first, long second, long third, long fourth, long fifth, long sixth)) {
    if (!next_syscall) find_syscall();
    if (number != SYS_openat && number != SYS_statx && number != SYS_renameat2)
        return next_syscall(number, first, second, third, fourth, fifth, sixth);
    int at = first;
    Path path = (Path)second;
    if (number == SYS_statx) return next_syscall(number, at, AT(at, path, BY_FLAGS(third)), third, fourth, fifth);
    if (number == SYS_renameat2)
        return next_syscall(number, at, AT(at, path, REMOVE), third, AT(third, (Path)fourth, REPLACE), fifth);
    int writes = third & (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC);
    return next_syscall(number, at, writes ? TO_OPEN(at, path, third) : path, third, fourth);
}
