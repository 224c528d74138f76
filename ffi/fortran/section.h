/* The array sections of mpi_f08, which behave as if their elements lay side by side.
 *
 * Where a buffer is one block of a count and a datatype, a derived datatype describes the section, and nothing is
 * copied. Otherwise the call gets a copy. That of a non-blocking call belongs to its request, and goes back to
 * the section in the Fortran call that finds the request complete.
 */
#pragma once
#include "fortran/convert.h"

/* What gfortran 8 and later pass for an array of any rank. */
typedef struct {
    char *base;
    ptrdiff_t offset;
    size_t element_len;
    int version;
    signed char rank, type;
    short attribute;
    /* The bytes in one unit of a stride. */
    ptrdiff_t span;
    struct {
        ptrdiff_t stride, lower, upper;
    } dimensions[];
} Descriptor;

typedef enum {
    READ,
    WRITTEN,
    /* The call goes on after it returns, but has no request that could own a copy. */
    UNCOPIED,
} Usage;

typedef struct Copy Copy;

/* What was made for the buffers of one call. */
typedef struct {
    Copy *copies;
    int datatype_count;
    MPI_Datatype datatypes[2];
} Sections;

typedef struct {
    void *address;
    MPI_Count count;
    MPI_Fint datatype;
} Block;

/* The general cases of the functions below. */
Block describe_section(Sections *sections, const Descriptor *buffer, Block block, Usage usage);
void *copy_section(Sections *sections, const Descriptor *buffer, Usage usage);
void release_sections(Sections *sections, const MPI_Fint *request, bool is_persistent);
Copy *find_copies(const MPI_Fint requests[], int count);
extern Copy *pending_copies;

static inline bool is_plain(const Descriptor *buffer) {
    return buffer->rank == 0 ||
           (buffer->rank == 1 && buffer->dimensions[0].stride == 1 && buffer->span == (ptrdiff_t)buffer->element_len);
}

static inline Block block_of(Sections *sections, const Descriptor *buffer, MPI_Count count, MPI_Fint datatype, Usage usage) {
    Block block = {buffer->base, count, datatype};
    return is_plain(buffer) ? block : describe_section(sections, buffer, block, usage);
}

static inline void *contiguous(Sections *sections, const Descriptor *buffer, Usage usage) {
    return is_plain(buffer) ? buffer->base : copy_section(sections, buffer, usage);
}

/* After the call. `request` is null unless the call made one. */
static inline void finish_sections(Sections *sections, const MPI_Fint *request, bool is_persistent) {
    if (sections->copies || sections->datatype_count) release_sections(sections, request, is_persistent);
}

/* Takes the copies of these requests before a call on them, since another thread may get their handles once
 * they are complete. The caller passes the result to one of the three functions that follow. */
static inline Copy *take_copies(const MPI_Fint requests[], int count) {
    return __atomic_load_n(&pending_copies, __ATOMIC_RELAXED) ? find_copies(requests, count) : NULL;
}

/* Before the requests are started. */
void refill(Copy *copies);
/* Before the request is freed. */
void abandon(Copy *copies);
/* After a wait or a test, which has left the handles in `requests`. */
void settle(Copy *copies, const MPI_Fint requests[]);
