/* The last rank gives a collective another argument than the others do. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define LONG (1 << 19)

static int in[LONG], out[LONG];

/* Calls that differ in what they say, and not in what they mean. */
static void legal(int is_odd, int size) {
    MPI_Datatype four;
    MPI_Type_contiguous(4, MPI_INT, &four);
    MPI_Type_commit(&four);
    MPI_Bcast(in, is_odd ? 1 : 4, is_odd ? four : MPI_INT, 0, WORLD);
    MPI_Bcast(in, is_odd ? 16 : 4, is_odd ? MPI_BYTE : MPI_INT, 0, WORLD);
    MPI_Bcast(in, is_odd ? 4 * LONG : LONG, is_odd ? MPI_PACKED : MPI_INT, 0, WORLD);
    MPI_Bcast(in, 0, is_odd ? MPI_DOUBLE : MPI_INT, 0, WORLD);
    MPI_Bcast(in, is_odd ? 1 : 2, is_odd ? MPI_2INT : MPI_INT, 0, WORLD);
    MPI_Allreduce(in, out, 2, is_odd ? MPI_UNSIGNED : MPI_INTEGER, MPI_SUM, WORLD);
    MPI_Allreduce(in, out, is_odd ? 1 : 2, is_odd ? MPI_C_DOUBLE_COMPLEX : MPI_DOUBLE, MPI_SUM, WORLD);
    MPI_Allreduce(in, out, 0, is_odd ? MPI_DOUBLE : MPI_INT, MPI_SUM, WORLD);
    MPI_Gather(is_odd ? MPI_IN_PLACE : in, 1, is_odd ? MPI_DOUBLE : MPI_INT, out, 1, MPI_INT, size - 1, WORLD);
    MPI_Allgather(in, 4, MPI_INT, out, is_odd ? 1 : 4, is_odd ? four : MPI_INT, WORLD);
    MPI_Type_free(&four);
    if (is_odd) puts("ok");
}

int main(int count, char **arguments) {
    int rank, size;
    MPI_Request request;
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    int is_odd = rank == size - 1;
    MPI_Op op = is_odd ? MPI_MAX : MPI_SUM;
    MPI_Datatype type = is_odd ? MPI_FLOAT : MPI_INT;
#define IS(name) (strcmp(arguments[1], name) == 0)
    if (IS("operation")) MPI_Allreduce(in, out, 1, MPI_INT, op, WORLD);
    if (IS("long_operation")) MPI_Allreduce(in, out, LONG, MPI_INT, op, WORLD);
    if (IS("type")) MPI_Allreduce(in, out, 1, type, MPI_SUM, WORLD);
    if (IS("sent_type")) MPI_Bcast(in, 1, type, 0, WORLD);
    if (IS("length")) MPI_Bcast(in, is_odd ? 20 : 10, MPI_INT, 0, WORLD);
    if (IS("long_length")) MPI_Bcast(in, is_odd ? LONG / 2 : LONG, MPI_INT, 0, WORLD);
    if (IS("root")) MPI_Bcast(in, 1, MPI_INT, is_odd ? rank : 0, WORLD);
    if (IS("legal")) legal(is_odd, size);
    if (IS("started")) {
        MPI_Ireduce(in, out, 1, MPI_INT, op, 0, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    if (IS("call")) {
        if (is_odd) MPI_Gather(in, 1, MPI_INT, out, 1, MPI_INT, 0, WORLD);
        else MPI_Bcast(in, 1, MPI_INT, 0, WORLD);
    }
    return MPI_Finalize();
}
