/* The common blocks, which the wrappers know by their addresses. */
#include "fortran/convert.h"

/* In .data, GNU ld prefers them to a library's own common blocks. Otherwise each plug-in that is opened with
 * RTLD_LOCAL, as Python's are, would have an MPI_IN_PLACE of its own. It warns if their sizes are not Fortran's. */
#define BLOCK(symbol, len) _Alignas(64) __attribute__((section(".data"))) MPI_Fint symbol[len] = {0};
#define DEFINE_SENTINEL(name, len) BLOCK(mpi_lite_##name##_, len) BLOCK(mpi_lite_f08_##name##_, len)
EACH_SENTINEL(DEFINE_SENTINEL)
