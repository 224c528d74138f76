/* The variables and procedures of MPICH's modules, under the names that gfortran gives them. */
#include <string.h>

#include "fortran/convert.h"

struct Mpipriv1 mpipriv1_;
struct Mpipriv2 mpipriv2_;
MPI_Fint mpifcmb5_, mpifcmb9_, mpifcmba_;
PUBLIC char mpiprivc_[2], LINKED(argv_null), LINKED(argvs_null);
PUBLIC MPI_Fint MPIR_F08_MPI_BOTTOM, MPIR_F08_MPI_IN_PLACE, LINKED(buffer_automatic), LINKED(unweighted),
    LINKED(weights_empty), LINKED(errcodes_ignore);

static __attribute__((constructor)) void show_sentinels_to_c(void) {
    extern MPI_Fint *MPI_F_STATUS_IGNORE, *MPI_F_STATUSES_IGNORE;
    MPI_F_STATUS_IGNORE = mpipriv1_.status_ignore;
    MPI_F_STATUSES_IGNORE = mpipriv2_.statuses_ignore;
}

/* Some C code calls this before it reads those two. */
PUBLIC void mpirinitf_(void) {}

static MPI_Fint same(const MPI_Fint *left, const MPI_Fint *right) {
    return *left == *right;
}

static MPI_Fint different(const MPI_Fint *left, const MPI_Fint *right) {
    return *left != *right;
}

/* What gfortran knows of a derived type, which it needs to hold one in a polymorphic variable. */
typedef struct {
    int hash;
    size_t size;
    const void *parent, *initial;
    void (*copy)(const void *from, void *to);
    Function finalize, deallocate;
} Vtable;

#define TYPE(module, name, bytes)                                                                               \
    PUBLIC char __##module##_MOD___def_init_##module##_Mpi_##name[bytes];                                       \
    PUBLIC void __##module##_MOD___copy_##module##_Mpi_##name(const void *from, void *to) { memcpy(to, from, bytes); } \
    PUBLIC Vtable __##module##_MOD___vtab_##module##_Mpi_##name = {                                             \
        .hash = __COUNTER__,                                                                                    \
        .size = bytes,                                                                                          \
        .initial = __##module##_MOD___def_init_##module##_Mpi_##name,                                           \
        .copy = __##module##_MOD___copy_##module##_Mpi_##name,                                                  \
    }

#define HANDLE(name)                                                \
    TYPE(mpi_constants, name, sizeof(MPI_Fint));                    \
    TYPE(mpi_f08_types, name, sizeof(MPI_Fint));                    \
    EXPORT_AS(same, __mpi_constants_MOD_##name##eq);                \
    EXPORT_AS(same, __mpi_f08_types_MOD_mpi_##name##_eq);           \
    EXPORT_AS(same, __mpi_f08_types_MOD_mpi_##name##_f08_eq_f);     \
    EXPORT_AS(same, __mpi_f08_types_MOD_mpi_##name##_f_eq_f08);     \
    EXPORT_AS(different, __mpi_constants_MOD_##name##neq);          \
    EXPORT_AS(different, __mpi_f08_types_MOD_mpi_##name##_neq);     \
    EXPORT_AS(different, __mpi_f08_types_MOD_mpi_##name##_f08_neq_f); \
    EXPORT_AS(different, __mpi_f08_types_MOD_mpi_##name##_f_neq_f08);

HANDLE(comm) HANDLE(datatype) HANDLE(errhandler) HANDLE(file) HANDLE(group) HANDLE(info) HANDLE(message) HANDLE(op)
HANDLE(request) HANDLE(session) HANDLE(win)
TYPE(mpi_constants, status, sizeof(MPI_Status));
TYPE(mpi_f08_types, status, sizeof(MPI_Status));

/* MPI_SIZEOF, which has a procedure for each kind. */
#define SIZEOF(bytes)                                                         \
    static void sizeof_##bytes(const void *x, MPI_Fint *size, MPI_Fint *ierror) { \
        (void)x, *size = bytes;                                               \
        if (ierror) *ierror = MPI_SUCCESS;                                    \
    }
SIZEOF(1) SIZEOF(2) SIZEOF(4) SIZEOF(8) SIZEOF(16) SIZEOF(32)

#define F90(kind, bytes)                                            \
    EXPORT_AS(sizeof_##bytes, __mpi_sizeofs_MOD_mpi_sizeof_##kind); \
    EXPORT_AS(sizeof_##bytes, __mpi_sizeofs_MOD_mpi_sizeof_##kind##v);
F90(ch1, 1) F90(l4, 4) F90(i1, 1) F90(i2, 2) F90(i4, 4) F90(i8, 8) F90(r4, 4) F90(r8, 8) F90(cx8, 8) F90(cx16, 16)

#define F08(kind, bytes) EXPORT_AS(sizeof_##bytes, __mpi_f08_types_MOD_mpi_sizeof_##kind);
F08(character, 1) F08(logical, 4) F08(xint8, 1) F08(xint16, 2) F08(xint32, 4) F08(xint64, 8) F08(xreal32, 4)
F08(xreal64, 8) F08(xreal128, 16) F08(xcomplex32, 8) F08(xcomplex64, 16) F08(xcomplex128, 32)
