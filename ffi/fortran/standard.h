/* What the Fortran wrappers need to know of the standard ABI. */
#pragma once

/* A profiler that wraps both a Fortran name and a C name sees each call once. */
#define FORWARD(name) PMPI_##name
#define EXPORT_F08 EXPORT_F77

#define CONVERSIONS(kind, prefix)                                                                   \
    static inline MPI_##kind kind##_in(MPI_Fint handle) { return PMPI_##prefix##_fromint(handle); } \
    static inline MPI_Fint kind##_out(MPI_##kind handle) { return PMPI_##prefix##_toint(handle); }

#define key_in(key) (key)

/* The common blocks of mpif.h and mpi, and those of mpi_f08, with their lengths in integers. */
#define EACH_SENTINEL(X)                                                                    \
    X(bottom, 1) X(in_place, 1) X(buffer_automatic, 1) X(unweighted, 1) X(weights_empty, 1) \
    X(status_ignore, MPI_F_STATUS_SIZE) X(statuses_ignore, MPI_F_STATUS_SIZE)
#define DECLARE_SENTINEL(name, len) extern PUBLIC MPI_Fint mpi_lite_##name##_[], mpi_lite_f08_##name##_[];
EACH_SENTINEL(DECLARE_SENTINEL)

#define IS(name, address) ((address) == mpi_lite_##name##_ || (address) == mpi_lite_f08_##name##_)
