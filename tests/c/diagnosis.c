/* Programs that hang, crash or waste time. `tests/diagnosis.rs` finds the lines by their `at:` marks. */
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define OWN_FRAME __attribute__((noipa))

static int rank, size;
/* Work after a call keeps it from becoming a jump, which leaves no frame. */
static volatile int steps;
static int *volatile nowhere = (int *)16;
static void (*volatile no_function)(void);

OWN_FRAME static void *receive(void *unused) {
    int value;
    MPI_Recv(&value, 1, MPI_INT, 0, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* at: receive */
    return unused;
}

static inline __attribute__((always_inline)) void sum(void) {
    double value = rank, total;
    MPI_Allreduce(&value, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD); /* at: sum */
}

OWN_FRAME static void step(void) {
    sum(); /* at: step */
    steps++;
}

OWN_FRAME static void poll_for_ever(void) {
    for (int found = 0; !found; usleep(1000))
        MPI_Iprobe(0, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE); /* at: poll */
}

OWN_FRAME static void store(void) {
    *nowhere = 1; /* at: store */
}

OWN_FRAME static int recurse(int depth) {
    volatile char space[200] = {0};
    return depth < 0 ? 0 : recurse(depth + 1) + space[0];
}

/* Overwrites the size of a free block, so that every `malloc` that looks there aborts. */
OWN_FRAME static void corrupt(void) {
    char *volatile blocks[3];
    for (int i = 0; i < 3; i++) blocks[i] = malloc(100000);
    free(blocks[1]);
    ((volatile size_t *)blocks[1])[-1] = -1;
    blocks[1] = malloc(110000); /* at: corrupt */
}

static void leave(int signal) {
    _exit(signal + 30);
}

OWN_FRAME static void crash(const char *how) {
    if (!strcmp(how, "store") || !strcmp(how, "handled")) store(); /* at: crash */
    if (!strcmp(how, "restored")) signal(SIGSEGV, signal(SIGSEGV, leave)), store();
    if (!strcmp(how, "overflow")) recurse(0);
    if (!strcmp(how, "corrupt")) corrupt();
    if (!strcmp(how, "call")) no_function(); /* at: call */
    if (!strcmp(how, "buffer")) MPI_Send((void *)(1L << 40), 100, MPI_INT, rank, 0, MPI_COMM_WORLD); /* at: buffer */
    steps++;
}

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

/* Each rank sends to the next from two places. The last rank is late for the last sum, by more than the
 * time since it `began`, so no rank that has lost its core meanwhile can seem later. */
OWN_FRAME static void waste_time(double began) {
    static char data[1000], into[1000];
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    for (int round = 0; round < 5; round++) {
        if (rank == size - 1 && round == 4) usleep(1e6 * (seconds() - began + 0.5));
        step();
        MPI_Send(data, 1000, MPI_CHAR, next, 0, MPI_COMM_WORLD); /* at: long send */
        MPI_Send(data, 10, MPI_CHAR, next, 0, MPI_COMM_WORLD); /* at: short send */
        for (int i = 0; i < 2; i++) MPI_Recv(into, 1000, MPI_CHAR, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

/* A profiling tool's wrapper, which the library's `PMPI_Comm_size` must not call back. */
int MPI_Comm_size(MPI_Comm comm, int *ranks) {
    return steps++ ? abort(), 0 : PMPI_Comm_size(comm, ranks);
}

int main(int argc, char **argv) {
    const char *test = argv[1];
    pthread_t other;
    double began = seconds();
    if (argc > 2 && !strcmp(argv[2], "handled")) signal(SIGSEGV, leave);
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &rank);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (!strcmp(test, "deadlock")) {
        if (rank == 1) receive(NULL);
        step(); /* at: main */
    } else if (!strcmp(test, "threads")) {
        pthread_create(&other, NULL, receive, NULL);
        if (rank > 0) step();
        pthread_join(other, NULL);
    } else if (!strcmp(test, "poll")) {
        puts("started");
        if (rank == 1) poll_for_ever();
        step();
    } else if (!strcmp(test, "last") || !strcmp(test, "all")) {
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == size - 1 || !strcmp(test, "all")) crash(argv[2]);
        step();
    } else if (!strcmp(test, "chdir")) {
        if (chdir(argv[2])) return 1;
    } else if (!strcmp(test, "overrun")) {
        double *volatile values = malloc(99 * sizeof(double)), sums[100];
        MPI_Allreduce(values, sums, 100, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    } else {
        waste_time(began);
    }
    MPI_Finalize();
    return 0;
}
