/* Programs that count on short sends being buffered, or on MPI_Finalize ending their transfers.
 * The first argument names one, and the second is a number of messages. */
#include <unistd.h>

#include "harness.h"

enum { RECORD, DONE };
static int count;

static void send_records(int to) {
    for (int i = 0; i < count; i++) MPI_Send(&i, 1, MPI_INT, to, RECORD, WORLD);
}

static void receive_records(int from) {
    for (int i = 0, got; i < count; i++) {
        MPI_Recv(&got, 1, MPI_INT, from, RECORD, WORLD, MPI_STATUS_IGNORE);
        CHECK(got == i);
    }
}

/* Rank 1 sends its records and then a last message, for which rank 0 waits first. */
static void last_first(void (*await_last)(void)) {
    if (rank == 1) send_records(0), MPI_Send(NULL, 0, MPI_INT, 0, DONE, WORLD);
    if (rank == 0) await_last(), receive_records(1);
}

static void block(void) { MPI_Recv(NULL, 0, MPI_INT, 1, DONE, WORLD, MPI_STATUS_IGNORE); }
static void block_for_any(void) { MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, DONE, WORLD, MPI_STATUS_IGNORE); }

static void poll(void) {
    for (int found = 0; !found;) MPI_Iprobe(1, DONE, WORLD, &found, MPI_STATUS_IGNORE);
    block();
}

static void blocked(void) { last_first(block); }
static void blocked_for_any(void) { last_first(block_for_any); }
static void polling(void) { last_first(poll); }

static void before_a_barrier(void) {
    if (rank != 0) send_records(0);
    MPI_Barrier(WORLD);
    for (int from = 1; rank == 0 && from < size; from++) receive_records(from);
}

static void in_a_ring(void) { send_records((rank + 1) % size), receive_records((rank + size - 1) % size); }
static void to_itself(void) { send_records(rank), receive_records(rank); }

/* Rank 0 never waits for long: it exchanges messages with rank 2 until that one has heard from rank 1. */
static void never_idle(void) {
    if (rank == 1) send_records(0), MPI_Send(NULL, 0, MPI_INT, 2, DONE, WORLD);
    for (int done = 0; rank != 1 && rank < 3 && !done;) {
        if (rank == 2) MPI_Iprobe(1, DONE, WORLD, &done, MPI_STATUS_IGNORE), MPI_Ssend(&done, 1, MPI_INT, 0, 0, meetings);
        else MPI_Recv(&done, 1, MPI_INT, 2, 0, meetings, MPI_STATUS_IGNORE);
    }
    if (rank == 2) block();
    if (rank == 0) receive_records(1);
}

/* The receiver polls for something else between receives. Even after a time in which it had to take
 * many messages, the sender stays only a little ahead of it. */
static void slow_receiver(void) {
    enum { BYTES = 16 << 10, SLOW = 200, MOST_AHEAD = (16 << 20) / BYTES };
    static char data[BYTES];
    blocked();
    if (rank > 1) return;
    /* The sender's stamps tell how far it had come when the receiver was still slow. Both read one clock. */
    double slow_until = 0, stamp;
    int ahead = 0, found;
    for (int i = 0; i < 8 * MOST_AHEAD; i++) {
        if (rank == 1) {
            stamp = MPI_Wtime();
            MPI_Send(memcpy(data, &stamp, sizeof stamp), BYTES, MPI_BYTE, 0, RECORD, WORLD);
            continue;
        }
        for (int polls = 0; i < SLOW && polls < 10; polls++, slow_until = MPI_Wtime())
            usleep(1000), MPI_Iprobe(1, DONE, WORLD, &found, MPI_STATUS_IGNORE);
        MPI_Recv(data, BYTES, MPI_BYTE, 1, RECORD, WORLD, MPI_STATUS_IGNORE);
        memcpy(&stamp, data, sizeof stamp);
        ahead += stamp < slow_until;
    }
    CHECK(ahead < SLOW + MOST_AHEAD);
}

/* Each rank's data for its next but one, and a short message behind it, arrive although every request is freed.
 * A send and a receive that have no partner keep no rank from finishing. */
static int freed_requests(void) {
    unsigned char *out = malloc(count), *in = calloc(count, 1), short_in[8] = {0};
    int to = (rank + 2) % size, from = (rank + 2 * size - 2) % size, unused;
    MPI_Request requests[6];
    fill(out, count, rank);
    MPI_Irecv(in, count, MPI_BYTE, from, RECORD, WORLD, &requests[0]);
    MPI_Irecv(short_in, sizeof short_in, MPI_BYTE, from, RECORD, WORLD, &requests[1]);
    MPI_Irecv(&unused, 1, MPI_INT, from, 77, WORLD, &requests[2]);
    MPI_Isend(out, count, MPI_BYTE, to, RECORD, WORLD, &requests[3]);
    MPI_Isend(out, sizeof short_in, MPI_BYTE, to, RECORD, WORLD, &requests[4]);
    MPI_Issend(out, count, MPI_BYTE, to, 78, WORLD, &requests[5]);
    for (int i = 0; i < LEN(requests); i++) MPI_Request_free(&requests[i]);
    finish();
    CHECK(holds(in, count, from) && holds(short_in, sizeof short_in, from));
    return 0;
}

static const Case cases[] = {
    CASE(blocked),   CASE(blocked_for_any), CASE(polling),    CASE(before_a_barrier),
    CASE(in_a_ring), CASE(to_itself),       CASE(never_idle), CASE(slow_receiver),
};

int main(int argc, char **argv) {
    CHECK(argc == 3);
    count = atoi(argv[2]);
    start(MPI_THREAD_SINGLE);
    if (strcmp(argv[1], "freed_requests") == 0) return freed_requests();
    run_case(argv[1], cases, LEN(cases));
    return finish();
}
