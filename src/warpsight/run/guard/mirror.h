/* What mirror.c and programs.c offer to the wrappers in interpose.c and starting.c. */
#include <limits.h>

#define INTERNAL __attribute__((visibility("hidden")))

/* What a call does with a path. The order is that of Intent in warpsight_injected/mirror.py, which explains each. */
enum intent { READ, INSPECT, ENTER, WRITE, OVERWRITE, CREATE, REMOVE, REPLACE };

extern INTERNAL const char *mirror_root, *writable_paths;
/* Whether the kernel would let a write through that this library has not seen. */
extern INTERNAL int lacks_landlock;
/* While this is set, the interposed functions pass their paths on unchanged. */
extern INTERNAL __thread int calls_are_ours __attribute__((tls_model("initial-exec")));

/* The path that the call must use: `path` itself, or an absolute one in `buffer`, which has PATH_MAX bytes. */
const char *warpsight_locate(int directory, const char *path, enum intent intent, char *buffer);
/* Whether `entry` is a placeholder. If so, `original` gets the path of the real entry. */
INTERNAL int read_placeholder(const char *entry, char *original);
/* Rewrite a path that leads into a listing, in place, to the path by which the program knows that entry. */
INTERNAL void hide_mirror(char *path);
INTERNAL void load_settings(void);
/* `path` if that program may be started, and otherwise one that cannot be. `is_searched` is for execvp and its like. */
INTERNAL const char *unless_unguarded(const char *path, int is_searched);
