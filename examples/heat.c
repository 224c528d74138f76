/* Heat spreads over a square plate whose top edge is kept hot. Each rank owns a tile of it.
 *
 *     mpicc -O2 examples/heat.c -o heat -lm && mpiexec -n 4 ./heat [SIDE [STEPS]]
 *
 * heat.rs is the same program. Both print the same, whatever the number of ranks.
 */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static const double HOT = 100.0;
/* The plate counts as steady when no cell changes by this much in a step. */
static const double STEADY = 1e-3;

/* Cells lie in rows, inside a border one cell wide that mirrors the neighbouring tiles. */
static int rows, columns;
#define AT(row, column) ((size_t)(row) * (columns + 2) + (column))

/* Sends the outermost cells to the neighbours, and fills the border with theirs. */
static void exchange_halo(double *cells, MPI_Datatype column, MPI_Comm grid) {
    int up, down, left, right;
    MPI_Request requests[8];
    MPI_Cart_shift(grid, 0, 1, &up, &down);
    MPI_Cart_shift(grid, 1, 1, &left, &right);
    MPI_Irecv(cells + AT(0, 1), columns, MPI_DOUBLE, up, 0, grid, &requests[0]);
    MPI_Irecv(cells + AT(rows + 1, 1), columns, MPI_DOUBLE, down, 0, grid, &requests[1]);
    MPI_Irecv(cells + AT(1, 0), 1, column, left, 0, grid, &requests[2]);
    MPI_Irecv(cells + AT(1, columns + 1), 1, column, right, 0, grid, &requests[3]);
    MPI_Isend(cells + AT(1, 1), columns, MPI_DOUBLE, up, 0, grid, &requests[4]);
    MPI_Isend(cells + AT(rows, 1), columns, MPI_DOUBLE, down, 0, grid, &requests[5]);
    MPI_Isend(cells + AT(1, 1), 1, column, left, 0, grid, &requests[6]);
    MPI_Isend(cells + AT(1, columns), 1, column, right, 0, grid, &requests[7]);
    MPI_Waitall(8, requests, MPI_STATUSES_IGNORE);
}

/* Gives each cell of next the mean of its neighbours, adds up the heat, and returns the largest change. */
static double relax(const double *cells, double *next, double *heat) {
    double change = 0;
    *heat = 0;
    for (int i = 1; i <= rows; i++) {
        for (int j = 1; j <= columns; j++) {
            next[AT(i, j)] =
                0.25 * (cells[AT(i - 1, j)] + cells[AT(i + 1, j)] + cells[AT(i, j - 1)] + cells[AT(i, j + 1)]);
            change = fmax(change, fabs(next[AT(i, j)] - cells[AT(i, j)]));
            *heat += next[AT(i, j)];
        }
    }
    return change;
}

static void fail(const char *cause) {
    fprintf(stderr, "heat: %s\n", cause);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

int main(int argc, char **argv) {
    int rank, size, shape[2] = {0, 0}, periodic[2] = {0, 0}, place[2];
    MPI_Comm grid;
    MPI_Datatype column;
    MPI_Init(&argc, &argv);
    int side = argc > 1 ? atoi(argv[1]) : 128, most_steps = argc > 2 ? atoi(argv[2]) : 2000;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Dims_create(size, 2, shape);
    MPI_Cart_create(MPI_COMM_WORLD, 2, shape, periodic, 0, &grid);
    MPI_Comm_rank(grid, &rank);
    MPI_Cart_coords(grid, rank, 2, place);
    if (side < shape[0]) fail("too few cells a side for this many tiles");

    rows = (side + place[0]) / shape[0];
    columns = (side + place[1]) / shape[1];
    double *cells = calloc(AT(rows + 2, 0), sizeof *cells), *next = calloc(AT(rows + 2, 0), sizeof *next);
    if (!cells || !next) fail("out of memory");
    for (int j = 0; place[0] == 0 && j < columns + 2; j++) cells[j] = next[j] = HOT;
    MPI_Type_vector(rows, 1, columns + 2, MPI_DOUBLE, &column);
    MPI_Type_commit(&column);

    int steps = 0;
    double change = INFINITY, heat = 0, total;
    for (; steps < most_steps && change >= STEADY; steps++) {
        exchange_halo(cells, column, grid);
        change = relax(cells, next, &heat);
        MPI_Allreduce(MPI_IN_PLACE, &change, 1, MPI_DOUBLE, MPI_MAX, grid);
        double *previous = cells;
        cells = next;
        next = previous;
    }
    MPI_Reduce(&heat, &total, 1, MPI_DOUBLE, MPI_SUM, 0, grid);
    if (rank == 0) printf("after %d steps the mean temperature is %.6f\n", steps, total / side / side);

    free(cells);
    free(next);
    MPI_Type_free(&column);
    MPI_Comm_free(&grid);
    MPI_Finalize();
    return 0;
}
