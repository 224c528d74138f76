/* Graphs, reordered grids, and every neighbour collective in its six forms, on any number of ranks.
 * It prints how many of a grid's links are between hosts, without `reorder` and with it. */
#include "forms.h"

#define LONGEST 9000
#define MOST_EDGES 8
#define NONE MPI_PROC_NULL

static MPI_Datatype spaced;
static int in[2 * MOST_EDGES * LONGEST], out[2 * MOST_EDGES * LONGEST];

/* Block `b` of what a rank receives is block `sent_as[b]` of the rank `sources[b]`. */
typedef struct {
    int in_degree, out_degree, sources[MOST_EDGES], sent_as[MOST_EDGES];
} Expected;

static void exchange(MPI_Comm comm, const Expected *edges, int count) {
    int me = OUTPUT_OF(MPI_Comm_rank, comm), received = edges->in_degree, sent = edges->out_degree;
    Numbers counts, places, sent_counts, sent_places;
    MPI_Aint bytes[MOST_EDGES], sent_bytes[MOST_EDGES];
    MPI_Datatype types[MOST_EDGES], sent_types[MOST_EDGES];
    /* In the `v` and `w` calls, blocks lie in falling order, and odd ranks send less. */
    FOR(b, MOST_EDGES) {
        int fewer = b < received && edges->sources[b] % 2 == 1;
        put(&counts, b, count >> fewer), put(&places, b, (received - 1 - b) * count);
        put(&sent_counts, b, count >> me % 2), put(&sent_places, b, b * count);
        bytes[b] = 8 * (received - 1 - b) * count, sent_bytes[b] = 4 * b * count;
        types[b] = spaced, sent_types[b] = MPI_INT;
    }
    /* A rank with no edges needs no memory. */
    void *c = received ? &counts : NULL, *p = received ? &places : NULL, *sc = &sent_counts, *sp = &sent_places;
    int *data = sent ? in : NULL, *into = received ? out : NULL;
    FOR(i, sent * count) in[i] = value(me, i / count, i % count);
    FOR(call, 5) {
        FOR(i, 2 * received * count) out[i] = GAP;
        if (call == 0) CALL(Neighbor_allgather, Ineighbor_allgather, data, count, MPI_INT, into, count, spaced, comm);
        if (call == 1) CALL(Neighbor_allgatherv, Ineighbor_allgatherv, data, count >> me % 2, MPI_INT, into, c, p, spaced, comm);
        if (call == 2) CALL(Neighbor_alltoall, Ineighbor_alltoall, data, count, MPI_INT, into, count, spaced, comm);
        if (call == 3) CALL(Neighbor_alltoallv, Ineighbor_alltoallv, data, sc, sp, MPI_INT, into, c, p, spaced, comm);
        if (call == 4)
            CALL(Neighbor_alltoallw, Ineighbor_alltoallw, data, sc, sent_bytes, sent_types, into, c, bytes, types, comm);
        int is_even = call == 0 || call == 2;
        FOR(b, received) FOR(i, count) {
            int from = edges->sources[b], *item = &out[2 * ((is_even ? b : received - 1 - b) * count + i)];
            int is_filled = from != NONE && (is_even || i < count >> from % 2);
            CHECK(item[0] == (is_filled ? value(from, call < 2 ? 0 : edges->sent_as[b], i) : GAP) && item[1] == GAP);
        }
    }
}

/* On a duplicate, which must have kept the topology. Frees `comm`. */
static void all_collectives(MPI_Comm comm, int kind, const Expected *edges) {
    static int turn;
    MPI_Comm copy;
    if (turn++ % 2) MPI_Comm_dup(comm, &copy);
    else MPI_Comm_idup(comm, &copy, &request), MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_free(&comm);
    CHECK(OUTPUT_OF(MPI_Topo_test, copy) == kind);
    FOR(form, 2 * WAYS) {
        large = form & 1, way = form >> 1;
        exchange(copy, edges, form % 3);
        if (form == (size + kind) % (2 * WAYS)) exchange(copy, edges, LONGEST);
    }
    MPI_Comm_free(&copy);
}

