/* Groups, communicator constructors and Cartesian topologies, on any number of ranks. */
#include "harness.h"

#include <pthread.h>

#define THREADS 4

static MPI_Group everyone;

/* Checks that rank i of `comm` is rank `first + i * step` of the world, for `count` ranks. Frees it. */
static void has_members(MPI_Comm comm, int first, int step, int count) {
    int members[MAX_RANKS];
    CHECK(OUTPUT_OF(MPI_Comm_size, comm) == count);
    MPI_Allgather(&rank, 1, MPI_INT, members, 1, MPI_INT, comm);
    FOR(i, count) CHECK(members[i] == first + i * step);
    CHECK(members[OUTPUT_OF(MPI_Comm_rank, comm)] == rank);
    MPI_Comm_free(&comm);
}

/* The ranks that are even or odd like this one. */
static MPI_Group my_half(void) {
    MPI_Group half;
    MPI_Group_range_incl(everyone, 1, (int[][3]){{rank % 2, size - 1, 2}}, &half);
    return half;
}

static void groups(void) {
    MPI_Group half = my_half(), rest, both, none;
    int ranks[2] = {rank / 2, MPI_PROC_NULL};
    MPI_Group_difference(everyone, half, &rest);
    MPI_Group_union(half, rest, &both);
    MPI_Group_intersection(half, rest, &none);
    CHECK(none == MPI_GROUP_EMPTY);
    CHECK(OUTPUT_OF(MPI_Group_rank, half) == rank / 2);
    CHECK(OUTPUT_OF(MPI_Group_rank, rest) == MPI_UNDEFINED);
    CHECK(OUTPUT_OF(MPI_Group_compare, both, everyone) == (size <= 2 && rank == 0 ? MPI_IDENT : MPI_SIMILAR));
    MPI_Group_translate_ranks(half, 2, ranks, everyone, ranks);
    CHECK(ranks[0] == rank && ranks[1] == MPI_PROC_NULL);
    REFUSED(MPI_COMM_SELF, MPI_Group_incl(everyone, 1, &size, &none), MPI_ERR_RANK, "not in a group");
    REFUSED(MPI_COMM_SELF, MPI_Group_excl(everyone, 2, (int[]){0, 0}, &none), MPI_ERR_RANK, "twice");
    REFUSED(MPI_COMM_SELF, MPI_Group_size(MPI_GROUP_NULL, &(int){0}), MPI_ERR_GROUP, "MPI_GROUP_NULL");
    MPI_Group_free(&half), MPI_Group_free(&rest), MPI_Group_free(&both), MPI_Group_free(&none);
    CHECK(none == MPI_GROUP_NULL);
}

static void constructors(void) {
    MPI_Comm comm, other;
    MPI_Group half = my_half();
    int halves = (size + 1 - rank % 2) / 2;
    MPI_Comm_split(WORLD, 5, -rank, &comm);
    CHECK(OUTPUT_OF(MPI_Comm_compare, comm, WORLD) == (size == 1 ? MPI_CONGRUENT : MPI_SIMILAR));
    CHECK(OUTPUT_OF(MPI_Comm_compare, comm, comm) == MPI_IDENT);
    has_members(comm, size - 1, -1, size);
    MPI_Comm_split(WORLD, rank % 2 ? MPI_UNDEFINED : 0, 0, &comm);
    if (rank % 2) CHECK(comm == MPI_COMM_NULL);
    else has_members(comm, 0, 2, halves);
    MPI_Comm_split_type(WORLD, rank ? MPI_COMM_TYPE_SHARED : MPI_UNDEFINED, 0, MPI_INFO_NULL, &comm);
    if (rank == 0) CHECK(comm == MPI_COMM_NULL);
    else if (strcmp(getenv("MPI_LITE_TRANSPORT"), "shm") == 0) has_members(comm, 1, 1, size - 1);
    else MPI_Comm_free(&comm);

    /* Each half names a group of its own. */
    MPI_Comm_create(WORLD, half, &comm);
    if (size > 1) REFUSED(comm, MPI_Comm_create(comm, everyone, &other), MPI_ERR_GROUP, "not in the communicator");
    has_members(comm, rank % 2, 2, halves);
    MPI_Comm_create(WORLD, MPI_GROUP_EMPTY, &comm);
    CHECK(comm == MPI_COMM_NULL);

    /* Only the odd ranks call it, with a receive and a collective under way that it must not disturb. */
    MPI_Request requests[2];
    int message = -1, total = 1;
    MPI_Irecv(&message, 1, MPI_INT, MPI_ANY_SOURCE, 3, WORLD, &requests[0]);
    MPI_Iallreduce(MPI_IN_PLACE, &total, 1, MPI_INT, MPI_SUM, WORLD, &requests[1]);
    if (rank % 2) MPI_Comm_create_group(WORLD, half, 3, &comm), has_members(comm, 1, 2, halves);
    MPI_Send(&rank, 1, MPI_INT, rank, 3, WORLD);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK(message == rank && total == size);

    REFUSED(WORLD, MPI_Comm_split(WORLD, -5, 0, &comm), MPI_ERR_ARG, "-5");
    REFUSED(WORLD, MPI_Comm_create_group(WORLD, half, MPI_ANY_TAG, &comm), MPI_ERR_TAG, "-2");
    REFUSED(WORLD, MPI_Comm_remote_size(WORLD, &(int){0}), MPI_ERR_COMM, "intercommunicator");
    MPI_Group_free(&half);
}

