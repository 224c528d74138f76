/* What the C tests share. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define LEN(array) ((int)(sizeof(array) / sizeof *(array)))

/* Counts `index` from 0 up to, but not including, `end`. */
#define FOR(index, end) for (int index = 0; index < (end); index++)

/* The int that `call` writes to its last parameter, which is left out here: OUTPUT_OF(MPI_Comm_size, comm). */
#define OUTPUT_OF(call, ...) ({ int output; call(__VA_ARGS__, &output); output; })

/* The length of arrays that have an entry for each rank. */
#define MAX_RANKS 32

/* Divides the longest loops and messages, for slow transports and emulated machines. */
#ifndef SHRINK
#define SHRINK 1
#endif

static int rank, size;
/* For `meet`, so that no wildcard takes its messages. */
static MPI_Comm meetings;

#define CHECK(condition)                                                                  \
    do {                                                                                  \
        if (!(condition)) {                                                               \
            fprintf(stderr, "rank %d: %s:%d: %s\n", rank, __FILE__, __LINE__, #condition); \
            exit(1);                                                                      \
        }                                                                                 \
    } while (0)

#define OK(call) CHECK((call) == MPI_SUCCESS)

/* The call fails with the class, and the error's string holds the text. */
#define FAILS(call, class, text) CHECK(is_error(call, class, text))

/* FAILS, for a call whose errors go to `comm`. Everywhere else they are fatal. */
#define REFUSED(comm, call, class, text)                     \
    do {                                                     \
        MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);    \
        FAILS(call, class, text);                            \
        MPI_Comm_set_errhandler(comm, MPI_ERRORS_ARE_FATAL); \
    } while (0)

static inline int is_error(int code, int wanted, const char *text) {
    char string[MPI_MAX_ERROR_STRING];
    int class, len;
    MPI_Error_class(code, &class);
    MPI_Error_string(code, string, &len);
    if (class == wanted && strstr(string, text)) return 1;
    fprintf(stderr, "got %s\n", string);
    return 0;
}

static inline void start_without_contact(int level) {
    int provided;
    MPI_Init_thread(NULL, NULL, level, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    CHECK(provided == level);
}

static inline void start(int level) {
    start_without_contact(level);
    MPI_Comm_dup(WORLD, &meetings);
}

static inline int finish(void) {
    MPI_Finalize();
    if (rank == 0) puts("ok");
    return 0;
}

/* A part of a program that its command line can choose. */
typedef struct {
    const char *name;
    void (*run)(void);
} Case;

#define CASE(function) {#function, function}

static inline void run_case(const char *name, const Case *cases, int count) {
    int at = 0;
    while (at < count && strcmp(cases[at].name, name) != 0) at++;
    CHECK(at < count);
    cases[at].run();
}

static inline MPI_Count bytes_in(const MPI_Status *status) {
    MPI_Count count;
    MPI_Get_count_c(status, MPI_BYTE, &count);
    return count;
}

/* No shift of the stream, by however many chunks, looks like the stream. */
static inline unsigned char pattern(size_t at, size_t seed) {
    return (unsigned char)(((at + 1) * 0x9e3779b97f4a7c15u + seed * 0xc2b2ae3d27d4eb4fu) >> 56);
}

static inline void fill(unsigned char *data, size_t len, size_t seed) {
    for (size_t at = 0; at < len; at++) data[at] = pattern(at, seed);
}

static inline int holds(const unsigned char *data, size_t len, size_t seed) {
    for (size_t at = 0; at < len; at++)
        if (data[at] != pattern(at, seed)) return 0;
    return 1;
}

enum { GUARD = 0xa5, GUARD_LEN = 128 };

static inline int untouched(const unsigned char *data, size_t len) {
    for (size_t at = 0; at < len; at++)
        if (data[at] != GUARD) return 0;
    return 1;
}

/* An empty message each way: what a rank sent before it has then reached the other. */
static inline void meet(int peer) {
    MPI_Sendrecv(NULL, 0, MPI_BYTE, peer, 0, NULL, 0, MPI_BYTE, peer, 0, meetings, MPI_STATUS_IGNORE);
}
