/* Completion in all its forms, persistent and generalized requests, buffered sends and probes. */
#include "harness.h"

enum { LARGE = 1 << 20 };
static unsigned char out[LARGE], in[LARGE];
static int peer;

static int is_empty(const MPI_Status *status) {
    int cancelled;
    MPI_Test_cancelled(status, &cancelled);
    return status->MPI_SOURCE == MPI_ANY_SOURCE && status->MPI_TAG == MPI_ANY_TAG && !bytes_in(status) && !cancelled;
}

static void null_and_inactive(void) {
    MPI_Request requests[2] = {MPI_REQUEST_NULL};
    MPI_Status statuses[2];
    MPI_Message message;
    int flag, index, count, indices[2];
    MPI_Recv_init(in, 1, MPI_BYTE, peer, 0, WORLD, &requests[1]);
    MPI_Waitall(2, requests, statuses);
    CHECK(is_empty(&statuses[0]) && is_empty(&statuses[1]) && requests[1] != MPI_REQUEST_NULL);
    MPI_Testany(2, requests, &index, &flag, statuses);
    CHECK(flag && index == MPI_UNDEFINED && is_empty(statuses));
    MPI_Waitsome(2, requests, &count, indices, statuses);
    CHECK(count == MPI_UNDEFINED);
    MPI_Waitany(0, NULL, &index, statuses);
    CHECK(index == MPI_UNDEFINED);
    MPI_Request_free(&requests[1]);

    MPI_Irecv(in, 1, MPI_BYTE, MPI_PROC_NULL, 3, WORLD, &requests[0]);
    MPI_Mprobe(MPI_PROC_NULL, 3, WORLD, &message, MPI_STATUS_IGNORE);
    CHECK(message == MPI_MESSAGE_NO_PROC);
    MPI_Imrecv(in, 1, MPI_BYTE, &message, &requests[1]);
    MPI_Waitall(2, requests, statuses);
    for (int i = 0; i < 2; i++)
        CHECK(statuses[i].MPI_SOURCE == MPI_PROC_NULL && statuses[i].MPI_TAG == MPI_ANY_TAG && !bytes_in(&statuses[i]));
    CHECK(message == MPI_MESSAGE_NULL);
}