static void duplicates_keep_their_messages_apart(void) {
    enum { COPIES = 6 };
    MPI_Comm copies[COPIES];
    MPI_Request made[COPIES], sent[COPIES];
    int numbers[COPIES], number;
    /* The last rank starts before the others, so starting must not wait for them. */
    if (rank < size - 1) MPI_Recv(NULL, 0, MPI_INT, rank + 1, 0, WORLD, MPI_STATUS_IGNORE);
    FOR(i, COPIES - 1) MPI_Comm_idup(WORLD, &copies[i], &made[i]);
    if (rank > 0) MPI_Send(NULL, 0, MPI_INT, rank - 1, 0, WORLD);
    MPI_Comm_dup(WORLD, &copies[COPIES - 1]);
    MPI_Waitall(COPIES - 1, made, MPI_STATUSES_IGNORE);
    FOR(i, COPIES) numbers[i] = i, MPI_Isend(&numbers[i], 1, MPI_INT, (rank + 1) % size, 0, copies[i], &sent[i]);
    for (int i = COPIES; i--;) {
        MPI_Recv(&number, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, copies[i], MPI_STATUS_IGNORE);
        CHECK(number == i && OUTPUT_OF(MPI_Comm_compare, copies[i], WORLD) == MPI_CONGRUENT);
    }
    MPI_Waitall(COPIES, sent, MPI_STATUSES_IGNORE);
    FOR(i, COPIES) has_members(copies[i], 0, 1, size);
}

