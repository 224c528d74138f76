/* What the Fortran wrappers need to know of MPICH's ABI, as gfortran compiles it. */
#pragma once

/* As in MPICH, so that a profiler that wraps only the C names sees Fortran's calls. */
#define FORWARD(name) MPI_##name
#define EXPORT_F08(function, name) \
    EXPORT_F77(function, name);    \
    EXPORT_AS(function, pmpir_##name##_)

#define CONVERSIONS(kind, prefix)                                                                 \
    static inline MPI_##kind kind##_in(MPI_Fint handle) { return (MPI_##kind)(intptr_t)handle; }  \
    static inline MPI_Fint kind##_out(MPI_##kind handle) { return (MPI_Fint)(intptr_t)handle; }

/* A predefined key is one more in Fortran than in C. */
#define key_in(key) ((key) - ((key) > MPI_TAG_UB))

/* The common blocks of mpif.h and mpi. */
extern PUBLIC struct Mpipriv1 {
    MPI_Fint bottom, in_place, status_ignore[MPI_F_STATUS_SIZE];
} mpipriv1_;
extern PUBLIC struct Mpipriv2 {
    MPI_Fint statuses_ignore[MPI_F_STATUS_SIZE], errcodes_ignore;
} mpipriv2_;
extern PUBLIC MPI_Fint mpifcmb5_, mpifcmb9_, mpifcmba_;

/* The variables of mpi_f08. */
#define LINKED(name) __mpi_f08_link_constants_MOD_mpi_##name
extern PUBLIC MPI_Fint MPIR_F08_MPI_BOTTOM, MPIR_F08_MPI_IN_PLACE, LINKED(buffer_automatic), LINKED(unweighted),
    LINKED(weights_empty), MPIR_F08_MPI_STATUS_IGNORE_OBJ[], MPIR_F08_MPI_STATUSES_IGNORE_OBJ[];

#define IS(name, address) IS_##name(address)
#define IS_bottom(at) (at == &mpipriv1_.bottom || at == &MPIR_F08_MPI_BOTTOM)
#define IS_in_place(at) (at == &mpipriv1_.in_place || at == &MPIR_F08_MPI_IN_PLACE)
#define IS_buffer_automatic(at) (at == &mpifcmba_ || at == &LINKED(buffer_automatic))
#define IS_unweighted(at) (at == &mpifcmb5_ || at == &LINKED(unweighted))
#define IS_weights_empty(at) (at == &mpifcmb9_ || at == &LINKED(weights_empty))
#define IS_status_ignore(at) (at == mpipriv1_.status_ignore || at == MPIR_F08_MPI_STATUS_IGNORE_OBJ)
#define IS_statuses_ignore(at) (at == mpipriv2_.statuses_ignore || at == MPIR_F08_MPI_STATUSES_IGNORE_OBJ)
