/* An auditor of the dynamic loader (see rtld-audit(7)), which swaps MPICH's libraries for those in its own folder.
 *
 * Unlike LD_LIBRARY_PATH, it prevails over RPATH and over a path given to dlopen. Unlike LD_PRELOAD, it puts no
 * symbol before those of a profiler, nor into a child process that uses another MPI or none.
 *
 * It does without the C library, of which the loader would need a second copy.
 */
#define _GNU_SOURCE
#include <link.h>
#include <linux/limits.h>
#include <stddef.h>

#include "glue/export.h"

#define OWN_NAME "mpi-lite/mpich/redirect.so"
#define FOLDER_LEN (sizeof "mpi-lite/mpich/" - 1)

static char c_library[PATH_MAX], fortran_library[PATH_MAX];

/* What follows `start` in `text`, or null if it does not start so. */
static const char *after(const char *text, const char *start) {
    while (*start)
        if (*text++ != *start++) return NULL;
    return text;
}

static void join(char *path, const char *folder, const char *folder_end, const char *name) {
    while (folder < folder_end) *path++ = *folder++;
    while (*name) *path++ = *name++;
}

/* The loader tells an auditor its own path only in this way. */
static __attribute__((constructor)) void find_folder(int argc, char **argv, char **environment) {
    (void)argc, (void)argv;
    for (; *environment; environment++)
        for (const char *entry = after(*environment, "LD_AUDIT="), *at = entry; at && *at; at++) {
            if (*at == ':') entry = at + 1;
            if (!after(at, OWN_NAME) || at - entry > PATH_MAX - 64) continue;
            join(c_library, entry, at + FOLDER_LEN, "libmpi.so.12");
            join(fortran_library, entry, at + FOLDER_LEN, "libmpifort.so.12");
            return;
        }
}

/* Whether `name` is that library, with MPICH's version or with none. */
static int is_library(const char *name, const char *stem) {
    const char *version = after(name, stem), *minor = version ? after(version, ".12") : NULL;
    return version && (!*version || (minor && (!*minor || *minor == '.')));
}

PUBLIC unsigned la_version(unsigned version) {
    return *c_library ? (version < LAV_CURRENT ? version : LAV_CURRENT) : 0;
}

PUBLIC char *la_objsearch(const char *wanted, uintptr_t *cookie, unsigned stage) {
    const char *name = wanted;
    (void)cookie;
    if (stage != LA_SER_ORIG) return (char *)wanted;
    for (const char *at = wanted; *at; at++)
        if (*at == '/') name = at + 1;
    /* The second name of each is Debian's. */
    if (is_library(name, "libmpi.so") || is_library(name, "libmpich.so")) return c_library;
    if (is_library(name, "libmpifort.so") || is_library(name, "libmpichfort.so")) return fortran_library;
    return (char *)wanted;
}