/* Each rank sends to the first of the other side, which is `remote` ranks from `first` on in steps of 2. */
static void talks_across(MPI_Comm inter, int remote) {
    MPI_Request request;
    MPI_Status status;
    int sender;
    CHECK(OUTPUT_OF(MPI_Comm_test_inter, inter) && OUTPUT_OF(MPI_Comm_remote_size, inter) == remote);
    MPI_Isend(&rank, 1, MPI_INT, 0, 1, inter, &request);
    if (OUTPUT_OF(MPI_Comm_rank, inter) == 0) FOR(i, remote) {
        MPI_Recv(&sender, 1, MPI_INT, MPI_ANY_SOURCE, 1, inter, &status);
        CHECK(sender % 2 != rank % 2 && status.MPI_SOURCE < remote);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void intercommunicators(void) {
    MPI_Comm half, inter, copy, merged;
    MPI_Request request;
    MPI_Group group;
    int odd = rank % 2, local = (size + 1 - odd) / 2, remote = size - local;
    /* The leaders are the last even rank and the first odd one. Only they need the peer communicator. */
    int leader = odd ? 0 : local - 1, other_leader = odd ? 2 * (remote - 1) : 1, leads = rank / 2 == leader;
    MPI_Comm_split(WORLD, odd, 0, &half);
    MPI_Intercomm_create(half, leader, leads ? WORLD : MPI_COMM_NULL, leads ? other_leader : -9, 7, &inter);
    talks_across(inter, remote);
    MPI_Comm_remote_group(inter, &group);
    CHECK(OUTPUT_OF(MPI_Group_size, group) == remote && OUTPUT_OF(MPI_Comm_compare, inter, half) == MPI_UNEQUAL);
    MPI_Group_free(&group);

    FOR(way, 4) {
        MPI_Comm_group(inter, &group);
        if (way == 0) MPI_Comm_dup(inter, &copy);
        if (way == 1) MPI_Comm_idup(inter, &copy, &request), MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (way == 2) MPI_Comm_split(inter, 1, 0, &copy);
        if (way == 3) MPI_Comm_create(inter, group, &copy);
        CHECK(OUTPUT_OF(MPI_Comm_compare, copy, inter) == MPI_CONGRUENT);
        talks_across(copy, remote);
        MPI_Comm_free(&copy), MPI_Group_free(&group);
    }
    /* A colour that only one side has makes nothing. */
    MPI_Comm_split(inter, odd, 0, &copy);
    CHECK(copy == MPI_COMM_NULL);

    FOR(way, 3) {
        int high = way == 2 || odd == way, total;
        MPI_Intercomm_merge(inter, high, &merged);
        if (way < 2) CHECK(OUTPUT_OF(MPI_Comm_rank, merged) == rank / 2 + (high ? remote : 0));
        int place = 1 << OUTPUT_OF(MPI_Comm_rank, merged);
        MPI_Allreduce(&place, &total, 1, MPI_INT, MPI_SUM, merged);
        CHECK(total == (1 << size) - 1);
        MPI_Comm_free(&merged);
    }
    REFUSED(half, MPI_Intercomm_merge(half, 0, &merged), MPI_ERR_COMM, "intercommunicator");
    REFUSED(inter, MPI_Cart_create(inter, 0, NULL, NULL, 0, &copy), MPI_ERR_COMM, "intercommunicator");
    REFUSED(half, MPI_Intercomm_create(half, local, WORLD, 0, 7, &copy), MPI_ERR_RANK, "local leader");
    /* Only the leader can see this fault, and the others must not wait for ever. */
    REFUSED(half, MPI_Intercomm_create(half, 0, WORLD, size, 7, &copy), rank < 2 ? MPI_ERR_RANK : MPI_ERR_OTHER, "leader");
    MPI_Comm_free(&inter), MPI_Comm_free(&half);
}

static void grids(void) {
    MPI_Comm grid, copy, part;
    int dims[2] = {0, 0}, periods[2] = {1, 0}, at[2], before, after;
    MPI_Dims_create(size, 2, dims);
    int rows = dims[0], columns = dims[1], row = rank / columns, column = rank % columns;
    MPI_Cart_create(WORLD, 2, dims, periods, 1, &grid);
    MPI_Comm_dup(grid, &copy);
    CHECK(OUTPUT_OF(MPI_Topo_test, copy) == MPI_CART && OUTPUT_OF(MPI_Cartdim_get, copy) == 2);
    CHECK(OUTPUT_OF(MPI_Topo_test, WORLD) == MPI_UNDEFINED && OUTPUT_OF(MPI_Cart_map, WORLD, 2, dims, periods) == rank);
    dims[0] = periods[0] = 0;
    MPI_Cart_get(copy, 2, dims, periods, at);
    CHECK(dims[0] == rows && periods[0] && !periods[1] && at[0] == row && at[1] == column);
    MPI_Cart_coords(grid, size - 1, 2, at);
    CHECK(at[0] == rows - 1 && at[1] == columns - 1 && OUTPUT_OF(MPI_Cart_rank, grid, (int[]){row - rows, column}) == rank);
    MPI_Cart_shift(grid, 0, 1, &before, &after);
    CHECK(before == (rank + size - columns) % size && after == (rank + columns) % size);
    MPI_Cart_shift(grid, 1, 1, &before, &after);
    CHECK(before == (column ? rank - 1 : MPI_PROC_NULL) && after == (column + 1 < columns ? rank + 1 : MPI_PROC_NULL));
    MPI_Cart_sub(grid, (int[]){1, 0}, &part);
    CHECK(OUTPUT_OF(MPI_Cartdim_get, part) == 1);
    has_members(part, column, columns, rows);
    MPI_Cart_sub(grid, (int[]){0, 0}, &part);
    CHECK(OUTPUT_OF(MPI_Cartdim_get, part) == 0);
    has_members(part, rank, 0, 1);

    MPI_Cart_create(WORLD, 0, NULL, NULL, 0, &part);
    if (rank == 0) has_members(part, 0, 0, 1);
    else CHECK(part == MPI_COMM_NULL);
    REFUSED(WORLD, MPI_Cart_create(WORLD, 1, (int[]){size + 1}, periods, 0, &part), MPI_ERR_ARG, "points");
    REFUSED(WORLD, MPI_Cart_create(WORLD, 1, (int[]){-1}, periods, 0, &part), MPI_ERR_DIMS, "-1");
    REFUSED(MPI_COMM_SELF, MPI_Dims_create(7, 2, (int[]){2, 0}), MPI_ERR_DIMS, "7 points");
    REFUSED(WORLD, MPI_Cart_shift(WORLD, 0, 1, &before, &after), MPI_ERR_TOPOLOGY, "topology");
    REFUSED(grid, MPI_Cart_coords(grid, size, 2, at), MPI_ERR_RANK, "grid");
    MPI_Comm_free(&grid), MPI_Comm_free(&copy);
}

/* Threads make communicators at once: each from its own parent, and all from the world by tag. */
static MPI_Comm parents[THREADS];

static void *make_many(void *index) {
    int thread = (int)(long)index;
    FOR(round, 12) {
        MPI_Comm comm;
        int highest;
        if (round % 3 == 0) MPI_Comm_dup(parents[thread], &comm);
        if (round % 3 == 1) MPI_Comm_split(parents[thread], 0, 0, &comm);
        if (round % 3 == 2) MPI_Comm_create_group(WORLD, everyone, thread, &comm);
        MPI_Allreduce(&thread, &highest, 1, MPI_INT, MPI_MAX, comm);
        CHECK(highest == thread);
        has_members(comm, 0, 1, size);
    }
    return NULL;
}

static void threads(void) {
    pthread_t workers[THREADS];
    FOR(i, THREADS) MPI_Comm_dup(WORLD, &parents[i]);
    FOR(i, THREADS) CHECK(pthread_create(&workers[i], NULL, make_many, (void *)(long)i) == 0);
    FOR(i, THREADS) pthread_join(workers[i], NULL), MPI_Comm_free(&parents[i]);
}

int main(void) {
    start(MPI_THREAD_MULTIPLE);
    CHECK(size < MAX_RANKS - 1);
    MPI_Comm_group(WORLD, &everyone);
    groups();
    constructors();
    duplicates_keep_their_messages_apart();
    if (size > 1) intercommunicators();
    grids();
    threads();
    MPI_Group_free(&everyone);
    return finish();
}
