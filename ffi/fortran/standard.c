/* The common blocks. A program that has its own copies exports them, and the loader then picks those. */
#include "fortran/convert.h"

#define DEFINE_SENTINEL(name) _Alignas(64) MPI_Fint mpi_lite_##name##_[MPI_F_STATUS_SIZE], mpi_lite_f08_##name##_[MPI_F_STATUS_SIZE];
EACH_SENTINEL(DEFINE_SENTINEL)
