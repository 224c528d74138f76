/* Has callgrind count the instructions of 8-byte calls that need not wait. Run it through `count`.
 *
 * The two ranks take turns through a pair of named pipes, so that every message is already there
 * when its receive looks for it, and no polling is counted.
 */
#include <fcntl.h>
#include <mpi.h>
#include <stdlib.h>
#include <unistd.h>
#include <valgrind/callgrind.h>

enum { CALLS = 256, WARM_UP_ROUNDS = 2 };

static int to_peer, from_peer, measuring;

static void hand_over(void) {
    if (write(to_peer, "", 1) != 1) abort();
}

static void await_turn(void) {
    char token;
    if (read(from_peer, &token, 1) != 1) abort();
}

#define COUNT(name, work) \
    do { \
        CALLGRIND_ZERO_STATS; \
        work; \
        if (measuring) CALLGRIND_DUMP_STATS_AT(name); \
    } while (0)
#define EACH for (int i = 0; i < CALLS; i++)

int main(int argc, char **argv) {
    MPI_Request requests[CALLS];
    double value = 1;
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    to_peer = open(argv[1 + rank], O_RDWR);
    from_peer = open(argv[2 - rank], O_RDWR);
    for (int round = 0; round <= WARM_UP_ROUNDS; round++) {
        measuring = round == WARM_UP_ROUNDS;
        if (rank == 0) {
            await_turn();
            COUNT("MPI_Send", EACH MPI_Send(&value, 1, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD));
            hand_over();
            await_turn();
            COUNT("MPI_Isend", EACH MPI_Isend(&value, 1, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD, &requests[i]));
            COUNT("MPI_Waitall(sends)", MPI_Waitall(CALLS, requests, MPI_STATUSES_IGNORE));
            hand_over();
        } else {
            hand_over();
            await_turn();
            COUNT("MPI_Recv", EACH MPI_Recv(&value, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
            hand_over();
            await_turn();
            COUNT("MPI_Irecv", EACH MPI_Irecv(&value, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, &requests[i]));
            COUNT("MPI_Waitall(receives)", MPI_Waitall(CALLS, requests, MPI_STATUSES_IGNORE));
        }
    }
    MPI_Finalize();
    return 0;
}
