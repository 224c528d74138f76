/* Every collective in its six forms, on any number of ranks. The algorithms have tests of their own:
 * these are about the arguments. */
#include "forms.h"

#include <limits.h>
#include <sys/mman.h>

static int root;
/* An int with a gap after it. */
static MPI_Datatype spaced;
static int *in, *out;

static void clear(int count) { FOR(i, 2 * (count + 3) * size) in[i] = out[i] = GAP; }

static void broadcast(int count) {
    clear(count);
    if (rank == root) FOR(i, count) out[i] = value(root, 0, i);
    CALL(Bcast, Ibcast, out, count, rank == root ? MPI_INT : spaced, root, WORLD);
    if (rank != root) FOR(i, count) CHECK(out[2 * i] == value(root, 0, i) && out[2 * i + 1] == GAP);
}

/* What only the root needs is nonsense on the other ranks. */
static void gather_and_scatter(int count, int in_place) {
    int is_root = rank == root, all_count = is_root ? count : -1, stays = in_place && is_root;
    void *all = is_root ? out : NULL, *own = stays ? MPI_IN_PLACE : in;
    MPI_Datatype all_type = is_root ? spaced : MPI_DATATYPE_NULL, own_type = stays ? MPI_DATATYPE_NULL : MPI_INT;
    clear(count);
    FOR(i, count) *(stays ? &out[2 * (rank * count + i)] : &in[i]) = value(rank, 0, i);
    CALL(Gather, Igather, own, stays ? -1 : count, own_type, all, all_count, all_type, root, WORLD);
    if (is_root) FOR(i, size * count) CHECK(out[2 * i] == value(i / count, 0, i % count) && out[2 * i + 1] == GAP);

    FOR(i, count) in[i] = GAP;
    CALL(Scatter, Iscatter, all, all_count, all_type, own, stays ? -1 : count, own_type, root, WORLD);
    FOR(i, count) CHECK(in[i] == (stays ? GAP : value(rank, 0, i)));

    clear(count);
    FOR(i, count) *(in_place ? &out[rank * count + i] : &in[2 * i]) = value(rank, 0, i);
    CALL(Allgather, Iallgather, in_place ? MPI_IN_PLACE : in, count, spaced, out, count, MPI_INT, WORLD);
    FOR(i, size * count) CHECK(out[i] == value(i / count, 0, i % count));
}

/* Blocks of several lengths lie in falling order, at negative displacements. */
static void uneven_gather_and_scatter(int count, int in_place) {
    Numbers counts, places;
    int stride = count + 3, mine = count * (rank % 2) + rank % 3, stays = in_place && rank == root;
    int *end = out + size * stride;
    FOR(r, size) put(&counts, r, count * (r % 2) + r % 3), put(&places, r, -(r + 1) * stride);
    void *c = &counts, *p = &places, *root_c = rank == root ? c : NULL, *root_p = rank == root ? p : NULL;

    FOR(to_all, 2) {
        int placed = to_all ? in_place : stays;
        void *own = placed ? MPI_IN_PLACE : in;
        clear(count);
        FOR(i, mine) (placed ? end - (rank + 1) * stride : in)[i] = value(rank, 0, i);
        if (to_all) CALL(Allgatherv, Iallgatherv, own, mine, MPI_INT, end, c, p, MPI_INT, WORLD);
        else CALL(Gatherv, Igatherv, own, mine, MPI_INT, end, root_c, root_p, MPI_INT, root, WORLD);
        if (to_all || rank == root) FOR(r, size) FOR(i, stride)
            CHECK(end[i - (r + 1) * stride] == (i < count * (r % 2) + r % 3 ? value(r, 0, i) : GAP));
    }
    FOR(i, stride) in[i] = GAP;
    CALL(Scatterv, Iscatterv, end, root_c, root_p, MPI_INT, stays ? MPI_IN_PLACE : in, mine, MPI_INT, root, WORLD);
    FOR(i, stride) CHECK(in[i] == (i < mine && !stays ? value(rank, 0, i) : GAP));
}

