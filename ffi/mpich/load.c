/* Opens the mpi-lite of the tree that this library is in. */
#define _GNU_SOURCE
#include <dlfcn.h>

#include "mpich/translate.h"

struct Standard standard;
_Atomic(MPI_Request) recent_requests[RECENT_REQUESTS];

static __attribute__((constructor)) void load(void) {
    /* RTLD_LOCAL keeps the standard ABI's names from the program, which means MPICH's by them. */
    void *library = dlopen("$ORIGIN/../../libmpi_lite.so", RTLD_NOW | RTLD_LOCAL);
    if (!library) die(dlerror());
#define FIND(name) {"PMPI_" #name, (void **)&standard.name},
    static const struct {
        const char *name;
        void **address;
    } functions[] = {EACH_FUNCTION(FIND)};
    for (size_t at = 0; at < sizeof functions / sizeof *functions; at++)
        if (!(*functions[at].address = dlsym(library, functions[at].name))) die(dlerror());
}
