/* What is special to persistent collectives, on any number of ranks. The other tests have each one's arguments. */
#include "forms.h"

#define COUNT 5000
#define CALLS 5

static MPI_Datatype freed_type;

static void add(void *left, void *right, int *len, MPI_Datatype *type) {
    int bytes;
    MPI_Type_size(*type, &bytes);
    CHECK(*type == freed_type && bytes == sizeof(int));
    FOR(i, *len) ((int *)right)[2 * i] += ((int *)left)[2 * i];
}

int main(void) {
    static int first[COUNT], second[COUNT], input[2 * COUNT], sums[2 * COUNT];
    int sent[2 * MAX_RANKS], received[2 * MAX_RANKS], halo[2], own, counts[MAX_RANKS], places[MAX_RANKS], done;
    MPI_Request requests[CALLS];
    MPI_Comm ring;
    MPI_Op op;
    start(MPI_THREAD_SINGLE);
    CHECK(size <= MAX_RANKS);

    /* Everything but the buffers is freed or overwritten before the first start. */
    MPI_Datatype spaced = freed_type = spaced_int();
    MPI_Cart_create(WORLD, 1, &size, (int[]){1}, 0, &ring);
    MPI_Op_create(add, 1, &op);
    FOR(r, size) counts[r] = 1, places[r] = size - 1 - r;
    MPI_Bcast_init(first, COUNT, MPI_INT, 0, ring, MPI_INFO_NULL, &requests[0]);
    MPI_Bcast_init(second, COUNT, MPI_INT, 0, ring, MPI_INFO_NULL, &requests[1]);
    MPI_Allreduce_init(input, sums, COUNT, spaced, op, ring, MPI_INFO_NULL, &requests[2]);
    MPI_Alltoallv_init(sent, counts, places, spaced, received, counts, places, spaced, ring, MPI_INFO_NULL, &requests[3]);
    MPI_Neighbor_allgather_init(&own, 1, MPI_INT, halo, 1, MPI_INT, ring, MPI_INFO_NULL, &requests[4]);
    FOR(r, size) counts[r] = places[r] = -1;
    MPI_Type_free(&spaced), MPI_Op_free(&op);

    MPI_Testall(CALLS, requests, &done, MPI_STATUSES_IGNORE);
    CHECK(done && requests[0] != MPI_REQUEST_NULL);
    FOR(round, 12) {
        if (round == 6) MPI_Comm_free(&ring);
        own = value(rank, round, 0);
        FOR(i, COUNT) first[i] = value(rank, round, i), second[i] = -first[i], input[2 * i] = rank + round + i;
        FOR(r, size) sent[2 * (size - 1 - r)] = value(rank, r, round);
        /* Each rank has an order of its own, and puts another collective among the starts. */
        FOR(i, CALLS) {
            if (round % 3) MPI_Start(&requests[(rank % 2 ? CALLS - i + round : i + rank) % CALLS]);
            else if (i == 0) MPI_Startall(CALLS, requests);
            if (round < 6 && i == rank % CALLS) {
                int number = rank ? GAP : round;
                MPI_Bcast(&number, 1, MPI_INT, 0, ring);
                CHECK(number == round);
            }
        }
        if (round == 0) REFUSED(ring, MPI_Start(&requests[0]), MPI_ERR_REQUEST, "already active");
        MPI_Waitall(CALLS, requests, MPI_STATUSES_IGNORE);
        FOR(i, COUNT) CHECK(first[i] == value(0, round, i) && second[i] == -first[i]);
        FOR(i, COUNT) CHECK(sums[2 * i] == size * (size - 1) / 2 + size * (round + i));
        FOR(r, size) CHECK(received[2 * (size - 1 - r)] == value(r, rank, round));
        CHECK(halo[0] == value((rank + size - 1) % size, round, 0) && halo[1] == value((rank + 1) % size, round, 0));
    }
    FOR(i, CALLS) MPI_Request_free(&requests[i]);

    /* Bad arguments are refused at once, and a request need never be started. */
    REFUSED(WORLD, MPI_Bcast_init(first, 1, MPI_INT, size, WORLD, MPI_INFO_NULL, &request), MPI_ERR_ROOT, "root");
    MPI_Barrier_init(WORLD, MPI_INFO_NULL, &request);
    MPI_Request_free(&request);
    return finish();
}
