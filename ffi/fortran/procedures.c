/* The procedures that Fortran has and C has not. */
#include "fortran/section.h"

/* `module` is where MPICH's mpi_f08 has the procedure. */
#ifdef MPI_LITE_MPICH_ABI
#define EXPORT(function, module, name)                        \
    EXPORT_F77(function, name);                               \
    EXPORT_AS(function, __mpi_f08_##module##_MOD_mpi_##name); \
    EXPORT_AS(function, __mpi_f08_##module##_MOD_pmpi_##name)
#else
#define EXPORT(function, module, name) EXPORT_F77(function, name)
#endif

#define UNUSED __attribute__((unused))

#define DUP(name, Integer)                                                                                      \
    static void name(UNUSED void *from, UNUSED void *key, UNUSED void *state, Integer *value, Integer *copy,    \
                     MPI_Fint *copied, MPI_Fint *ierror) {                                                      \
        *copy = *value, *copied = 1, *ierror = MPI_SUCCESS;                                                     \
    }
DUP(copy_integer, MPI_Fint)
DUP(copy_address, MPI_Aint)

static void copy_nothing(UNUSED void *from, UNUSED void *key, UNUSED void *state, UNUSED void *value, UNUSED void *copy,
                         MPI_Fint *copied, MPI_Fint *ierror) {
    *copied = 0, *ierror = MPI_SUCCESS;
}

static void delete_nothing(UNUSED void *from, UNUSED void *key, UNUSED void *value, UNUSED void *state, MPI_Fint *ierror) {
    *ierror = MPI_SUCCESS;
}

#define ATTRIBUTE_CALLBACKS(prefix, dup)                    \
    EXPORT(dup, callbacks, prefix##dup_fn);                 \
    EXPORT(copy_nothing, callbacks, prefix##null_copy_fn);  \
    EXPORT(delete_nothing, callbacks, prefix##null_delete_fn)
ATTRIBUTE_CALLBACKS(, copy_integer);
ATTRIBUTE_CALLBACKS(comm_, copy_address);
ATTRIBUTE_CALLBACKS(type_, copy_address);
ATTRIBUTE_CALLBACKS(win_, copy_address);

static void convert_nothing(void) {
    die("MPI_CONVERSION_FN_NULL stands for no function, and cannot be called");
}
EXPORT(convert_nothing, callbacks, conversion_fn_null);
EXPORT(convert_nothing, callbacks, conversion_fn_null_c);

static void copy_status(const MPI_Fint *from, MPI_Fint *to, MPI_Fint *ierror) {
    memmove(to, from, sizeof(MPI_Status));
    if (ierror) *ierror = MPI_SUCCESS;
}
EXPORT(copy_status, types, status_f2f08);
EXPORT(copy_status, types, status_f082f);

static void size_of(const Descriptor *x, MPI_Fint *size, MPI_Fint *ierror) {
    *size = x->element_len;
    if (ierror) *ierror = MPI_SUCCESS;
}
EXPORT_F77(size_of, sizeof);

/* The compiler cannot see that it does nothing, which is its purpose. */
static void sync_registers(UNUSED void *buffer) {}
EXPORT_F77(sync_registers, f_sync_reg);
EXPORT_F08(sync_registers, f_sync_reg_f08ts);
