/* Traffic among more ranks than a rank has descriptors. Arguments: a case, and how many descriptors the
 * program leaves free, or -1 to open no files. */
#include "harness.h"
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* Short, eager, and by rendezvous in two fragments. */
static const int LENGTHS[] = {8, 300000, 0, 30000, 100};
enum { MESSAGES = LEN(LENGTHS), ROUNDS = 2, MAX_FILES = 256 };

static int files[MAX_FILES], opened;

/* Opens files until none is left, and tells how many that were. */
static int open_all_files(void) {
    while (opened < MAX_FILES && (files[opened] = open("/dev/null", O_RDONLY)) >= 0) opened++;
    CHECK(opened < MAX_FILES);
    return opened;
}

static void close_files(int count) {
    while (count-- > 0 && opened > 0) close(files[--opened]);
}

static size_t seed(int from, int round, int message) { return (size_t)(from * ROUNDS + round) * MESSAGES + message; }

/* Every rank sends to each of the first `receivers` ranks. One tag serves all, so order decides what matches. */
static void exchange(int receivers, int round) {
    MPI_Request *requests = calloc(2 * (size_t)size * MESSAGES, sizeof *requests);
    unsigned char *out[MESSAGES], *in[MESSAGES];
    int count = 0, senders = rank < receivers ? size : 0;
    for (int message = 0; message < MESSAGES; message++) {
        int len = LENGTHS[message];
        fill(out[message] = malloc(len + 1), len, seed(rank, round, message));
        in[message] = calloc(size, len + 1);
        for (int from = 0; from < senders; from++)
            MPI_Irecv(in[message] + from * len, len, MPI_BYTE, from, 0, WORLD, &requests[count++]);
        for (int to = 0; to < receivers; to++)
            MPI_Isend(out[message], len, MPI_BYTE, (rank + to) % receivers, 0, WORLD, &requests[count++]);
    }
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    for (int message = 0; message < MESSAGES; message++) {
        int len = LENGTHS[message];
        for (int from = 0; from < senders; from++)
            CHECK(holds(in[message] + from * len, len, seed(from, round, message)));
        free(in[message]);
        free(out[message]);
    }
    free(requests);
}

/* Rank 0 hears from every rank, while those that it has heard from stay outside MPI until it is done. */
static void computing(const char *done) {
    if (rank == 0) {
        for (int from = 1; from < size; from++) MPI_Recv(NULL, 0, MPI_BYTE, from, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK(mkdir(done, 0700) == 0);
    } else {
        MPI_Ssend(NULL, 0, MPI_BYTE, 0, 0, WORLD);
        while (access(done, F_OK) != 0) usleep(20000);
    }
}

int main(int argc, char **argv) {
    CHECK(argc >= 3);
    start_without_contact(MPI_THREAD_SINGLE);
    int left_free = atoi(argv[2]), at_start = open_all_files();
    close_files(left_free < 0 ? at_start : left_free);
    if (!strcmp(argv[1], "computing")) computing(argv[3]);
    else
        for (int round = 0; round < ROUNDS; round++) exchange(strcmp(argv[1], "all_to_one") ? size : 1, round);
    MPI_Barrier(WORLD);
    /* The connections have left the program its half of the limit. */
    if (left_free < 0) CHECK(open_all_files() >= at_start - sysconf(_SC_OPEN_MAX) / 2);
    close_files(left_free < 0 ? opened : 0);
    return finish();
}
