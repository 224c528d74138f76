/* Whatever differs between the standard ABI and MPICH's, and the calls of MPI-1. It is built for both. */
#include "harness.h"

static void check_bounds(MPI_Datatype type, MPI_Aint lower, MPI_Aint upper) {
    MPI_Aint lb, ub, extent;
    MPI_Type_lb(type, &lb), MPI_Type_ub(type, &ub), MPI_Type_extent(type, &extent);
    CHECK(lb == lower && ub == upper && extent == upper - lower);
}

static MPI_Datatype pair_of(MPI_Datatype first, MPI_Aint first_at, MPI_Datatype second, MPI_Aint second_at) {
    MPI_Datatype type;
    MPI_Type_struct(2, (int[]){1, 1}, (MPI_Aint[]){first_at, second_at}, (MPI_Datatype[]){first, second}, &type);
    MPI_Type_commit(&type);
    return type;
}

static void markers(void) {
    MPI_Datatype spaced = pair_of(MPI_INT, 0, MPI_UB, 12), early = pair_of(MPI_LB, -3, MPI_CHAR, 0), type, parts[2];
    check_bounds(MPI_UB, 0, 0);
    check_bounds(spaced, 0, 12);
    check_bounds(early, -3, 1);
    /* A marker prevails over data on its own side only. */
    check_bounds(pair_of(spaced, 0, MPI_INT, 100), 0, 12);
    check_bounds(pair_of(spaced, 0, MPI_INT, -8), -8, 12);
    check_bounds(pair_of(early, 0, MPI_CHAR, -9), -3, 1);
    check_bounds(pair_of(early, 0, MPI_CHAR, 9), -3, 10);
    MPI_Type_hvector(2, 1, 40, spaced, &type);
    check_bounds(type, 0, 52);
    MPI_Type_hindexed(1, (int[]){2}, (MPI_Aint[]){4}, spaced, &type);
    check_bounds(type, 4, 28);

    int from[6] = {1, 2, 3, 4, 5, 6}, to[2], integers[3];
    MPI_Aint addresses[2];
    MPI_Sendrecv(from, 2, spaced, 0, 0, to, 2, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    CHECK(to[0] == 1 && to[1] == 4);
    MPI_Type_get_contents(spaced, 3, 2, 2, integers, addresses, parts);
    CHECK(parts[0] == MPI_INT && parts[1] == MPI_UB);
    MPI_Address(&from[1], addresses);
    CHECK(addresses[0] == (MPI_Aint)&from[1]);
}

static void fortran_kinds(void) {
    MPI_Datatype real, array, part;
    MPI_Aint none[1];
    int integers[2], counts[3], combiner, bytes;
    MPI_Type_create_f90_real(7, MPI_UNDEFINED, &real);
    MPI_Type_size(real, &bytes);
    MPI_Type_get_envelope(real, &counts[0], &counts[1], &counts[2], &combiner);
    CHECK(bytes == 8 && combiner == MPI_COMBINER_F90_REAL && counts[0] == 2 && counts[2] == 0);
    MPI_Type_get_contents(real, 2, 0, 0, integers, none, &part);
    CHECK(integers[0] == 7 && integers[1] == MPI_UNDEFINED);
    MPI_Type_contiguous(2, real, &array);
    MPI_Type_get_contents(array, 1, 0, 1, integers, none, &part);
    CHECK(part == real);
    FAILS(MPI_Type_free(&real), MPI_ERR_TYPE, "predefined");
    FAILS(MPI_Type_create_f90_integer(39, &real), MPI_ERR_ARG, "39");
    FAILS(MPI_Type_create_f90_complex(MPI_UNDEFINED, MPI_UNDEFINED, &real), MPI_ERR_ARG, "MPI_UNDEFINED");
}

static void constants(void) {
    MPI_Group group;
    MPI_Datatype type, part;
    MPI_Aint none[1];
    int ranks[2], *value, found, result, integers[8];
    MPI_Comm_group(WORLD, &group);
    MPI_Group_translate_ranks(group, 2, (int[]){MPI_PROC_NULL, 0}, group, ranks);
    CHECK(ranks[0] == MPI_PROC_NULL && ranks[1] == 0);
    MPI_Comm_compare(WORLD, meetings, &result);
    CHECK(result == MPI_CONGRUENT);
    MPI_Comm_get_attr(WORLD, MPI_HOST, &value, &found);
    CHECK(found && *value == MPI_PROC_NULL);
    char name[MPI_MAX_OBJECT_NAME];
    CHECK(!MPI_Type_get_name(MPI_LONG_LONG_INT, name, &result) && strcmp(name, "MPI_LONG_LONG_INT") == 0);
    CHECK(!MPI_Type_get_name(MPI_C_COMPLEX, name, &result) && strcmp(name, "MPI_C_COMPLEX") == 0);
    /* What is a constant in the other ABI is an ordinary value in this one. */
    FAILS(MPI_Send(ranks, 1, MPI_INT, -4 - (MPI_ROOT == -4), 0, WORLD), MPI_ERR_RANK, "rank");
    FAILS(MPI_Recv(ranks, 1, MPI_INT, 0, -3 - MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE), MPI_ERR_TAG, "tag");
    MPI_Type_create_darray(2, 0, 1, (int[]){20}, (int[]){MPI_DISTRIBUTE_BLOCK}, (int[]){19}, (int[]){2}, MPI_ORDER_C, MPI_CHAR, &type);
    MPI_Type_size(type, &result);
    CHECK(result == (MPI_DISTRIBUTE_DFLT_DARG == 19 ? 10 : 19));
    MPI_Type_get_contents(type, 8, 0, 1, integers, none, &part);
    CHECK(integers[4] == MPI_DISTRIBUTE_BLOCK && integers[5] == 19 && integers[7] == MPI_ORDER_C);
}

/* Intel MPI has MPICH's ABI, but its MPI_BSEND_OVERHEAD is 95. */
static void least_overhead(void) {
    char space[sizeof(int) + 95];
    void *detached;
    int value = 3, len;
    MPI_Buffer_attach(space, sizeof space);
    CHECK(MPI_Bsend(&value, 1, MPI_INT, rank, 0, WORLD) == MPI_SUCCESS);
    MPI_Recv(&value, 1, MPI_INT, rank, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Buffer_detach(&detached, &len);
}

static MPI_Comm failed_comm;
static int failed_code;

static void note(MPI_Comm *comm, int *code, ...) {
    failed_comm = *comm, failed_code = *code;
    if (*code == MPI_ERR_COUNT) *code = MPI_ERR_ARG;
}

static void errors(void) {
    MPI_Errhandler handler, again;
    MPI_Comm comm;
    int class, code, *last, found;
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    MPI_Errhandler_create(note, &handler);
    MPI_Errhandler_set(comm, handler);
    MPI_Errhandler_get(comm, &again);
    CHECK(again == handler);
    MPI_Add_error_class(&class);
    MPI_Add_error_code(class, &code);
    MPI_Comm_get_attr(WORLD, MPI_LASTUSEDCODE, &last, &found);
    CHECK(class > MPI_ERR_LASTCODE && *last == class && is_error(code, class, ""));
    MPI_Comm_call_errhandler(comm, code);
    CHECK(failed_comm == comm && failed_code == code);
    CHECK(MPI_Send(&found, -1, MPI_INT, 0, 0, comm) == MPI_ERR_ARG && failed_code == MPI_ERR_COUNT);

    /* As an integer, a request still knows its communicator, even beyond the first 65,536. */
    enum { MANY = 70000 };
    static MPI_Fint integers[MANY];
    MPI_Request request;
    MPI_Status status = {.MPI_ERROR = 77};
    /* The next request gets this one's number, with another communicator. */
    MPI_Irecv(&found, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Irecv(&found, 1, MPI_INT, 0, 0, comm, &request);
    MPI_Send((int[]){1, 2}, 2, MPI_INT, 0, 0, comm);
    CHECK(MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_ERR_TRUNCATE && failed_code == MPI_ERR_TRUNCATE);
    for (int at = 0; at < MANY; at++) {
        MPI_Irecv(&found, 1, MPI_INT, 0, at, at % 2 ? comm : MPI_COMM_SELF, &request);
        integers[at] = MPI_Request_c2f(request);
        CHECK(MPI_Request_f2c(integers[at]) == request);
    }
    MPI_Send((int[]){1, 2}, 2, MPI_INT, 0, MANY - 1, comm);
    request = MPI_Request_f2c(integers[MANY - 1]);
    failed_comm = MPI_COMM_NULL;
    CHECK(MPI_Wait(&request, &status) == MPI_ERR_TRUNCATE && failed_comm == comm && failed_code == MPI_ERR_TRUNCATE);
    CHECK(request == MPI_REQUEST_NULL && status.MPI_ERROR == 77);
    for (int at = 0; at < MANY - 1; at++) {
        request = MPI_Request_f2c(integers[at]);
        MPI_Cancel(&request);
        MPI_Wait(&request, &status);
    }
    MPI_Status_set_elements_c(&status, MPI_BYTE, 5LL << 32 | 3);
    MPI_Test_cancelled(&status, &found);
    CHECK(found && bytes_in(&status) == (5LL << 32 | 3));
}

int main(void) {
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int len;
    MPI_Get_library_version(version, &len);
    CHECK(strncmp(version, "mpi-lite", 8) == 0);
    start(MPI_THREAD_SERIALIZED);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    markers();
    fortran_kinds();
    constants();
    least_overhead();
    errors();
#ifdef MPICH
    CHECK(MPIX_Query_cuda_support() == 0);
    CHECK(MPIX_Comm_revoke(WORLD) == MPI_ERR_UNSUPPORTED_OPERATION);
#endif
    return finish();
}
