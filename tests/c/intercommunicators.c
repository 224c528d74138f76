/* Every collective between two groups in its six forms, and MPI_Comm_disconnect, on two or more ranks. */
#include "forms.h"

#define LONGEST 9000

static MPI_Comm inter;
static MPI_Datatype spaced;
/* This rank's group is side 0 or 1. */
static int side, me, local, remote;
static int *in, *out;

/* What rank `from` of a side gives for rank `to` of the other. */
static int given(int of_side, int from, int to, int index) { return value(2 * from + of_side, to, index); }

static void clear(int count) { FOR(i, 2 * (count + 3) * size) in[i] = out[i] = GAP; }

/* The length of a rank's block in the `v` calls. */
static int uneven(int count, int r) { return r % 2 * count + r % 3; }

/* What a rank does not need is nonsense there. */
static void with_root(int count, int root_side, int turn) {
    int is_member = side != root_side, leader = turn % (is_member ? remote : local), is_root = !is_member && me == leader;
    int root = is_member ? leader : is_root ? MPI_ROOT : MPI_PROC_NULL, stride = count + 3;
    void *all = is_root ? out : NULL, *own = is_member ? in : NULL;
    int all_count = is_root ? count : -1, own_count = is_member ? count : -1;
    MPI_Datatype all_type = is_root ? spaced : MPI_DATATYPE_NULL, own_type = is_member ? MPI_INT : MPI_DATATYPE_NULL;

    clear(count);
    if (is_root) FOR(i, count) out[2 * i] = given(side, me, 0, i);
    CALL(Bcast, Ibcast, is_root ? all : own, is_root ? count : own_count, is_root ? spaced : own_type, root, inter);
    if (is_member) FOR(i, count) CHECK(in[i] == given(!side, leader, 0, i));

    FOR(i, count) in[i] = given(side, me, 0, i);
    CALL(Gather, Igather, own, own_count, own_type, all, all_count, all_type, root, inter);
    if (is_root) FOR(i, remote * count) CHECK(out[2 * i] == given(!side, i / count, 0, i % count) && out[2 * i + 1] == GAP);
    FOR(i, count) in[i] = GAP;
    CALL(Scatter, Iscatter, all, all_count, all_type, own, own_count, own_type, root, inter);
    FOR(i, count) CHECK(in[i] == (is_member ? given(side, me, 0, i) : GAP));

    Numbers counts, places;
    FOR(r, remote) put(&counts, r, uneven(count, r)), put(&places, r, (remote - 1 - r) * stride);
    void *c = is_root ? &counts : NULL, *p = is_root ? &places : NULL;
    int mine = is_member ? uneven(count, me) : -1;
    clear(count);
    FOR(i, mine) in[i] = given(side, me, 0, i);
    CALL(Gatherv, Igatherv, own, mine, own_type, all, c, p, all_type, root, inter);
    if (is_root) FOR(r, remote) FOR(i, stride)
        CHECK(out[2 * ((remote - 1 - r) * stride + i)] == (i < uneven(count, r) ? given(!side, r, 0, i) : GAP));
    FOR(i, stride) in[i] = GAP;
    CALL(Scatterv, Iscatterv, all, c, p, all_type, own, mine, own_type, root, inter);
    FOR(i, stride) CHECK(in[i] == (i < mine ? given(side, me, 0, i) : GAP));

    clear(count);
    FOR(i, count) in[i] = me + i;
    int is_idle = root == MPI_PROC_NULL;
    CALL(Reduce, Ireduce, own, all, count, is_idle ? MPI_DATATYPE_NULL : MPI_INT, is_idle ? MPI_OP_NULL : MPI_SUM, root, inter);
    FOR(i, count + 1) CHECK(out[i] == (is_root && i < count ? remote * (remote - 1) / 2 + remote * i : GAP));
}