static void all_to_all(int count, int in_place) {
    Numbers counts, places, byte_places;
    MPI_Datatype types[MAX_RANKS];
    void *data = in_place ? MPI_IN_PLACE : in, *c = &counts, *p = &places, *b = &byte_places;
    FOR(r, size) {
        int left_out = (rank + r) % 3 == 1;
        put(&counts, r, left_out ? 0 : count), put(&places, r, r * count), put(&byte_places, r, 8 * r * count);
        types[r] = left_out ? MPI_DATATYPE_NULL : spaced;
    }
    void *data_c = in_place ? NULL : c, *data_p = in_place ? NULL : p, *data_b = in_place ? NULL : b;
    FOR(variant, 3) {
        clear(count);
        FOR(i, size * count) in[2 * i] = out[2 * i] = value(rank, i / count, i % count);
        if (variant == 0) CALL(Alltoall, Ialltoall, data, count, spaced, out, count, spaced, WORLD);
        if (variant == 1) CALL(Alltoallv, Ialltoallv, data, data_c, data_p, spaced, out, c, p, spaced, WORLD);
        if (variant == 2) CALL(Alltoallw, Ialltoallw, data, data_c, data_b, types, out, c, b, types, WORLD);
        FOR(i, size * count) {
            int r = i / count, moved = variant == 0 || (rank + r) % 3 != 1;
            CHECK(out[2 * i] == (moved ? value(r, rank, i % count) : in[2 * i]) && out[2 * i + 1] == GAP);
        }
    }
}

/* Rank r gives r + i at index i. */
static void *operands(int count, int in_place) {
    FOR(i, count + 1) out[i] = GAP;
    FOR(i, count) (in_place ? out : in)[i] = rank + i;
    return in_place ? MPI_IN_PLACE : in;
}

static void check_sums(int ranks, int first, int count) {
    FOR(i, count) CHECK(out[i] == ranks * (ranks - 1) / 2 + ranks * (first + i));
}

static void reductions(int count, int in_place) {
    CALL(Allreduce, Iallreduce, operands(count, in_place), out, count, MPI_INT, MPI_SUM, WORLD);
    check_sums(size, 0, count);
    CHECK(out[count] == GAP);
    void *at_root = rank == root ? out : NULL;
    CALL(Reduce, Ireduce, operands(count, in_place && at_root), at_root, count, MPI_INT, MPI_SUM, root, WORLD);
    if (at_root) check_sums(size, 0, count);
    CALL(Scan, Iscan, operands(count, in_place), out, count, MPI_INT, MPI_SUM, WORLD);
    check_sums(rank + 1, 0, count);
    CALL(Exscan, Iexscan, operands(count, in_place), rank || in_place ? out : NULL, count, MPI_INT, MPI_SUM, WORLD);
    if (rank > 0) check_sums(rank, 0, count);

    void *input = operands(size * count, in_place);
    CALL(Reduce_scatter_block, Ireduce_scatter_block, input, out, count, MPI_INT, MPI_SUM, WORLD);
    check_sums(size, rank * count, count);
    Numbers counts;
    FOR(r, size) put(&counts, r, r % 2 * count);
    input = operands(size / 2 * count, in_place);
    CALL(Reduce_scatter, Ireduce_scatter, input, out, (void *)&counts, MPI_INT, MPI_SUM, WORLD);
    check_sums(size, rank / 2 * count, rank % 2 * count);
}

typedef struct {
    double first;
    int last;
} Run;

/* Joins two runs of ranks, which must be neighbours. It assigns whole structs, padding and all. */
static void join(void *left, void *right, int *count, MPI_Datatype *type) {
    Run *a = left, *b = right;
    CHECK(*type == MPI_DOUBLE_INT);
    FOR(i, *count) {
        CHECK(a[i].last + 1 == b[i].first);
        b[i] = (Run){a[i].first, b[i].last};
    }
}

static void user_operation(int count) {
    MPI_Op op;
    Run *runs = calloc(count + 1, sizeof *runs);
    FOR(i, count) runs[i] = (Run){rank + i, rank + i};
    MPI_Op_create(join, 0, &op);
    MPI_Iallreduce(MPI_IN_PLACE, runs, count, MPI_DOUBLE_INT, op, WORLD, &request);
    MPI_Op_free(&op);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    FOR(i, count) CHECK(runs[i].first == i && runs[i].last == size - 1 + i);
    free(runs);
}

