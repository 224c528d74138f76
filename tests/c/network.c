/* Ranks on several hosts. Usage: network CASE [COMMAND [WAIT]]
 *
 * The last rank runs COMMAND where CASE says. Before first contact, the others run WAIT. */
#include <unistd.h>

#include "harness.h"

enum { LONG = 1 << 20, FLOOD = 16 };
static unsigned char data[LONG];
static const char *command;

static void last_rank_runs_command(void) {
    if (rank == size - 1 && command) CHECK(system(command) == 0);
}

static void exchange_with_each(void) {
    static unsigned char got[LONG];
    for (int shift = 1; shift < size; shift++)
        for (int len = 1; len <= LONG; len *= 32) {
            int to = (rank + shift) % size, from = (rank + size - shift) % size;
            fill(data, len, rank + len);
            MPI_Sendrecv(data, len, MPI_BYTE, to, 0, got, len, MPI_BYTE, from, 0, WORLD, MPI_STATUS_IGNORE);
            CHECK(holds(got, len, from + len));
        }
}

/* Eager messages from rank 0, more than small socket buffers hold, that rank 1 does not read yet. */
static void flood(void) {
    enum { LEN = LONG / FLOOD };
    if (rank == 0) fill(data, LONG, 7);
    last_rank_runs_command();
    for (int i = 0; i < FLOOD; i++)
        if (rank == 0) MPI_Send(data + i * LEN, LEN, MPI_BYTE, 1, 0, WORLD);
        else MPI_Recv(data + i * LEN, LEN, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(holds(data, LONG, 7));
}

/* Each rank of the first half sends 32 MiB to one of the second. */
static void stream(void) {
    int half = size / 2;
    for (int i = 0; i < 32; i++)
        if (rank < half) MPI_Send(data, LONG, MPI_BYTE, rank + half, 0, WORLD);
        else MPI_Recv(data, LONG, MPI_BYTE, rank - half, 0, WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
    CHECK(argc >= 2);
    (strcmp(argv[1], "first-contact") ? start : start_without_contact)(MPI_THREAD_SINGLE);
    command = argv[2];
    if (!strcmp(argv[1], "first-contact")) {
        last_rank_runs_command();
        if (command && rank != size - 1) CHECK(system(argv[3] ? argv[3] : "sleep 1") == 0);
        exchange_with_each();
    } else if (!strcmp(argv[1], "idle")) {
        meet(1 - rank);
        last_rank_runs_command();
        meet(1 - rank);
    } else if (!strcmp(argv[1], "in-flight")) {
        meet(1 - rank);
        last_rank_runs_command();
        if (rank == 0) sleep(2);
        meet(1 - rank);
    } else if (!strcmp(argv[1], "long-then-stuck")) {
        exchange_with_each();
        last_rank_runs_command();
        exchange_with_each();
        puts("arrived"), fflush(stdout);
        MPI_Recv(NULL, 0, MPI_BYTE, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
    } else if (!strcmp(argv[1], "stream")) {
        /* The first round makes the connections. Until a link has its own, the others carry its share. */
        for (int round = 0; round < 2; round++) {
            stream();
            MPI_Barrier(WORLD);
            last_rank_runs_command();
            MPI_Barrier(WORLD);
        }
    } else if (!strcmp(argv[1], "finalize")) {
        meet(1 - rank);
        last_rank_runs_command();
    } else {
        CHECK(!strcmp(argv[1], "full-window"));
        meet(1 - rank);
        flood();
        meet(1 - rank);
    }
    return finish();
}