/* What goes down an axis arrives from above, also where both neighbours are one rank. */
static void on_grid(int dimensions, const int *dims, const int *periods) {
    MPI_Comm grid;
    Expected edges = {.in_degree = 2 * dimensions, .out_degree = 2 * dimensions};
    MPI_Cart_create(WORLD, dimensions, dims, periods, 1, &grid);
    int mapped = OUTPUT_OF(MPI_Cart_map, WORLD, dimensions, dims, periods);
    CHECK(mapped == (grid == MPI_COMM_NULL ? MPI_UNDEFINED : OUTPUT_OF(MPI_Comm_rank, grid)));
    if (grid == MPI_COMM_NULL) return;
    FOR(d, dimensions) MPI_Cart_shift(grid, d, 1, &edges.sources[2 * d], &edges.sources[2 * d + 1]);
    FOR(b, 2 * dimensions) edges.sent_as[b] = b ^ 1;
    all_collectives(grid, MPI_CART, &edges);
}

static void grids(void) {
    int dims[3] = {0, 1, 0};
    MPI_Dims_create(size, 3, dims);
    on_grid(3, dims, (int[]){1, 1, 1});
    on_grid(3, dims, (int[]){0, 0, 1});
    on_grid(1, (int[]){size > 1 ? 2 : 1}, (int[]){1});
    on_grid(0, NULL, NULL);
}

/* Each node has two edges to each side of a ring, and one to itself. The last rank is left over. */
static void graph(void) {
    MPI_Comm comm;
    int nodes = size > 1 ? size - 1 : 1, index[MAX_RANKS], ends[5 * MAX_RANKS], got[5 * MAX_RANKS + 1], got_index[MAX_RANKS];
    FOR(n, nodes) {
        index[n] = 5 * (n + 1);
        FOR(e, 5) ends[5 * n + e] = (n + nodes + (int[]){1, -1, 0, 1, -1}[e]) % nodes;
    }
    MPI_Graph_create(WORLD, 0, NULL, NULL, 0, &comm);
    CHECK(comm == MPI_COMM_NULL);
    REFUSED(WORLD, MPI_Graph_create(WORLD, size + 1, (int[MAX_RANKS + 1]){0}, NULL, 0, &comm), MPI_ERR_ARG, "nodes");
    REFUSED(WORLD, MPI_Graph_create(WORLD, 1, (int[]){1}, (int[]){1}, 0, &comm), MPI_ERR_ARG, "node 1");
    REFUSED(WORLD, MPI_Graph_map(WORLD, 2, (int[]){1, 0}, ends, &(int){0}), MPI_ERR_ARG, "falls");
    REFUSED(WORLD, MPI_Graphdims_get(WORLD, got, got), MPI_ERR_TOPOLOGY, "graph");
    CHECK(OUTPUT_OF(MPI_Graph_map, WORLD, nodes, index, ends) == (rank < nodes ? rank : MPI_UNDEFINED));
    MPI_Graph_create(WORLD, nodes, index, ends, 1, &comm);
    CHECK((comm == MPI_COMM_NULL) == (rank >= nodes));
    if (comm == MPI_COMM_NULL) return;

    MPI_Graphdims_get(comm, &got[0], &got[1]);
    CHECK(got[0] == nodes && got[1] == 5 * nodes && OUTPUT_OF(MPI_Graph_neighbors_count, comm, nodes - 1) == 5);
    MPI_Graph_get(comm, nodes, 5 * nodes, got_index, got);
    CHECK(!memcmp(got_index, index, nodes * sizeof(int)) && !memcmp(got, ends, 5 * nodes * sizeof(int)));
    got[2] = GAP;
    MPI_Graph_neighbors(comm, nodes - 1, 2, got);
    CHECK(got[0] == 0 && got[1] == ends[5 * nodes - 4] && got[2] == GAP);
    REFUSED(comm, MPI_Graph_neighbors_count(comm, nodes, &(int){0}), MPI_ERR_RANK, "graph");
    REFUSED(comm, MPI_Cartdim_get(comm, &(int){0}), MPI_ERR_TOPOLOGY, "Cartesian");
    REFUSED(comm, MPI_Neighbor_alltoall(MPI_IN_PLACE, 1, MPI_INT, out, 1, MPI_INT, comm), MPI_ERR_BUFFER, "buffer");

    /* The k-th edge from a rank is its k-th edge to this one. */
    Expected edges = {.in_degree = 5, .out_degree = 5};
    FOR(b, 5) {
        int from = edges.sources[b] = ends[5 * rank + b], earlier = 0;
        FOR(e, b) earlier += edges.sources[e] == from;
        FOR(e, 5) if (ends[5 * from + e] == rank && earlier-- == 0) edges.sent_as[b] = e;
    }
    all_collectives(comm, MPI_GRAPH, &edges);
}

