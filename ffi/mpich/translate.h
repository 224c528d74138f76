/* Between MPICH's ABI and the standard one. X_in gives the standard's form of MPICH's X, and X_out the reverse.
 *
 * The MPI_ names here are the standard ABI's. Its functions are called through `standard`, since this library
 * exports the same names.
 */
#pragma once
#include <limits.h>
#include <mpi.h>

#include "glue/export.h"

#define EXPORT_TWINS(function, name) \
    EXPORT_AS(function, MPI_##name); \
    EXPORT_AS(function, PMPI_##name)

/* In MPICH, this bit marks the handle of an object that is not predefined. */
#define MADE INT_MIN
/* No call gives this integer, so a result that still has it was not written. */
#define UNSET INT_MIN

#include "conversions.h"

#define QUERY(name) standard.name
#include "glue/array.h"

/* The codes that a program adds follow MPI_ERR_LASTCODE in both ABIs. */
static inline int error_in(int code) {
    return code > MPICH_ERR_LASTCODE ? code - MPICH_ERR_LASTCODE + MPI_ERR_LASTCODE : class_in(code);
}

static inline int error_out(int code) {
    if (__builtin_expect(code == MPI_SUCCESS, 1)) return MPICH_SUCCESS;
    bool is_added = code > MPI_ERR_LASTCODE && code < MPICH_ERR_LASTCODE;
    return is_added ? code - MPI_ERR_LASTCODE + MPICH_ERR_LASTCODE : class_out(code);
}

static inline void *buffer_in(const void *buffer) {
    switch ((intptr_t)buffer) {
    case MPICH_IN_PLACE: return MPI_IN_PLACE;
    case MPICH_BUFFER_AUTOMATIC: return MPI_BUFFER_AUTOMATIC;
    }
    return (void *)buffer;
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

static inline bool is_ignored(const MpichStatus *status) {
    return (uintptr_t)status <= MPICH_STATUS_IGNORE;
}

/* Only the hidden fields, since the others need not have been set. */
static inline MPI_Status *status_in(const MpichStatus *theirs, Status *ours) {
    if (is_ignored(theirs)) return NULL;
    *ours = (Status){.cancelled = theirs->bytes_high & 1, .bytes = (int64_t)(theirs->bytes_high >> 1) << 32 | theirs->bytes_low};
    return (MPI_Status *)ours;
}

/* Only the fields that the call wrote. */
static inline void status_out(const Status *ours, MpichStatus *theirs) {
    if (ours->source != UNSET) theirs->source = rank_out(ours->source);
    if (ours->tag != UNSET) theirs->tag = tag_out(ours->tag);
    if (ours->error != UNSET) theirs->error = error_out(ours->error);
    if (ours->cancelled != UNSET) theirs->bytes_high = (theirs->bytes_high & ~1u) | (ours->cancelled != 0);
    if (ours->bytes != UNSET) {
        theirs->bytes_low = (unsigned)ours->bytes;
        theirs->bytes_high = (unsigned)(ours->bytes >> 32) << 1 | (theirs->bytes_high & 1);
    }
}

/* These two translate in place the results that have constants among them. */
void attribute_out(int key, void **value);
void contents_out(MPI_Datatype datatype, int integers[]);
