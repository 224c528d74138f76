/* A buffer that is too short gives MPI_ERR_TRUNCATE on every path, and nothing past its end is written. */
#include "harness.h"

enum { LARGEST = (3 << 20) / SHRINK };
enum Path { RECEIVE, RECEIVE_LATE, WAIT, TEST, WAIT_ALL, WAIT_ANY, PERSISTENT, MATCHED, SEND_RECEIVE, STRIDED, PATHS };

static unsigned char out[LARGEST], in[2 * LARGEST + GUARD_LEN];

static void truncate_one(int len, int room, enum Path path, int peer) {
    MPI_Request send, receive;
    MPI_Status status;
    MPI_Message message;
    MPI_Datatype every_other;
    int code = MPI_SUCCESS, done = 0, reach = path == STRIDED ? 2 * len : len;
    memset(in, GUARD, reach + GUARD_LEN);

    if (path >= WAIT && path <= WAIT_ANY) MPI_Irecv(in, room, MPI_BYTE, peer, 5, WORLD, &receive);
    meet(peer);
    (room % 2 ? MPI_Issend : MPI_Isend)(out, len, MPI_BYTE, peer, 5, WORLD, &send);
    switch (path) {
    case RECEIVE_LATE: meet(peer); /* fall through */
    case RECEIVE: code = MPI_Recv(in, room, MPI_BYTE, peer, 5, WORLD, &status); break;
    case WAIT: code = MPI_Wait(&receive, &status); break;
    case WAIT_ANY: code = MPI_Waitany(1, &receive, &done, &status); break;
    case TEST:
        while (!done && code == MPI_SUCCESS) code = MPI_Test(&receive, &done, &status);
        break;
    case WAIT_ALL:
        FAILS(MPI_Waitall(1, &receive, &status), MPI_ERR_IN_STATUS, "MPI_Waitall");
        code = status.MPI_ERROR;
        break;
    case PERSISTENT:
        MPI_Recv_init(in, room, MPI_BYTE, peer, 5, WORLD, &receive);
        MPI_Start(&receive);
        code = MPI_Wait(&receive, &status);
        CHECK(MPI_Request_free(&receive) == MPI_SUCCESS);
        break;
    case MATCHED:
        MPI_Mprobe(peer, 5, WORLD, &message, &status);
        CHECK(bytes_in(&status) == len);
        code = MPI_Mrecv(in, room, MPI_BYTE, &message, &status);
        break;
    case SEND_RECEIVE:
        code = MPI_Sendrecv(NULL, 0, MPI_BYTE, MPI_PROC_NULL, 0, in, room, MPI_BYTE, peer, 5, WORLD, &status);
        break;
    default:
        MPI_Type_vector(room, 1, 2, MPI_BYTE, &every_other);
        MPI_Type_commit(&every_other);
        code = MPI_Recv(in, 1, every_other, peer, 5, WORLD, &status);
        MPI_Type_free(&every_other);
    }
    CHECK(is_error(code, MPI_ERR_TRUNCATE, "MPI_"));
    CHECK(status.MPI_SOURCE == peer && status.MPI_TAG == 5);
    CHECK(MPI_Wait(&send, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    int end = path == STRIDED ? 2 * room : room;
    CHECK(untouched(in + end, reach - end + GUARD_LEN));
    CHECK(path == STRIDED || holds(in, room, 0));
}

int main(void) {
    static const int lengths[] = {1, 9, 100, 3000, 20000, 100000, LARGEST};
    start(MPI_THREAD_SINGLE);
    /* Fatal on the other communicators: the error must reach this one. */
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    fill(out, LARGEST, 0);
    for (int i = 0; i < LEN(lengths); i++)
        for (enum Path path = 0; path < PATHS; path++) {
            truncate_one(lengths[i], 0, path, 1 - rank);
            truncate_one(lengths[i], lengths[i] / 3, path, 1 - rank);
            truncate_one(lengths[i], lengths[i] - 1, path, 1 - rank);
            truncate_one(lengths[i], lengths[i] / 3, path, rank);
        }
    return finish();
}