static void gather_to_all(int count) {
    /* The two directions have different lengths. */
    int mine = side ? count : count / 2, theirs = side ? count / 2 : count, stride = count + 3;
    clear(count);
    FOR(i, stride) in[i] = given(side, me, 0, i);
    CALL(Allgather, Iallgather, in, mine, MPI_INT, out, theirs, spaced, inter);
    FOR(i, remote * theirs) CHECK(out[2 * i] == given(!side, i / theirs, 0, i % theirs) && out[2 * i + 1] == GAP);

    Numbers counts, places;
    FOR(r, remote) put(&counts, r, uneven(count, r)), put(&places, r, (remote - 1 - r) * stride);
    FOR(i, remote * stride) out[i] = GAP;
    CALL(Allgatherv, Iallgatherv, in, uneven(count, me), MPI_INT, out, (void *)&counts, (void *)&places, MPI_INT, inter);
    FOR(r, remote) FOR(i, stride)
        CHECK(out[(remote - 1 - r) * stride + i] == (i < uneven(count, r) ? given(!side, r, 0, i) : GAP));
}

static void all_to_all(int count) {
    Numbers counts, places, byte_places;
    MPI_Datatype types[MAX_RANKS];
    void *c = &counts, *p = &places, *b = &byte_places;
    FOR(r, remote) {
        put(&counts, r, (me + r) % 3 == 1 ? 0 : count), put(&places, r, r * count), put(&byte_places, r, 8 * r * count);
        types[r] = spaced;
    }
    FOR(variant, 3) {
        clear(count);
        FOR(i, remote * count) in[2 * i] = given(side, me, i / count, i % count);
        if (variant == 0) CALL(Alltoall, Ialltoall, in, count, spaced, out, count, spaced, inter);
        if (variant == 1) CALL(Alltoallv, Ialltoallv, in, c, p, spaced, out, c, p, spaced, inter);
        if (variant == 2) CALL(Alltoallw, Ialltoallw, in, c, b, types, out, c, b, types, inter);
        FOR(i, remote * count) {
            int r = i / count, moved = variant == 0 || (me + r) % 3 != 1;
            CHECK(out[2 * i] == (moved ? given(!side, r, me, i % count) : GAP) && out[2 * i + 1] == GAP);
        }
    }
}

/* Appends digits, and so does not commute. */
static void append(void *left, void *right, int *len, MPI_Datatype *type) {
    CHECK(*type == spaced);
    unsigned *l = left, *r = right;
    FOR(i, *len) {
        unsigned digits = r[2 * i] >> 24, shifted = l[2 * i] << digits & 0xffffff;
        r[2 * i] = ((l[2 * i] >> 24) + digits) << 24 | shifted | (r[2 * i] & 0xffffff);
    }
}

static void check_sums(int first, int count) {
    FOR(i, count) CHECK(out[i] == remote * (remote - 1) / 2 + remote * (first + i + !side));
    CHECK(out[count] == GAP);
    FOR(i, count) out[i] = GAP;
}

static void reductions(int count) {
    /* Both groups give as many operands, and share the result among their own ranks. */
    int each = count / local / remote + (count > 0), total = each * local * remote;
    clear(count + total / size);
    FOR(i, count + total) in[i] = me + i + side;
    CALL(Allreduce, Iallreduce, in, out, count, MPI_INT, MPI_SUM, inter);
    check_sums(0, count);
    CALL(Reduce_scatter_block, Ireduce_scatter_block, in, out, each * remote, MPI_INT, MPI_SUM, inter);
    check_sums(me * each * remote, each * remote);
    Numbers counts;
    FOR(r, local) put(&counts, r, r + 1 < local ? r % 2 * each : total - (local - 1) / 2 * each);
    CALL(Reduce_scatter, Ireduce_scatter, in, out, (void *)&counts, MPI_INT, MPI_SUM, inter);
    check_sums(me / 2 * each, me + 1 < local ? me % 2 * each : total - me / 2 * each);

    MPI_Op op;
    MPI_Op_create(append, 0, &op);
    int expected = remote << 24;
    FOR(r, remote) expected |= (r == 0 || r % 3 == 1) << (remote - 1 - r);
    FOR(i, count) in[2 * i] = 1 << 24 | (me == 0 || me % 3 == 1);
    CALL(Allreduce, Iallreduce, in, out, count, spaced, op, inter);
    FOR(i, count) CHECK(out[2 * i] == expected && out[2 * i + 1] == GAP);
    MPI_Op_free(&op);
}

