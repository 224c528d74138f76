/* Every byte arrives, and no other is written, at sizes around every threshold and from odd addresses. */
#include "harness.h"

enum { LARGEST = (1 << 23) / SHRINK };
enum Path { RECEIVE_FIRST, SEND_FIRST, BLOCKING, SYNCHRONOUS, PATHS };

static unsigned char *source, *target;

static void transfer(int len, enum Path path, int from, int to) {
    size_t seed = (size_t)len * PATHS + path;
    unsigned char *out = source + 1 + seed % 63, *in = target + GUARD_LEN + 1 + seed % 61;
    int peer = rank == from ? to : from, sends = rank == from, receives = rank == to;
    MPI_Request send = MPI_REQUEST_NULL, receive = MPI_REQUEST_NULL;
    MPI_Status status;
    if (sends) fill(out, len, seed);
    if (receives) memset(in - GUARD_LEN, GUARD, len + 2 * GUARD_LEN);

    if (receives && path == RECEIVE_FIRST) MPI_Irecv(in, len + 7, MPI_BYTE, from, 1, WORLD, &receive);
    if (sends && path == SEND_FIRST) MPI_Isend(out, len, MPI_BYTE, to, 1, WORLD, &send);
    if (path == RECEIVE_FIRST || path == SEND_FIRST) meet(peer);
    if (sends && path == SYNCHRONOUS) MPI_Ssend(out, len, MPI_BYTE, to, 1, WORLD);
    if (sends && (path == BLOCKING || path == RECEIVE_FIRST)) MPI_Send(out, len, MPI_BYTE, to, 1, WORLD);
    if (receives && path == RECEIVE_FIRST) MPI_Wait(&receive, &status);
    if (receives && path != RECEIVE_FIRST) MPI_Recv(in, len, MPI_BYTE, from, 1, WORLD, &status);
    MPI_Wait(&send, MPI_STATUS_IGNORE);

    if (!receives) return;
    CHECK(status.MPI_SOURCE == from && status.MPI_TAG == 1 && bytes_in(&status) == len);
    CHECK(holds(in, len, seed));
    CHECK(untouched(in - GUARD_LEN, GUARD_LEN) && untouched(in + len, GUARD_LEN));
}

static void on_every_path(int len) {
    for (enum Path path = 0; path < PATHS; path++) transfer(len, path, len % 2, 1 - len % 2);
    if (rank == 0) transfer(len, len % 2 ? SEND_FIRST : RECEIVE_FIRST, 0, 0);
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    source = malloc(LARGEST + 1024);
    target = malloc(LARGEST + 1024);
    for (int len = 0; len < 256; len++) on_every_path(len);
    for (int power = 256; power <= LARGEST; power *= 2) {
        /* A frame's limit is a power of two less its headers, whose lengths are multiples of 4. */
        for (int headers = 0; headers <= (power <= 1 << 16 ? 128 : 0); headers += 4)
            for (int step = headers ? 0 : -1; step <= 1; step++) on_every_path(power - headers + step);
        if (power < LARGEST) on_every_path(power + power / 2);
    }
    return finish();
}
