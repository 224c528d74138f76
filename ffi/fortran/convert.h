/* Between Fortran's arguments and C's. X_in gives C's form of Fortran's X, and X_out the reverse.
 *
 * A status and a LOGICAL need no conversion.
 */
#pragma once
#include <mpi.h>
#include <string.h>

#include "glue/export.h"

#define QUERY(name) PMPI_##name
#include "glue/array.h"

#define EXPORT_F77(function, name)      \
    EXPORT_AS(function, mpi_##name##_); \
    EXPORT_AS(function, pmpi_##name##_)

#ifdef MPI_LITE_MPICH_ABI
#include "fortran/mpich.h"
#else
#include "fortran/standard.h"
#endif

CONVERSIONS(Comm, Comm) CONVERSIONS(Datatype, Type) CONVERSIONS(Errhandler, Errhandler) CONVERSIONS(File, File)
CONVERSIONS(Group, Group) CONVERSIONS(Info, Info) CONVERSIONS(Message, Message) CONVERSIONS(Op, Op)
CONVERSIONS(Request, Request) CONVERSIONS(Session, Session) CONVERSIONS(Win, Win)

static inline void *buffer_in(void *buffer) {
    if (IS(in_place, buffer)) return MPI_IN_PLACE;
    if (IS(buffer_automatic, buffer)) return MPI_BUFFER_AUTOMATIC;
    return IS(bottom, buffer) ? MPI_BOTTOM : buffer;
}

/* Programs mix up the two sentinels, which are one in C. */
static inline MPI_Status *status_in(MPI_Fint *status) {
    return IS(status_ignore, status) || IS(statuses_ignore, status) ? MPI_STATUS_IGNORE : (MPI_Status *)status;
}

static inline int *weights_in(MPI_Fint *weights) {
    return IS(unweighted, weights) ? MPI_UNWEIGHTED : IS(weights_empty, weights) ? MPI_WEIGHTS_EMPTY : weights;
}

static inline void count_from_one(MPI_Fint indices[], int count) {
    for (int at = 0; at < count; at++) indices[at] += indices[at] != MPI_UNDEFINED;
}

static inline char *text_in(Scratch *scratch, const char *text, size_t len, bool drops_leading_blanks) {
    while (len && text[len - 1] == ' ') len--;
    while (drops_leading_blanks && len && *text == ' ') text++, len--;
    char *copy = memcpy(scratch_space(scratch, len + 1), text, len);
    copy[len] = '\0';
    return copy;
}

/* TEXT_OUT declares a buffer for the longest string that any call gives. No call gives UNWRITTEN. */
#define UNWRITTEN "\1"
#define TEXT_OUT(name)                         \
    char name[MPI_MAX_LIBRARY_VERSION_STRING]; \
    strcpy(name, UNWRITTEN)

static inline void text_out(const char *text, char *padded, size_t len) {
    if (strcmp(text, UNWRITTEN) == 0) return;
    size_t used = strnlen(text, len);
    memcpy(padded, text, used);
    memset(padded + used, ' ', len - used);
}