/* The columns of a matrix interleave, so no more of them fit side by side than it has. */
static void columns_of_a_matrix(void) {
    enum { SIDE = 3 };
    MPI_Datatype strided, column;
    MPI_Type_vector(SIDE, 1, SIDE, MPI_INT, &strided);
    MPI_Type_create_resized(strided, 0, sizeof(int), &column);
    MPI_Type_commit(&column);
    FOR(i, SIDE * SIDE) in[i] = 100 * i + rank;
    MPI_Allreduce(in, out, SIDE, column, MPI_SUM, WORLD);
    FOR(i, SIDE * SIDE) CHECK(out[i] == 100 * i * size + size * (size - 1) / 2);
    MPI_Type_free(&strided);
    MPI_Type_free(&column);
}

/* Where the two ints of an item of a far-flung type lie. */
static MPI_Aint far_places[2], far_extent;

static void add_far(void *left, void *right, int *count, MPI_Datatype *type) {
    (void)type;
    FOR(i, *count) FOR(part, 2) {
        MPI_Aint at = far_places[part] + i * far_extent;
        *(int *)((MPI_Aint)right + at) += *(int *)((MPI_Aint)left + at);
    }
}

static int *far_int(int item, int part) { return (int *)(far_places[part] + item * far_extent); }

/* Reduces `count` items at MPI_BOTTOM in every way. Item i begins as rank + i and its negative. */
static void far_flung_reductions(void *first, void *second, MPI_Aint extent, int count) {
    MPI_Datatype pair, type;
    MPI_Op ops[2] = {MPI_SUM};
    MPI_Get_address(first, &far_places[0]), MPI_Get_address(second, &far_places[1]);
    MPI_Type_create_hindexed_block(2, 1, far_places, MPI_INT, &pair);
    MPI_Type_create_resized(pair, 0, far_extent = extent, &type);
    MPI_Type_commit(&type);
    MPI_Op_create(add_far, 0, &ops[1]);
    FOR(user, 2) FOR(call, 5) {
        int ranks = call == 2 ? rank + 1 : call == 3 ? rank : size, share = count / size;
        int results = call == 4 ? share : (call == 1 && rank != root) || ranks == 0 ? 0 : count;
        void *at_root = rank == root ? MPI_IN_PLACE : MPI_BOTTOM;
        FOR(i, count) *far_int(i, 0) = rank + i, *far_int(i, 1) = -rank - i;
        way = (way + 1) % WAYS;
        if (call == 0) CALL(Allreduce, Iallreduce, MPI_IN_PLACE, MPI_BOTTOM, count, type, ops[user], WORLD);
        if (call == 1) CALL(Reduce, Ireduce, at_root, MPI_BOTTOM, count, type, ops[user], root, WORLD);
        if (call == 2) CALL(Scan, Iscan, MPI_IN_PLACE, MPI_BOTTOM, count, type, ops[user], WORLD);
        if (call == 3) CALL(Exscan, Iexscan, MPI_IN_PLACE, MPI_BOTTOM, count, type, ops[user], WORLD);
        if (call == 4)
            CALL(Reduce_scatter_block, Ireduce_scatter_block, MPI_IN_PLACE, MPI_BOTTOM, share, type, ops[user], WORLD);
        FOR(i, results) {
            int sum = ranks * (ranks - 1) / 2 + ranks * (i + (call == 4 ? rank * share : 0));
            CHECK(*far_int(i, 0) == sum && *far_int(i, 1) == -sum);
        }
    }
    /* Where the items leave gaps, the results go to the int after each operand. */
    if (extent > (MPI_Aint)sizeof(int)) FOR(user, 2) {
        FOR(i, count) FOR(part, 2) far_int(i, part)[0] = i + part, far_int(i, part)[1] = GAP;
        MPI_Allreduce(MPI_BOTTOM, (void *)sizeof(int), count, type, ops[user], WORLD);
        FOR(i, count) FOR(part, 2) CHECK(far_int(i, part)[0] == i + part && far_int(i, part)[1] == size * (i + part));
    }
    MPI_Op_free(&ops[1]), MPI_Type_free(&pair), MPI_Type_free(&type);
}