static void bad_arguments(void) {
    REFUSED(inter, MPI_Bcast(in, 1, MPI_INT, remote, inter), MPI_ERR_ROOT, "remote group");
    REFUSED(WORLD, MPI_Bcast(in, 1, MPI_INT, MPI_ROOT, WORLD), MPI_ERR_ROOT, "not in the communicator");
    REFUSED(inter, MPI_Allreduce(MPI_IN_PLACE, out, 1, MPI_INT, MPI_SUM, inter), MPI_ERR_BUFFER, "intercommunicator");
    REFUSED(inter, MPI_Alltoall(MPI_IN_PLACE, 1, MPI_INT, out, 1, MPI_INT, inter), MPI_ERR_BUFFER, "intercommunicator");
    REFUSED(inter, MPI_Scan(in, out, 1, MPI_INT, MPI_SUM, inter), MPI_ERR_COMM, "intercommunicator");
    REFUSED(inter, MPI_Exscan_init(in, out, 1, MPI_INT, MPI_SUM, inter, MPI_INFO_NULL, &request), MPI_ERR_COMM, "inter");
    REFUSED(inter, MPI_Neighbor_alltoall(in, 1, MPI_INT, out, 1, MPI_INT, inter), MPI_ERR_TOPOLOGY, "topology");
    /* A fault that a step among other ranks meets is still reported. */
    if (side == 0) MPI_Gather(in, 2, MPI_INT, NULL, 0, MPI_INT, 0, inter);
    else if (me > 0) MPI_Gather(NULL, 0, MPI_INT, NULL, 0, MPI_INT, MPI_PROC_NULL, inter);
    else REFUSED(inter, MPI_Gather(NULL, 0, MPI_INT, out, 1, MPI_INT, MPI_ROOT, inter), MPI_ERR_TRUNCATE, "8 bytes");
}

static void splits_by_host(void) {
    MPI_Comm shared;
    int one = 1, others, counted;
    MPI_Comm_split_type(inter, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &shared);
    if (shared == MPI_COMM_NULL) return;
    MPI_Comm_remote_size(shared, &others);
    MPI_Allreduce(&one, &counted, 1, MPI_INT, MPI_SUM, shared);
    CHECK(counted == others);
    MPI_Comm_free(&shared);
}

/* Transfers whose requests were freed are complete afterwards. */
static void disconnects(void) {
    enum { BYTES = 1 << 20 };
    unsigned char *data = calloc(BYTES, 1);
    MPI_Comm world = WORLD;
    if (me == 0) {
        if (side) fill(data, BYTES, 5), MPI_Isend(data, BYTES, MPI_BYTE, 0, 0, inter, &request);
        else MPI_Irecv(data, BYTES, MPI_BYTE, 0, 0, inter, &request);
        MPI_Request_free(&request);
    }
    MPI_Comm_disconnect(&inter);
    CHECK(inter == MPI_COMM_NULL && (me > 0 || holds(data, BYTES, 5)));
    memset(data, 0, BYTES);
    REFUSED(WORLD, MPI_Comm_disconnect(&world), MPI_ERR_COMM, "predefined");
    free(data);
}

int main(void) {
    static const int counts[] = {0, 1, 50, LONGEST};
    start(MPI_THREAD_SINGLE);
    CHECK(size >= 2 && size <= 24);
    spaced = spaced_int();
    in = malloc(8 * LONGEST * size * sizeof(int)), out = malloc(8 * LONGEST * size * sizeof(int));

    /* Every third rank against the rest, in falling order; and the first rank alone against the rest. */
    FOR(division, 2) {
        MPI_Comm half;
        side = division ? rank > 0 : rank % 3 == 1;
        MPI_Comm_split(WORLD, side, division ? rank : -rank, &half);
        int last[2] = {size - 1 - (size % 3 == 2), size - 1 - (size + 1) % 3};
        MPI_Intercomm_create(half, 0, WORLD, division ? !side : last[!side], 0, &inter);
        MPI_Comm_free(&half);
        MPI_Comm_rank(inter, &me), MPI_Comm_size(inter, &local), MPI_Comm_remote_size(inter, &remote);
        FOR(c, LEN(counts)) FOR(form, 2 * WAYS) {
            large = form & 1, way = form >> 1;
            /* Long data takes long, and does not depend on the form. */
            if (counts[c] == LONGEST && form != 5 * division) continue;
            BARRIER(inter);
            FOR(root_side, 2) with_root(counts[c], root_side, form + c);
            gather_to_all(counts[c]);
            all_to_all(counts[c]);
            reductions(counts[c]);
        }
        bad_arguments();
        splits_by_host();
        disconnects();
    }
    free(in), free(out);
    MPI_Type_free(&spaced);
    return finish();
}
