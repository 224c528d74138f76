/* What the tests of collectives share: a call in each of its six forms. */
#include "harness.h"

#define GAP (-7)

enum { BLOCKING, STARTED, PERSISTENT, WAYS };
static int large, way;
static MPI_Request request;

/* Completes the request of a call that has returned `code`. */
static inline int complete(int code) {
    if (code == MPI_SUCCESS && way == PERSISTENT) code = MPI_Start(&request);
    if (code == MPI_SUCCESS) code = MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (way == PERSISTENT) MPI_Request_free(&request);
    return code;
}

/* Makes a call in the current form. */
#define ANY_WAY(name, iname, init, ...) \
    (way == BLOCKING ? name(__VA_ARGS__) \
                     : complete(way == STARTED ? iname(__VA_ARGS__, &request) : init(__VA_ARGS__, MPI_INFO_NULL, &request)))
#define CALL(name, iname, ...)                                                          \
    (large ? ANY_WAY(MPI_##name##_c, MPI_##iname##_c, MPI_##name##_init_c, __VA_ARGS__) \
           : ANY_WAY(MPI_##name, MPI_##iname, MPI_##name##_init, __VA_ARGS__))
#define BARRIER(comm) ANY_WAY(MPI_Barrier, MPI_Ibarrier, MPI_Barrier_init, comm)

/* Counts and displacements, in the width of the current form. */
typedef union {
    int narrow[MAX_RANKS];
    MPI_Count wide[MAX_RANKS];
} Numbers;

static inline void put(Numbers *numbers, int index, int value) {
    if (large) numbers->wide[index] = value;
    else numbers->narrow[index] = value;
}

static inline int value(int from, int to, int index) { return from * 1000003 + to * 1009 + index; }

/* An int with a gap after it. */
static inline MPI_Datatype spaced_int(void) {
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    return spaced;
}
