/* Bad arguments give the standard's class, through the right handler, with the call and the value named. */
#include <limits.h>

#include "harness.h"

static int value;
static MPI_Request request;
static MPI_Status status;

static void values(void) {
    FAILS(MPI_Send(&value, 1, MPI_INT, 77, 0, WORLD), MPI_ERR_RANK, "MPI_Send: destination rank 77");
    FAILS(MPI_Send(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD), MPI_ERR_RANK, "-1");
    FAILS(MPI_Irecv(&value, 1, MPI_INT, -9, 0, WORLD, &request), MPI_ERR_RANK, "MPI_Irecv: source rank -9");
    FAILS(MPI_Probe(size, 0, WORLD, &status), MPI_ERR_RANK, "MPI_Probe");
    FAILS(MPI_Send_init(&value, 1, MPI_INT, 77, 0, WORLD, &request), MPI_ERR_RANK, "77");
    FAILS(MPI_Isend(&value, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD, &request), MPI_ERR_TAG, "MPI_Isend: tag -2");
    FAILS(MPI_Recv(&value, 1, MPI_INT, 0, -5, WORLD, &status), MPI_ERR_TAG, "tag -5");
    FAILS(MPI_Sendrecv(&value, 1, MPI_INT, 77, 0, &value, 1, MPI_INT, 0, 0, WORLD, &status), MPI_ERR_RANK, "77");
    FAILS(MPI_Ssend(&value, -3, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT, "MPI_Ssend: count -3");
    FAILS(MPI_Send_c(&value, LLONG_MAX, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT, "9223372036854775807");
    FAILS(MPI_Send(NULL, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER, "MPI_Send");
    FAILS(MPI_Recv(MPI_IN_PLACE, 1, MPI_INT, 0, 0, WORLD, &status), MPI_ERR_BUFFER, "MPI_Recv");
    FAILS(MPI_Bsend(&value, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER, "MPI_Bsend");
    FAILS(MPI_Isend(&value, 1, MPI_INT, 0, 0, WORLD, NULL), MPI_ERR_ARG, "null");
    FAILS(MPI_Comm_rank(WORLD, NULL), MPI_ERR_ARG, "null");
    FAILS(MPI_Waitall(-1, &request, &status), MPI_ERR_COUNT, "-1");
    FAILS(MPI_Init(NULL, NULL), MPI_ERR_OTHER, "already");

    /* None of that sent anything, or left a receive posted. */
    meet(1 - rank);
    MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &value, &status);
    CHECK(!value);
    MPI_Sendrecv(&rank, 1, MPI_INT, rank, INT_MAX, &value, 1, MPI_INT, rank, MPI_ANY_TAG, WORLD, &status);
    CHECK(status.MPI_TAG == INT_MAX);
}

static void handles(void) {
    MPI_Comm comm, freed;
    MPI_Datatype type, freed_type;
    MPI_Comm_dup(WORLD, &comm);
    freed = comm;
    MPI_Comm_free(&comm);
    MPI_Comm_dup(WORLD, &comm);
    MPI_Type_contiguous(1, MPI_INT, &type);
    FAILS(MPI_Send(&value, 1, type, 0, 0, WORLD), MPI_ERR_TYPE, "commit");

    void *bad[] = {NULL, &value, (void *)-1, (void *)0x1234, MPI_SUM, freed};
    for (int i = 0; i < LEN(bad); i++) {
        FAILS(MPI_Send(&value, 1, MPI_INT, 0, 0, bad[i]), MPI_ERR_COMM, "MPI_Send");
        FAILS(MPI_Send(&value, 1, bad[i], 0, 0, WORLD), MPI_ERR_TYPE, "MPI_Send");
        FAILS(MPI_Info_get_nkeys(bad[i], &value), MPI_ERR_INFO, "MPI_Info_get_nkeys");
        FAILS(MPI_Comm_set_errhandler(WORLD, bad[i]), MPI_ERR_ERRHANDLER, "MPI_Comm_set_errhandler");
        request = bad[i];
        FAILS(MPI_Wait(&request, &status), MPI_ERR_REQUEST, "MPI_Wait");
        FAILS(MPI_Waitall(1, &request, &status), MPI_ERR_REQUEST, "MPI_Waitall");
        FAILS(MPI_Testany(1, &request, &value, &value, &status), MPI_ERR_REQUEST, "MPI_Testany");
    }
    FAILS(MPI_Comm_size((MPI_Comm)type, &value), MPI_ERR_COMM, "handle 0x");
    FAILS(MPI_Comm_size(MPI_COMM_NULL, &value), MPI_ERR_COMM, "MPI_COMM_NULL");
    FAILS(MPI_Send(&value, 1, MPI_DATATYPE_NULL, 0, 0, WORLD), MPI_ERR_TYPE, "MPI_DATATYPE_NULL");
    freed_type = type;
    MPI_Type_free(&type);
    FAILS(MPI_Send(&value, 1, freed_type, 0, 0, WORLD), MPI_ERR_TYPE, "freed");
    freed = WORLD;
    FAILS(MPI_Comm_free(&freed), MPI_ERR_COMM, "MPI_COMM_WORLD");

    MPI_Irecv(&value, 1, MPI_INT, rank, 0, comm, &request);
    MPI_Request completed = request;
    FAILS(MPI_Start(&request), MPI_ERR_REQUEST, "persistent");
    MPI_Send(&rank, 1, MPI_INT, rank, 0, comm);
    MPI_Wait(&request, &status);
    FAILS(MPI_Wait(&completed, &status), MPI_ERR_REQUEST, "MPI_Wait");
    FAILS(MPI_Request_free(&request), MPI_ERR_REQUEST, "MPI_REQUEST_NULL");
    FAILS(MPI_Cancel(&request), MPI_ERR_REQUEST, "MPI_REQUEST_NULL");
}

static void outside_the_subset(void) {
    MPI_Session session;
    int unsupported = MPI_ERR_UNSUPPORTED_OPERATION;
    FAILS(MPI_Precv_init(&value, 1, 1, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, NULL), unsupported, "MPI_Precv_init");
    FAILS(PMPI_Pready(0, MPI_REQUEST_NULL), unsupported, "MPI_Pready");
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    FAILS(MPI_Register_datarep("x", NULL, NULL, NULL, NULL), unsupported, "MPI_Register_datarep");
    FAILS(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session), unsupported, "MPI_Session_init");
    FAILS(MPI_T_init_thread(MPI_THREAD_SINGLE, &value), MPI_T_ERR_CANNOT_INIT, "MPI_T_init_thread");
}

static MPI_Comm blamed;

static void note(MPI_Comm *comm, int *code, ...) {
    blamed = *comm;
    value = *code;
}

static void routes(void) {
    MPI_Errhandler handler;
    MPI_Comm parent, child;
    char room[1];
    MPI_Comm_create_errhandler(note, &handler);
    MPI_Comm_dup(WORLD, &parent);
    MPI_Comm_set_errhandler(parent, handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
    MPI_Errhandler_free(&handler);
    MPI_Comm_split(parent, 0, rank, &child);
    MPI_Comm_free(&parent);

    CHECK(MPI_Send(room, 1, MPI_BYTE, 77, 0, child) == MPI_ERR_RANK && blamed == child && value == MPI_ERR_RANK);
    CHECK(MPI_Comm_size(MPI_COMM_NULL, &size) == MPI_ERR_COMM && blamed == MPI_COMM_SELF);
    MPI_Psend_init(0, 0, 0, 0, 0, 0, child, MPI_INFO_NULL, &request);
    CHECK(blamed == child && value == MPI_ERR_UNSUPPORTED_OPERATION);
    CHECK(MPI_Comm_call_errhandler(child, MPI_ERR_OTHER) == MPI_SUCCESS && value == MPI_ERR_OTHER);

    /* A request's error goes to its communicator's handler, even once that communicator is freed. */
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
    MPI_Request requests[2];
    for (int i = 0; i < 2; i++) {
        MPI_Irecv(room, 1, MPI_BYTE, rank, 0, child, &requests[i]);
        MPI_Send("ab", 2, MPI_BYTE, rank, 0, child);
    }
    request = MPI_Request_f2c(MPI_Request_c2f(requests[0]));
    CHECK(MPI_Wait(&request, &status) == MPI_ERR_TRUNCATE && blamed == child);
    MPI_Comm_free(&child);
    CHECK(MPI_Wait(&requests[1], &status) == MPI_ERR_TRUNCATE);
}

int main(int argc, char **argv) {
    const char *mistake = argc > 1 ? argv[1] : "";
    if (!strcmp(mistake, "early")) MPI_Comm_rank(WORLD, &rank);
    start(MPI_THREAD_SINGLE);
    if (!strcmp(mistake, "fatal") && rank == 1) MPI_Send(&value, 1, MPI_INT, 77, 0, WORLD);
    if (!strcmp(mistake, "abort") && rank == 1) MPI_Abort(WORLD, 42);
    if (!strcmp(mistake, "unsupported")) MPI_Pready(0, MPI_REQUEST_NULL);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (!strcmp(mistake, "spawn") && rank == 1)
        MPI_Comm_spawn("true", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, WORLD, &meetings, MPI_ERRCODES_IGNORE);
    values();
    handles();
    outside_the_subset();
    routes();
    finish();
    if (!strcmp(mistake, "late")) MPI_Send(&value, 1, MPI_INT, 0, 0, WORLD);
    return 0;
}