/* A chain with two edges for each link, whose ends lack neighbours in one direction. */
static void adjacent(void) {
    MPI_Comm comm;
    int has_before = rank > 0, has_after = rank + 1 < size, counts[3], got[4][3];
    int sources[] = {rank - 1, NONE, rank - 1}, destinations[] = {rank + 1, rank + 1, NONE}, weights[] = {4, 0, 6};
    MPI_Dist_graph_create_adjacent(WORLD, 3 * has_before, sources, has_before ? weights : MPI_WEIGHTS_EMPTY, 3 * has_after,
                                   destinations, has_after ? weights : MPI_WEIGHTS_EMPTY, MPI_INFO_NULL, 1, &comm);
    MPI_Dist_graph_neighbors_count(comm, &counts[0], &counts[1], &counts[2]);
    CHECK(counts[0] == 3 * has_before && counts[1] == 3 * has_after && counts[2]);
    got[2][2] = GAP;
    MPI_Dist_graph_neighbors(comm, 3, got[0], got[1], 2, got[2], MPI_UNWEIGHTED);
    if (has_before) CHECK(!memcmp(got[0], sources, sizeof sources) && !memcmp(got[1], weights, sizeof weights));
    if (has_after) CHECK(got[2][1] == rank + 1 && got[2][2] == GAP);
    all_collectives(comm, MPI_DIST_GRAPH, &(Expected){counts[0], counts[1], {rank - 1, NONE, rank - 1}, {0, 0, 1}});

#define WITH_SOURCE(source, weights) \
    MPI_Dist_graph_create_adjacent(WORLD, 1, (int[]){source}, weights, 0, NULL, weights, MPI_INFO_NULL, 0, &comm)
    REFUSED(WORLD, WITH_SOURCE(size, weights), MPI_ERR_RANK, "edge");
    REFUSED(WORLD, WITH_SOURCE(0, (int[]){-1}), MPI_ERR_ARG, "weight");
    REFUSED(WORLD, WITH_SOURCE(0, MPI_WEIGHTS_EMPTY), MPI_ERR_ARG, "MPI_WEIGHTS_EMPTY");
    WITH_SOURCE(rank, weights);
    REFUSED(comm, MPI_Neighbor_allgather(in, 1, MPI_INT, out, 1, MPI_INT, comm), MPI_ERR_TOPOLOGY, "its own sources");
    MPI_Comm_free(&comm);
}

