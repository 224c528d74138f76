/* Between MPICH's ABI and the standard one. X_in gives the standard's form of MPICH's X, and X_out the reverse.
 *
 * The MPI_ names here are the standard ABI's. Its functions are called through `standard`, since this library
 * exports the same names.
 */
#pragma once
#include <limits.h>
#include <mpi.h>
#include <stdatomic.h>

#include "glue/export.h"

#define EXPORT_TWINS(function, name) \
    EXPORT_AS(function, MPI_##name); \
    EXPORT_AS(function, PMPI_##name)

/* In MPICH, this bit marks the handle of an object that is not predefined. */
#define MADE INT_MIN
/* No call gives this integer, so a result that still has it was not written. */
#define UNSET INT_MIN

#define LIKELY(condition) __builtin_expect(condition, 1)
/* Without these, the compiler copies rare cases into a thousand wrappers, and then stops inlining the common ones. */
#define INLINE static inline __attribute__((always_inline))
#define OUT_OF_LINE static __attribute__((noinline, unused))

#include "conversions.h"

#define QUERY(name) standard.name
#include "glue/array.h"

/* The codes that a program adds follow MPI_ERR_LASTCODE in both ABIs. */
static inline int error_in(int code) {
    return code > MPICH_ERR_LASTCODE ? code - MPICH_ERR_LASTCODE + MPI_ERR_LASTCODE : class_in(code);
}

OUT_OF_LINE int failure_out(int code) {
    bool is_added = code > MPI_ERR_LASTCODE && code < MPICH_ERR_LASTCODE;
    return is_added ? code - MPI_ERR_LASTCODE + MPICH_ERR_LASTCODE : class_out(code);
}

INLINE int error_out(int code) {
    return LIKELY(code == MPI_SUCCESS) ? MPICH_SUCCESS : failure_out(code);
}

INLINE void *buffer_in(const void *buffer) {
    if (LIKELY((intptr_t)buffer >= 0)) return (void *)buffer;
    switch ((intptr_t)buffer) {
    case MPICH_IN_PLACE: return MPI_IN_PLACE;
    case MPICH_BUFFER_AUTOMATIC: return MPI_BUFFER_AUTOMATIC;
    }
    return (void *)buffer;
}

/* Most requests' integers are the low half of their handles. The latest of those are kept here, by their low bits,
 * which saves two calls for each message. */
enum { RECENT_REQUESTS = 4096 };
extern __attribute__((visibility("hidden"))) _Atomic(MPI_Request) recent_requests[RECENT_REQUESTS];
#define RECENT(bits) &recent_requests[(unsigned)(bits) % RECENT_REQUESTS]

INLINE MPI_Request Request_in(int handle) {
    MPI_Request recent = atomic_load_explicit(RECENT(handle), memory_order_relaxed);
    if (LIKELY((int)(intptr_t)recent == (handle ^ MADE))) return recent;
    return handle == MPICH_REQUEST_NULL ? MPI_REQUEST_NULL : any_Request_in(handle);
}

INLINE int Request_out(MPI_Request handle) {
    int low = (int)(intptr_t)handle;
    if (handle == MPI_REQUEST_NULL) return MPICH_REQUEST_NULL;
    if (LIKELY(atomic_load_explicit(RECENT(low), memory_order_relaxed) == handle)) return low ^ MADE;
    int theirs = any_Request_out(handle);
    if (theirs == (low ^ MADE)) atomic_store_explicit(RECENT(low), handle, memory_order_relaxed);
    return theirs;
}

static inline void detached_out(void **buffer) {
    if (*buffer == MPI_BUFFER_AUTOMATIC) *buffer = (void *)MPICH_BUFFER_AUTOMATIC;
}

typedef struct {
    unsigned bytes_low;
    /* The lowest bit says whether the operation was cancelled. */
    unsigned bytes_high;
    int source, tag, error;
} MpichStatus;

/* MPI_Status, with the hidden fields of ffi/src/status.rs. */
typedef struct __attribute__((may_alias)) {
    int source, tag, error, cancelled;
    int64_t bytes, unused;
} Status;
_Static_assert(sizeof(Status) == sizeof(MPI_Status), "the layouts differ");

#define UNSET_STATUS ((Status){UNSET, UNSET, UNSET, UNSET, UNSET, 0})

INLINE bool is_ignored(const MpichStatus *status) {
    return (uintptr_t)status <= MPICH_STATUS_IGNORE;
}

/* Only the hidden fields, since the others need not have been set. */
static inline MPI_Status *status_in(const MpichStatus *theirs, Status *ours) {
    if (is_ignored(theirs)) return NULL;
    *ours = (Status){.cancelled = theirs->bytes_high & 1, .bytes = (int64_t)(theirs->bytes_high >> 1) << 32 | theirs->bytes_low};
    return (MPI_Status *)ours;
}

/* Only the fields that the call wrote. */
OUT_OF_LINE void any_status_out(const Status *ours, MpichStatus *theirs) {
    if (ours->source != UNSET) theirs->source = rank_out(ours->source);
    if (ours->tag != UNSET) theirs->tag = tag_out(ours->tag);
    if (ours->error != UNSET) theirs->error = error_out(ours->error);
    if (ours->cancelled != UNSET) theirs->bytes_high = (theirs->bytes_high & ~1u) | (ours->cancelled != 0);
    if (ours->bytes != UNSET) {
        theirs->bytes_low = (unsigned)ours->bytes;
        theirs->bytes_high = (unsigned)(ours->bytes >> 32) << 1 | (theirs->bytes_high & 1);
    }
}

/* The common case is that of a message which has arrived. */
INLINE void status_out(const Status *ours, MpichStatus *theirs) {
    if (!LIKELY((ours->source | ours->tag | ours->bytes) >= 0 && !ours->cancelled && ours->error == UNSET)) {
        any_status_out(ours, theirs);
        return;
    }
    theirs->source = ours->source, theirs->tag = ours->tag;
    theirs->bytes_low = (unsigned)ours->bytes, theirs->bytes_high = (unsigned)(ours->bytes >> 32) << 1;
}

/* These two translate in place the results that have constants among them. */
void attribute_out(int key, void **value);
void contents_out(MPI_Datatype datatype, int integers[]);
