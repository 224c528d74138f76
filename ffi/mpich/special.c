/* What MPICH's ABI has beside the standard's functions, and the few of those that no rule translates. */
#include "mpich/translate.h"

#define EXPORT_VARIABLE(type, symbol, value) PUBLIC type exported_##symbol __asm__(#symbol) = value

/* MPICH lets its library choose these, so they are the standard ABI's and need no translation. */
EXPORT_VARIABLE(int *const, MPI_UNWEIGHTED, MPI_UNWEIGHTED);
EXPORT_VARIABLE(int *const, MPI_WEIGHTS_EMPTY, MPI_WEIGHTS_EMPTY);
EXPORT_VARIABLE(void *const, MPI_T_PVAR_ALL_HANDLES, MPI_T_PVAR_ALL_HANDLES);

/* libmpifort sets the first two. */
EXPORT_VARIABLE(int *, MPI_F_STATUS_IGNORE, NULL);
EXPORT_VARIABLE(int *, MPI_F_STATUSES_IGNORE, NULL);
PUBLIC MpichStatus MPIR_F08_MPI_STATUS_IGNORE_OBJ, MPIR_F08_MPI_STATUSES_IGNORE_OBJ;
EXPORT_VARIABLE(MpichStatus *, MPI_F08_STATUS_IGNORE, &MPIR_F08_MPI_STATUS_IGNORE_OBJ);
EXPORT_VARIABLE(MpichStatus *, MPI_F08_STATUSES_IGNORE, &MPIR_F08_MPI_STATUSES_IGNORE_OBJ);

/* MPI_COMM_DUP_FN and its like. */
PUBLIC int MPIR_Dup_fn(int from, int key, void *state, void *value, void **copy, int *copied) {
    (void)from, (void)key, (void)state;
    *copy = value, *copied = 1;
    return MPICH_SUCCESS;
}

/* Programs such as mpi4py ask this to learn which ABI the library has. */
static int abi_version(int *major, int *minor) {
    int code = standard.Abi_get_version(major, minor);
    if (!code) *major = *minor = -1;
    return error_out(code);
}
EXPORT_TWINS(abi_version, Abi_get_version);

static int abi_info(int *info) {
    if (!info) return error_out(standard.Abi_get_info(NULL));
    *info = MPICH_INFO_NULL;
    return MPICH_SUCCESS;
}
EXPORT_TWINS(abi_info, Abi_get_info);

/* The library only checks the arguments. */
#define STATUS_GETTER(field)                                                        \
    static int get_##field(const MpichStatus *status, int *value) {                 \
        Status ours;                                                                \
        int code = standard.Status_get_##field(status_in(status, &ours), value);    \
        if (!code) *value = status->field;                                          \
        return error_out(code);                                                     \
    }                                                                               \
    EXPORT_TWINS(get_##field, Status_get_##field)
STATUS_GETTER(source);
STATUS_GETTER(tag);
STATUS_GETTER(error);

static int copy_status(const MpichStatus *from, MpichStatus *to) {
    if (is_ignored(from) || is_ignored(to)) return MPICH_ERR_ARG;
    *to = *from;
    return MPICH_SUCCESS;
}
EXPORT_TWINS(copy_status, Status_c2f);
EXPORT_TWINS(copy_status, Status_f2c);
EXPORT_TWINS(copy_status, Status_c2f08);
EXPORT_TWINS(copy_status, Status_f082c);
EXPORT_TWINS(copy_status, Status_f2f08);
EXPORT_TWINS(copy_status, Status_f082f);

/* A predefined attribute is a pointer that the program may keep. */
void attribute_out(int key, void **value) {
    static const int small[] = {-3, -2, -1, 0, 1, 2, 3, 4}, *const zero = &small[3];
    static int last_code;
    const int *ours = *value;
    switch (key) {
    case MPI_HOST:
    case MPI_IO: *value = *ours < 0 ? (void *)&zero[rank_out(*ours)] : *value; break;
    case MPI_WIN_CREATE_FLAVOR: *value = (void *)&zero[flavor_out(*ours)]; break;
    case MPI_WIN_MODEL: *value = (void *)&zero[model_out(*ours)]; break;
    case MPI_LASTUSEDCODE:
        __atomic_store_n(&last_code, error_out(*ours), __ATOMIC_RELAXED);
        *value = &last_code;
    }
}

void contents_out(MPI_Datatype datatype, int integers[]) {
    MPI_Count len, other;
    int combiner;
    standard.Type_get_envelope_c(datatype, &len, &other, &other, &other, &combiner);
    if (combiner != MPI_COMBINER_SUBARRAY && combiner != MPI_COMBINER_DARRAY) return;
    integers[len - 1] = order_out(integers[len - 1]);
    if (combiner == MPI_COMBINER_SUBARRAY) return;
    /* Before the order come the distributions, their arguments and the grid. */
    int dimensions = integers[2], *distributions = &integers[len - 1 - 3 * dimensions];
    for (int at = 0; at < dimensions; at++) {
        distributions[at] = distribution_out(distributions[at]);
        distributions[dimensions + at] = block_out(distributions[dimensions + at]);
    }
}