/* Temporary memory follows the data, however far apart that lies. */
static void data_that_lies_far_apart(void) {
    /* Short enough to come from the heap proper, which is terabytes from the stack. */
    int on_stack[5000], *on_heap = malloc(2 * sizeof on_stack);
    /* Only some ranks have gaps, and all must still agree on their messages. */
    far_flung_reductions(rank % 2 ? on_heap + size : on_stack, on_heap, sizeof(int), size);
    if (size <= 5) far_flung_reductions(on_stack, on_heap, sizeof(int), LEN(on_stack));
    free(on_heap);
    size_t step = (size_t)1 << 34, len = size * step;
    int *wide = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(wide != MAP_FAILED);
    far_flung_reductions(wide, wide + 2, step, size);
    munmap(wide, len);
}

/* Calls that are in flight together keep apart, and outlive their communicator and datatype. */
static void overlapping_calls(void) {
    enum { CALLS = 40 };
    MPI_Request requests[CALLS];
    MPI_Comm comm;
    MPI_Datatype one;
    int values[CALLS], message = -1, total;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Type_contiguous(1, MPI_INT, &one);
    MPI_Type_commit(&one);
    MPI_Irecv(&message, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &request);
    FOR(i, CALLS) {
        values[i] = rank + i;
        if (i % 2) MPI_Ibcast(&values[i], 1, one, i % size, comm, &requests[i]);
        else MPI_Iallreduce(MPI_IN_PLACE, &values[i], 1, MPI_INT, MPI_MAX, comm, &requests[i]);
    }
    MPI_Allreduce(&size, &total, 1, MPI_INT, MPI_SUM, comm);
    MPI_Send(&rank, 1, MPI_INT, rank, 0, comm);
    MPI_Type_free(&one);
    MPI_Comm_free(&comm);
    FOR(i, CALLS) MPI_Wait(&requests[rank % 2 ? i : CALLS - 1 - i], MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    FOR(i, CALLS) CHECK(values[i] == (i % 2 ? i % size : size - 1) + i);
    CHECK(message == rank && total == size * size);
}

/* A started collective moves on while its rank waits in another call. */
static void progress_in_other_calls(void) {
    MPI_Iallreduce(operands(20000, 0), out, 20000, MPI_INT, MPI_SUM, WORLD, &request);
    if (rank > 0) MPI_Recv(NULL, 0, MPI_INT, rank - 1, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (rank + 1 < size) MPI_Send(NULL, 0, MPI_INT, rank + 1, 0, WORLD);
    check_sums(size, 0, 20000);
}

static void bad_arguments(void) {
    int negative[MAX_RANKS] = {-1}, zeros[MAX_RANKS] = {0};
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    FAILS(MPI_Bcast(out, 1, MPI_INT, size, WORLD), MPI_ERR_ROOT, "root");
    FAILS(MPI_Reduce(MPI_IN_PLACE, out, 1, MPI_INT, MPI_SUM, MPI_ROOT, WORLD), MPI_ERR_ROOT, "root -4");
    FAILS(MPI_Allgather(in, 1, MPI_INT, out, -1, MPI_INT, WORLD), MPI_ERR_COUNT, "-1");
    FAILS(MPI_Alltoall_c(in, LLONG_MAX, MPI_INT, out, LLONG_MAX, MPI_INT, WORLD), MPI_ERR_COUNT, "9223372036854775807");
    FAILS(MPI_Alltoallv(in, negative, zeros, MPI_INT, out, zeros, zeros, MPI_INT, WORLD), MPI_ERR_COUNT, "-1");
    FAILS(MPI_Reduce_scatter(in, out, negative, MPI_INT, MPI_SUM, WORLD), MPI_ERR_COUNT, "-1");
    FAILS(MPI_Allgatherv(in, 0, MPI_INT, out, NULL, zeros, MPI_INT, WORLD), MPI_ERR_ARG, "null");
    FAILS(MPI_Ibarrier(WORLD, NULL), MPI_ERR_ARG, "null");
    FAILS(MPI_Scan(in, out, 1, MPI_DATATYPE_NULL, MPI_SUM, WORLD), MPI_ERR_TYPE, "MPI_DATATYPE_NULL");
    FAILS(MPI_Allreduce(in, out, 1, MPI_INT, MPI_OP_NULL, WORLD), MPI_ERR_OP, "MPI_OP_NULL");
    FAILS(MPI_Allreduce(in, out, 1, MPI_FLOAT, MPI_BAND, WORLD), MPI_ERR_OP, "MPI_BAND");
    FAILS(MPI_Allreduce(in, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER, "");
    FAILS(MPI_Allreduce(NULL, out, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER, "");
    FAILS(MPI_Alltoall(out, 1, MPI_INT, out, 1, MPI_INT, WORLD), MPI_ERR_BUFFER, "MPI_IN_PLACE");
    FAILS(MPI_Barrier(MPI_COMM_NULL), MPI_ERR_COMM, "MPI_COMM_NULL");

    MPI_Datatype boundless;
    MPI_Op op;
    MPI_Type_create_hvector(2, 1, (MPI_Aint)1 << 60, MPI_INT, &boundless);
    MPI_Type_commit(&boundless);
    MPI_Op_create(add_far, 1, &op);
    FAILS(MPI_Allreduce(in, out, 1, boundless, op, WORLD), MPI_ERR_NO_MEM, "closer together");
    MPI_Op_free(&op), MPI_Type_free(&boundless);

    /* The root has space for one int from each rank, and gets two from the last. */
    if (size > 8) return; /* The rank that relays them would notice instead. */
    clear(2);
    in[0] = in[1] = rank;
    int code = MPI_Gather(in, rank == size - 1 ? 2 : 1, MPI_INT, out, 1, MPI_INT, 0, WORLD);
    if (rank == 0) FAILS(code, MPI_ERR_TRUNCATE, "MPI_Gather");
    CHECK(out[size] == GAP);
}

/* A rank that is sent less than it expects is told, and no rank is left waiting. */
static void too_little_data(int count) {
    int last = rank == size - 1, code;
    for (way = 0; way < WAYS; way++) {
        code = CALL(Bcast, Ibcast, out, count + last, MPI_INT, 0, WORLD);
        if (last && size > 1) FAILS(code, MPI_ERR_COUNT, " bytes");
        else CHECK(code == MPI_SUCCESS);
        code = CALL(Gather, Igather, in, count - (rank == 1 % size), MPI_INT, out, count, spaced, 0, WORLD);
        /* Among a few ranks no block is relayed, and so none can land in the wrong place. */
        CHECK(code == MPI_SUCCESS);
        code = CALL(Allreduce, Iallreduce, in, out, count + (rank == 0), MPI_INT, MPI_BOR, WORLD);
        if (rank == 0 && size > 1) FAILS(code, MPI_ERR_COUNT, " bytes");
        FAILS(CALL(Alltoall, Ialltoall, in, count - 1, MPI_INT, out, count, MPI_INT, WORLD), MPI_ERR_COUNT, "expected");
    }
}

/* Not allowed by the standard, but common, and harmless. */
static void more_space_than_data(void) {
    int counts[MAX_RANKS], places[MAX_RANKS], mine[3] = {-1, -1, -1};
    FOR(r, size) in[r] = r, counts[r] = 1, places[r] = r;
    CHECK(MPI_Scatterv(in, counts, places, MPI_INT, mine, 3, MPI_INT, 0, WORLD) == MPI_SUCCESS);
    CHECK(mine[0] == rank && mine[1] == -1 && mine[2] == -1);
}

/* Not allowed by the standard, but common, and its meaning is plain. */
static void own_block_named_instead_of_in_place(void) {
    out[rank] = rank;
    MPI_Allgather(&out[rank], 1, MPI_INT, out, 1, MPI_INT, WORLD);
    FOR(r, size) CHECK(out[r] == r);
}

/* A few numbers take the fast path when the call blocks, which must round as the request path does. */
static void sums_have_the_same_bits_in_every_form(void) {
    double terms[8], few[4], started_few[4], many[8];
    MPI_Request request;
    FOR(i, 8) terms[i] = (rank % 3 - 1) * 1e15 / (i + 3) + 1.0 / (rank + 7);
    MPI_Allreduce(terms, few, 4, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    MPI_Iallreduce(terms, started_few, 4, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Allreduce(terms, many, 8, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    CHECK(!memcmp(few, started_few, sizeof few) && !memcmp(few, many, sizeof few));
}

/* Only a blocking call has a fast path. The ranks that `use_requests` must still meet the messages of those that take it. */
static void fast_paths_meet_request_paths(int count, int use_requests) {
    MPI_Request request = MPI_REQUEST_NULL;
#define EITHER(blocking, started, ...) \
    use_requests ? MPI_##started(__VA_ARGS__, &request) : MPI_##blocking(__VA_ARGS__), MPI_Wait(&request, MPI_STATUS_IGNORE)
    int ranks = size * (size - 1) / 2;
    root = (root + 1) % size;
    FOR(i, size * count) in[i] = rank + i;
    EITHER(Barrier, Ibarrier, WORLD);
    EITHER(Gather, Igather, in, count, MPI_INT, out, count, MPI_INT, root, WORLD);
    if (rank == root) FOR(i, size * count) CHECK(out[i] == i / count + i % count);
    EITHER(Scatter, Iscatter, in, count, MPI_INT, out, count, MPI_INT, root, WORLD);
    FOR(i, count) CHECK(out[i] == root + rank * count + i);
    EITHER(Allgather, Iallgather, in, count, MPI_INT, out, count, MPI_INT, WORLD);
    FOR(i, size * count) CHECK(out[i] == i / count + i % count);
    EITHER(Alltoall, Ialltoall, in, count, MPI_INT, out, count, MPI_INT, WORLD);
    FOR(i, size * count) CHECK(out[i] == i / count + rank * count + i % count);
    EITHER(Reduce, Ireduce, in, out, count, MPI_INT, MPI_SUM, root, WORLD);
    if (rank == root) FOR(i, count) CHECK(out[i] == ranks + size * i);
    EITHER(Reduce_scatter_block, Ireduce_scatter_block, in, out, count, MPI_INT, MPI_SUM, WORLD);
    FOR(i, count) CHECK(out[i] == ranks + size * (rank * count + i));
    EITHER(Allreduce, Iallreduce, in, out, count, MPI_INT, MPI_SUM, WORLD);
    FOR(i, count) CHECK(out[i] == ranks + size * i);
}

/* Each rank first spends its eager credits with the next one, which are at most 4 MiB. */
static void fast_paths_without_credit(void) {
    enum { MESSAGES = 600, BYTES = 8192 };
    static char data[BYTES], into[BYTES];
    MPI_Request sends[MESSAGES];
    FOR(i, MESSAGES) MPI_Isend(data, BYTES, MPI_BYTE, (rank + 1) % size, 0, WORLD, &sends[i]);
    fast_paths_meet_request_paths(64, 0);
    fast_paths_meet_request_paths(8192, 0);
    FOR(i, MESSAGES) MPI_Recv(into, BYTES, MPI_BYTE, (rank + size - 1) % size, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Waitall(MESSAGES, sends, MPI_STATUSES_IGNORE);
}

int main(void) {
    static const int counts[] = {0, 1, 50, 20000};
    start(MPI_THREAD_SINGLE);
    CHECK(size <= MAX_RANKS);
    spaced = spaced_int();
    in = malloc(2 * 20003 * size * sizeof(int)), out = malloc(2 * 20003 * size * sizeof(int));

    FOR(c, 4) FOR(form, 4 * WAYS) {
        int count = counts[c], in_place = form >> 1 & 1;
        large = form & 1, way = form >> 2, root = (root + 1) % size;
        /* Long data takes long, and does not depend on the form. */
        if (count > 50 && (size > 8 || (form != 0 && form != 11))) continue;
        BARRIER(WORLD);
        broadcast(count);
        gather_and_scatter(count, in_place);
        uneven_gather_and_scatter(count, in_place);
        all_to_all(count, in_place);
        reductions(count, in_place);
        user_operation(count);
    }
    sums_have_the_same_bits_in_every_form();
    /* These lie on both sides of the fast paths' limits. */
    static const int limits[] = {1, 64, 65, 8192, 8193};
    FOR(c, size <= 8 ? LEN(limits) : 1) FOR(kind, 3) fast_paths_meet_request_paths(limits[c], rank % 2 == kind);
    if (size <= 8) fast_paths_without_credit();
    columns_of_a_matrix();
    data_that_lies_far_apart();
    overlapping_calls();
    progress_in_other_calls();
    more_space_than_data();
    own_block_named_instead_of_in_place();
    bad_arguments();
    /* On more ranks, one that relays the data would notice instead. */
    if (size <= 8) too_little_data(2), too_little_data(5000);
    free(in), free(out);
    MPI_Type_free(&spaced);
    return finish();
}
