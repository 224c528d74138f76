/* Eight threads on each rank send, receive, probe, reduce, and make and free objects, all at once. */
#include <pthread.h>
#include <stdint.h>

#include "harness.h"

enum { THREADS = 8, ROUNDS = 120 / SHRINK, LARGEST = 200000 };

static MPI_Comm own[THREADS], shared;
static int taken[THREADS];

static void exchange(int thread, int round, unsigned char *out, unsigned char *in) {
    static const int lengths[] = {8, 1000, 30, LARGEST, 20000};
    int len = lengths[round % LEN(lengths)], next = (rank + 1) % size, previous = (rank + size - 1) % size, done = 0;
    MPI_Request requests[2];
    MPI_Datatype type;
    MPI_Type_contiguous(len, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    fill(out, len, thread + round);
    if (round % 3 == 0) {
        MPI_Sendrecv(out, 1, type, next, thread, in, len, MPI_BYTE, previous, thread, WORLD, MPI_STATUS_IGNORE);
    } else {
        MPI_Irecv(in, 1, type, MPI_ANY_SOURCE, thread, WORLD, &requests[0]);
        MPI_Issend(out, len, MPI_BYTE, next, thread, WORLD, &requests[1]);
    }
    MPI_Type_free(&type);
    if (round % 3 == 1) MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    while (round % 3 == 2 && !done) MPI_Testall(2, requests, &done, MPI_STATUSES_IGNORE);
    CHECK(holds(in, len, thread + round));
}

/* The threads compete for the same messages; a matched probe gives each to one. */
static void compete(int thread, int round) {
    MPI_Message message;
    int value = thread * ROUNDS + round;
    MPI_Bsend(&value, 1, MPI_INT, (rank + 1) % size, 0, shared);
    MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, shared, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(&value, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
    taken[thread] += value;
}

static void *work(void *argument) {
    int thread = (int)(intptr_t)argument, is_main, sum;
    unsigned char *out, *in;
    MPI_Alloc_mem(LARGEST, MPI_INFO_NULL, &out), MPI_Alloc_mem(LARGEST, MPI_INFO_NULL, &in);
    MPI_Is_thread_main(&is_main);
    CHECK(!is_main);
    for (int round = 0; round < ROUNDS; round++) {
        exchange(thread, round, out, in);
        compete(thread, round);
        if (round % 10) continue;
        MPI_Comm copy;
        MPI_Comm_dup(own[thread], &copy);
        MPI_Allreduce(&thread, &sum, 1, MPI_INT, MPI_SUM, copy);
        MPI_Comm_free(&copy);
        CHECK(sum == thread * size);
    }
    MPI_Free_mem(out), MPI_Free_mem(in);
    return NULL;
}

int main(void) {
    pthread_t threads[THREADS];
    int total = 0;
    start(MPI_THREAD_MULTIPLE);
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    MPI_Comm_dup(WORLD, &shared);
    for (int thread = 0; thread < THREADS; thread++) MPI_Comm_dup(WORLD, &own[thread]);
    for (intptr_t thread = 0; thread < THREADS; thread++) pthread_create(&threads[thread], NULL, work, (void *)thread);
    for (int thread = 0; thread < THREADS; thread++) pthread_join(threads[thread], NULL), total += taken[thread];
    CHECK(total == THREADS * ROUNDS * (THREADS * ROUNDS - 1) / 2);
    return finish();
}
