/* The C side of api.rs: prints the nanoseconds that so many round trips of one double take. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { WARM_UP = 1000 };

static void bounce(int rank, long rounds)
{
    double value = 0;
    for (long round = 0; round < rounds; round++) {
        if (rank == 0)
            MPI_Send(&value, 1, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD);
        MPI_Recv(&value, 1, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (rank == 1)
            MPI_Send(&value, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
    }
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    bounce(rank, WARM_UP);
    double start = MPI_Wtime();
    bounce(rank, atol(argv[1]));
    if (rank == 0)
        printf("%.0f\n", (MPI_Wtime() - start) * 1e9);
    return MPI_Finalize();
}
