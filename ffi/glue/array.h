/* Converted copies of the program's arrays. The includer defines QUERY(name), a function of the library. */
#pragma once
#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>

#include "glue/closure.h"

/* No call gives this handle, so a result that still has it was not written. */
#define NO_HANDLE(kind) ((MPI_##kind)(intptr_t)-1)

/* Memory until the end of the block. Only what does not fit on the stack is allocated. */
typedef struct {
    void *heap;
    _Alignas(8) char stack[2048];
} Scratch;

static inline __attribute__((always_inline)) void free_scratch(Scratch *scratch) {
    if (scratch->heap) free(scratch->heap);
}

#define SCRATCH(name)                                              \
    __attribute__((cleanup(free_scratch))) Scratch name##_scratch; \
    name##_scratch.heap = NULL

static inline __attribute__((always_inline)) void *scratch_space(Scratch *scratch, size_t bytes) {
    return bytes <= sizeof scratch->stack ? scratch->stack : (scratch->heap = allocate(bytes));
}

/* Declares c_NAME, whose elements are `element` for each `at`. A null array stays null, for the library to report. */
#define ARRAY(type, name, len, element)                                                                            \
    SCRATCH(name);                                                                                                 \
    MPI_Count name##_len = name ? (len) : 0;                                                                       \
    type *c_##name = name ? scratch_space(&name##_scratch, name##_len > 0 ? name##_len * sizeof(type) : 0) : NULL; \
    EACH(name) c_##name[at] = element

#define EACH(name) for (MPI_Count at = 0; at < name##_len; at++)

/* The lengths of a collective's arrays. For a communicator that the call will refuse, they are 0. */
static inline int peers(MPI_Comm comm) {
    int is_inter, size = 0;
    if (comm == MPI_COMM_NULL || QUERY(Comm_test_inter)(comm, &is_inter)) return 0;
    (is_inter ? QUERY(Comm_remote_size) : QUERY(Comm_size))(comm, &size);
    return size;
}

static inline int degree(MPI_Comm comm, bool is_inward) {
    int topology, in = 0, out = 0, other;
    if (comm == MPI_COMM_NULL || QUERY(Topo_test)(comm, &topology)) return 0;
    switch (topology) {
    case MPI_CART: QUERY(Cartdim_get)(comm, &in); return 2 * in;
    case MPI_GRAPH: QUERY(Comm_rank)(comm, &other), QUERY(Graph_neighbors_count)(comm, other, &in); return in;
    case MPI_DIST_GRAPH: QUERY(Dist_graph_neighbors_count)(comm, &in, &out, &other); return is_inward ? in : out;
    }
    return 0;
}

#define in_degree(comm) degree(comm, true)
#define out_degree(comm) degree(comm, false)

/* The length of MPI_Dist_graph_create's destinations. For degrees that the call will refuse, it is 0. */
static inline MPI_Count edge_count(const int degrees[], int sources) {
    MPI_Count edges = 0;
    for (int at = 0; at < sources; at++) {
        if (!degrees || degrees[at] < 0) return 0;
        edges += degrees[at];
    }
    return edges;
}
