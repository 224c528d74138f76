/* Calls that must get on with no help from later ones. Two ranks. */
#include "harness.h"

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

static volatile sig_atomic_t signalled;
static void note(int number) { signalled = number; }

/* The producer makes no call but MPI_Bsend until the consumer says, by a signal, that one arrived. */
static void long_buffered_sends_arrive(void) {
    enum { BYTES = 1 << 20, MOST = 300 };
    static char data[BYTES];
    int producer = getpid(), sent = 0, unused;
    void *detached;
    MPI_Bcast(&producer, 1, MPI_INT, 0, WORLD);
    if (rank == 0) {
        MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
        for (; !signalled; sent++) {
            CHECK(sent < MOST);
            MPI_Bsend(data, BYTES, MPI_BYTE, 1, 0, WORLD);
            usleep(1000 * sent);
        }
    } else {
        MPI_Recv(data, BYTES, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
        kill(producer, SIGUSR1);
    }
    MPI_Bcast(&sent, 1, MPI_INT, 0, WORLD);
    if (rank == 0) MPI_Buffer_detach(&detached, &unused);
    while (rank == 1 && --sent) MPI_Recv(data, BYTES, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

static void await_signal(void) {
    for (int naps = 0; !signalled; naps++) {
        CHECK(naps < 100000);
        usleep(1000);
    }
    signalled = 0;
}

/* Credit that has come back counts, even behind another message, while the receiver makes no call. */
static void credit_is_found(void) {
    /* A batch fits the transport, and all of them together exceed the credit limit. */
    enum { BATCH = 32, BATCHES = 128 };
    static char data[1024];
    int mine = getpid(), other, word = 0;
    MPI_Request request;
    MPI_Sendrecv(&mine, 1, MPI_INT, !rank, 0, &other, 1, MPI_INT, !rank, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank == 0) MPI_Irecv(&word, 1, MPI_INT, 1, 5, WORLD, &request);
    for (int batch = 0; batch < BATCHES; batch++) {
        if (rank == 1) await_signal();
        if (rank == 1 && batch == 0) MPI_Isend(&word, 1, MPI_INT, 0, 5, WORLD, &request);
        for (int i = 0; i < BATCH; i++) {
            if (rank == 0) MPI_Send(data, sizeof data, MPI_BYTE, 1, 4, WORLD);
            else MPI_Recv(data, sizeof data, MPI_BYTE, 0, 4, WORLD, MPI_STATUS_IGNORE);
        }
        kill(other, SIGUSR1);
        if (rank == 0) await_signal();
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void *listen_for_the_end(void *unused) {
    MPI_Recv(NULL, 0, MPI_BYTE, 0, 3, WORLD, MPI_STATUS_IGNORE);
    return unused;
}

/* While everyone else has long been blocked, a wait for what is complete is no deadlock. */
static void waitsome_sees_what_is_complete(void) {
    if (rank == 0) {
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 1, WORLD, MPI_STATUS_IGNORE);
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 2, WORLD, MPI_STATUS_IGNORE);
        MPI_Send(NULL, 0, MPI_BYTE, 1, 3, WORLD);
        return;
    }
    pthread_t listener;
    MPI_Request request;
    int done, index;
    pthread_create(&listener, NULL, listen_for_the_end, NULL);
    MPI_Isend(NULL, 0, MPI_BYTE, 0, 1, WORLD, &request);
    usleep(1200 * 1000);
    MPI_Waitsome(1, &request, &done, &index, MPI_STATUSES_IGNORE);
    CHECK(done == 1);
    MPI_Send(NULL, 0, MPI_BYTE, 0, 2, WORLD);
    pthread_join(listener, NULL);
}

int main(void) {
    start(MPI_THREAD_MULTIPLE);
    signal(SIGUSR1, note);
    credit_is_found();
    long_buffered_sends_arrive();
    waitsome_sees_what_is_complete();
    return finish();
}