static void empty_messages_need_no_datatype(void) {
    const MPI_Datatype none = MPI_DATATYPE_NULL;
    MPI_Request requests[4];
    MPI_Status statuses[4];
    int zeros[2] = {0}, ones[2] = {1, 1};
    MPI_Irecv(NULL, 0, none, peer, MPI_ANY_TAG, WORLD, &requests[0]);
    MPI_Irecv(NULL, 0, none, MPI_PROC_NULL, 0, WORLD, &requests[1]);
    MPI_Issend(NULL, 0, none, peer, 8, WORLD, &requests[2]);
    MPI_Isend(NULL, 0, none, MPI_PROC_NULL, 0, WORLD, &requests[3]);
    MPI_Cancel(&requests[3]);
    MPI_Waitall(4, requests, statuses);
    CHECK(statuses[0].MPI_TAG == 8 && !bytes_in(&statuses[0]) && statuses[1].MPI_SOURCE == MPI_PROC_NULL);
    MPI_Bcast(NULL, 0, none, 1, WORLD);
    MPI_Alltoall(NULL, 0, none, NULL, 0, none, WORLD);
    MPI_Allgatherv(NULL, 0, none, NULL, zeros, zeros, none, WORLD);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    FAILS(MPI_Allgatherv(out, 1, MPI_BYTE, in, ones, zeros, none, WORLD), MPI_ERR_TYPE, "MPI_DATATYPE_NULL");
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

static void any_some_all(void) {
    MPI_Request requests[4];
    MPI_Status statuses[4];
    int values[4], flag, index, count, indices[4];
    for (int tag = 0; tag < 4; tag++) MPI_Irecv(&values[tag], 1, MPI_INT, peer, tag, WORLD, &requests[tag]);
    MPI_Testany(4, requests, &index, &flag, statuses);
    CHECK(!flag && index == MPI_UNDEFINED);
    MPI_Testsome(4, requests, &count, indices, statuses);
    CHECK(count == 0);
    meet(peer);

    MPI_Send(&rank, 1, MPI_INT, peer, 2, WORLD);
    do MPI_Request_get_status_any(4, requests, &index, &flag, statuses); while (!flag);
    CHECK(index == 2 && statuses[0].MPI_TAG == 2 && values[2] == peer);
    MPI_Testall(4, requests, &flag, statuses);
    CHECK(!flag && requests[2] != MPI_REQUEST_NULL);
    statuses[0].MPI_ERROR = 99;
    MPI_Waitany(4, requests, &index, statuses);
    CHECK(index == 2 && requests[2] == MPI_REQUEST_NULL && statuses[0].MPI_ERROR == 99);
    meet(peer);

    MPI_Send(&rank, 1, MPI_INT, peer, 3, WORLD);
    MPI_Send(&rank, 1, MPI_INT, peer, 1, WORLD);
    do MPI_Request_get_status_some(4, requests, &count, indices, statuses); while (count < 2);
    MPI_Waitsome(4, requests, &count, indices, statuses);
    CHECK(count == 2 && indices[0] == 1 && indices[1] == 3 && statuses[0].MPI_TAG == 1 && statuses[1].MPI_TAG == 3);

    MPI_Cancel(&requests[0]);
    MPI_Request_get_status_all(4, requests, &flag, statuses);
    CHECK(flag && requests[0] != MPI_REQUEST_NULL);
    MPI_Wait(&requests[0], statuses);
    MPI_Test_cancelled(statuses, &flag);
    CHECK(flag);
}

static void persistent_with_freed_objects(void) {
    MPI_Request requests[2];
    MPI_Datatype every_other;
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Type_vector(LARGE / 2, 1, 2, MPI_BYTE, &every_other);
    MPI_Type_commit(&every_other);
    MPI_Ssend_init(out, 1, every_other, peer, 0, comm, &requests[0]);
    MPI_Recv_init(in, LARGE, MPI_BYTE, MPI_ANY_SOURCE, 0, comm, &requests[1]);
    MPI_Type_free(&every_other);
    MPI_Comm_free(&comm);
    for (int round = 0; round < 3; round++) {
        fill(out, LARGE, round);
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        for (int at = 0; at < LARGE / 2; at++) CHECK(in[at] == pattern(2 * at, round));
    }
    /* A request that is freed while active still completes. */
    MPI_Startall(2, requests);
    MPI_Request_free(&requests[0]);
    MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    MPI_Request_free(&requests[1]);
    meet(peer);
}

static void exchanges(void) {
    MPI_Request request;
    MPI_Status status;
    fill(out, LARGE, rank);
    MPI_Sendrecv_replace(out, LARGE, MPI_BYTE, peer, 0, peer, 0, WORLD, &status);
    CHECK(holds(out, LARGE, peer));
    MPI_Isendrecv_replace(out, LARGE, MPI_BYTE, peer, 1, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &request);
    MPI_Wait(&request, &status);
    CHECK(holds(out, LARGE, rank) && status.MPI_SOURCE == peer && status.MPI_TAG == 1);
    MPI_Isendrecv(out, LARGE, MPI_BYTE, peer, 2, in, LARGE, MPI_BYTE, peer, 2, WORLD, &request);
    MPI_Wait(&request, &status);
    CHECK(holds(in, LARGE, peer) && bytes_in(&status) == LARGE);
}

static void buffered(void) {
    static char space[2 * (LARGE + MPI_BSEND_OVERHEAD)];
    MPI_Request request;
    void *address;
    int len, flag;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Buffer_attach(space, sizeof space);
    FAILS(MPI_Buffer_attach(space, sizeof space), MPI_ERR_BUFFER, "already");
    /* Space comes back as messages leave, and the program's copy is free at once. */
    for (int round = 0; round < 3; round++) {
        for (int tag = 0; tag < 2; tag++) {
            fill(out, LARGE, round + tag);
            CHECK(MPI_Bsend(out, LARGE, MPI_BYTE, peer, tag, WORLD) == MPI_SUCCESS);
        }
        FAILS(MPI_Bsend(out, LARGE, MPI_BYTE, peer, 2, WORLD), MPI_ERR_BUFFER, "1048576");
        meet(peer);
        for (int tag = 1; tag >= 0; tag--) {
            MPI_Recv(in, LARGE, MPI_BYTE, peer, tag, WORLD, MPI_STATUS_IGNORE);
            CHECK(holds(in, LARGE, round + tag));
        }
        meet(peer);
    }
    /* The communicator's buffer comes before the process's. */
    MPI_Comm_attach_buffer(WORLD, MPI_BUFFER_AUTOMATIC, 0);
    for (int tag = 0; tag < 4; tag++) {
        CHECK(MPI_Ibsend(out, LARGE, MPI_BYTE, peer, tag, WORLD, &request) == MPI_SUCCESS);
        MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
        CHECK(flag);
    }
    MPI_Buffer_detach(&address, &len);
    CHECK(address == space && len == sizeof space);
    MPI_Comm_iflush_buffer(WORLD, &request);
    MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
    CHECK(!flag);
    meet(peer);
    for (int tag = 0; tag < 4; tag++) MPI_Recv(in, LARGE, MPI_BYTE, peer, tag, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_detach_buffer(WORLD, &address, &len);
    CHECK(address == MPI_BUFFER_AUTOMATIC);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

static int queries, frees, cancels;

static int query(void *state, MPI_Status *status) {
    queries++;
    status->MPI_TAG = *(int *)state;
    return MPI_Status_set_elements(status, MPI_INT, 3);
}

static int release(void *state) { return (void)state, frees++, MPI_SUCCESS; }

static int cancel(void *state, int complete) { return (void)state, cancels += complete ? 10 : 1, MPI_SUCCESS; }

static void generalized(void) {
    MPI_Request request, copy;
    MPI_Status status;
    int tag = 7, flag;
    MPI_Grequest_start(query, release, cancel, &tag, &request);
    MPI_Test(&request, &flag, &status);
    MPI_Cancel(&request);
    MPI_Grequest_complete(request);
    MPI_Cancel(&request);
    CHECK(!flag && cancels == 11 && queries == 0);
    MPI_Request_get_status(request, &flag, &status);
    CHECK(flag && queries == 1 && frees == 0);
    MPI_Wait(&request, &status);
    CHECK(status.MPI_TAG == 7 && bytes_in(&status) == 12 && frees == 1 && request == MPI_REQUEST_NULL);

    MPI_Grequest_start(query, release, cancel, &tag, &request);
    copy = request;
    MPI_Request_free(&request);
    CHECK(frees == 1);
    MPI_Grequest_complete(copy);
    CHECK(frees == 2 && queries == 2);
}

/* A loop that probes and then tests a barrier ends before it finds what was sent after that barrier. */
static void barrier_before_probe(void) {
    MPI_Request barrier;
    int flag;
    MPI_Ibarrier(WORLD, &barrier);
    if (rank == 1) {
        MPI_Wait(&barrier, MPI_STATUS_IGNORE);
        MPI_Send(NULL, 0, MPI_BYTE, 0, 5, WORLD);
        return;
    }
    MPI_Probe(1, 5, WORLD, MPI_STATUS_IGNORE);
    do MPI_Request_get_status(barrier, &flag, MPI_STATUS_IGNORE);
    while (!flag);
    MPI_Iprobe(MPI_ANY_SOURCE, 5, WORLD, &flag, MPI_STATUS_IGNORE);
    CHECK(!flag);
    MPI_Iprobe(MPI_ANY_SOURCE, 5, WORLD, &flag, MPI_STATUS_IGNORE);
    CHECK(flag);
    MPI_Wait(&barrier, MPI_STATUS_IGNORE);
    MPI_Recv(NULL, 0, MPI_BYTE, 1, 5, WORLD, MPI_STATUS_IGNORE);
}

/* MPI_Finalize delivers what is still in the attached buffer. */
static void leave_a_buffered_send(void) {
    static char space[LARGE + MPI_BSEND_OVERHEAD];
    fill(out, LARGE, 9);
    MPI_Buffer_attach(space, sizeof space);
    if (rank == 1) MPI_Bsend(out, LARGE, MPI_BYTE, 0, 0, WORLD);
    meet(peer);
    if (rank == 0) MPI_Recv(in, LARGE, MPI_BYTE, 1, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(rank == 1 || holds(in, LARGE, 9));
}

int main(void) {
    void (*cases[])(void) = {
        null_and_inactive, empty_messages_need_no_datatype, any_some_all, persistent_with_freed_objects,
        exchanges, buffered, generalized, barrier_before_probe, leave_a_buffered_send,
    };
    start(MPI_THREAD_SINGLE);
    peer = 1 - rank;
    for (int i = 0; i < LEN(cases); i++) meet(peer), cases[i]();
    return finish();
}