/* Rank r has edges to r + 1, to itself and to r + 1 again. The last rank names all, or each those of another. */
static void distributed(int is_central, int is_weighted) {
    MPI_Comm comm;
    int named = !is_central ? 1 : rank == size - 1 ? size : 0, counts[3], got[4][3];
    int sources[MAX_RANKS], degrees[MAX_RANKS], destinations[3 * MAX_RANKS], weights[3 * MAX_RANKS];
    FOR(n, named) {
        sources[n] = is_central ? n : (rank + 2) % size, degrees[n] = 3;
        FOR(e, 3) destinations[3 * n + e] = (sources[n] + (e != 1)) % size, weights[3 * n + e] = 3 * sources[n] + e;
    }
    int *given = !is_weighted ? MPI_UNWEIGHTED : named ? weights : MPI_WEIGHTS_EMPTY;
    MPI_Dist_graph_create(WORLD, named, sources, degrees, destinations, given, MPI_INFO_NULL, 0, &comm);
    MPI_Dist_graph_neighbors_count(comm, &counts[0], &counts[1], &counts[2]);
    CHECK(counts[0] == 3 && counts[1] == 3 && counts[2] == is_weighted);
    got[1][0] = GAP;
    MPI_Dist_graph_neighbors(comm, 3, got[0], got[1], 3, got[2], got[3]);
    FOR(e, 3) CHECK(got[2][e] == (rank + (e != 1)) % size && (!is_weighted || got[3][e] == 3 * rank + e));
    if (!is_weighted) {
        CHECK(got[1][0] == GAP);
        MPI_Comm_free(&comm);
        return;
    }
    /* A weight tells which edge of its source it is. */
    Expected edges = {.in_degree = 3, .out_degree = 3};
    int seen = 0;
    FOR(b, 3) {
        edges.sources[b] = got[0][b], edges.sent_as[b] = got[1][b] % 3, seen |= 1 << got[1][b] % 3;
        CHECK(got[1][b] / 3 == got[0][b] && (got[0][b] + (edges.sent_as[b] != 1)) % size == rank);
    }
    CHECK(seen == 7);
    all_collectives(comm, MPI_DIST_GRAPH, &edges);
}

static void edges_to_nobody_are_dropped(void) {
    MPI_Comm comm;
    int sources[] = {NONE, rank}, degrees[] = {1, 2}, destinations[] = {rank, rank, NONE}, counts[3];
    MPI_Dist_graph_create(WORLD, 2, sources, degrees, destinations, (int[]){1, 1, 1}, MPI_INFO_NULL, 0, &comm);
    MPI_Dist_graph_neighbors_count(comm, &counts[0], &counts[1], &counts[2]);
    CHECK(counts[0] == 1 && counts[1] == 1);
    MPI_Comm_free(&comm);
}

static int links_between_hosts(int reorder) {
    MPI_Comm host, grid;
    int first = rank, apart = 0, firsts[4], total;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Bcast(&first, 1, MPI_INT, 0, host);
    MPI_Cart_create(WORLD, 2, (int[]){2 - size % 2, size / (2 - size % 2)}, (int[]){0, 0}, reorder, &grid);
    CHECK(reorder || OUTPUT_OF(MPI_Comm_rank, grid) == rank);
    FOR(b, 4) firsts[b] = first;
    MPI_Neighbor_allgather(&first, 1, MPI_INT, firsts, 1, MPI_INT, grid);
    FOR(b, 4) apart += firsts[b] != first;
    MPI_Allreduce(&apart, &total, 1, MPI_INT, MPI_SUM, grid);
    MPI_Comm_free(&host), MPI_Comm_free(&grid);
    return total / 2;
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    CHECK(size <= MAX_RANKS);
    spaced = spaced_int();
    grids();
    graph();
    adjacent();
    FOR(form, 4) distributed(form & 1, form >> 1);
    edges_to_nobody_are_dropped();
    REFUSED(WORLD, MPI_Neighbor_allgather(in, 1, MPI_INT, out, 1, MPI_INT, WORLD), MPI_ERR_TOPOLOGY, "topology");
    int before = links_between_hosts(0), after = links_between_hosts(1);
    if (rank == 0) printf("links between hosts: %d, reordered %d\n", before, after);
    MPI_Type_free(&spaced);
    return finish();
}
