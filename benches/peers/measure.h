/* How yardstick.c and floors.c time their cases, and the cases that both have.
 *
 * Rank 0 prints one "name value before after" line per batch. Every value is a cost:
 * nanoseconds per operation, or MiB for flood_mib.
 *
 * `before` and `after` are the nanoseconds that a bare cache line took between the two
 * ranks' cores around that batch. A hypervisor moves virtual CPUs between cache domains
 * at any moment, which changes it fourfold, so only batches of like distance compare.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <mpi.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define KIB 1024
#define MIB (1024 * 1024)
enum { WINDOW = 64, DEPTH = 4096, BATCHES = 7, LINES = 64, MAX_BYTES = 4 * MIB };
static double batch_seconds = 0.005;

static int rank, size, peer;
static uint64_t *out, *in;
static uint64_t stamp; /* Advances in step on all ranks, so stale data is caught. */

static void require(int ok, const char *what) {
    if (ok) return;
    fprintf(stderr, "yardstick: rank %d: wrong result in %s\n", rank, what);
    MPI_Abort(WORLD, 1);
}

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec * 1e-9;
}

/* A zeroed file in memory that all ranks have open, behind the library's back. */
static int share_file(size_t bytes) {
    char path[] = "/dev/shm/yardstick-XXXXXX";
    int fd = rank == 0 ? mkstemp(path) : -1;
    require(rank != 0 || ftruncate(fd, bytes) == 0, "creating shared memory");
    MPI_Bcast(path, sizeof path, MPI_CHAR, 0, WORLD);
    if (rank != 0) fd = open(path, O_RDWR);
    MPI_Barrier(WORLD);
    if (rank == 0) unlink(path);
    return fd;
}

static void *share(size_t bytes) {
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, share_file(bytes), 0);
    require(memory != MAP_FAILED, "mapping shared memory");
    return memory;
}

/* A ring of cache lines for each of two ranks. */
static struct line { _Alignas(128) atomic_long turn; } (*lines)[LINES];

static void bare_ping_pong(int bytes) {
    static long turn;
    (void)bytes;
    atomic_long *mine = &lines[rank][++turn % LINES].turn, *theirs = &lines[peer][turn % LINES].turn;
    if (rank == 0) atomic_store_explicit(theirs, turn, memory_order_release);
    for (long spins = 0; atomic_load_explicit(mine, memory_order_acquire) != turn; spins++)
        if (spins > 10000) sched_yield();
    if (rank == 1) atomic_store_explicit(theirs, turn, memory_order_release);
}

/* Nanoseconds one way, as the best of a few short runs; 0 unless there are just two ranks. */
static double distance(void) {
    double best = 0;
    for (int run = 0; lines && run < 4; run++) {
        double start = now();
        for (int i = 0; i < LINES; i++) bare_ping_pong(0);
        double one_way = (now() - start) * 1e9 / LINES / 2;
        if (run == 0 || one_way < best) best = one_way;
    }
    return best;
}

typedef void step_fn(int bytes);

static double batch(step_fn *step, int bytes, long steps) {
    MPI_Barrier(WORLD);
    double start = now();
    for (long i = 0; i < steps; i++) step(bytes);
    double mine = now() - start, slowest;
    MPI_Allreduce(&mine, &slowest, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    return slowest;
}

/* Prints each batch's time for one of the `ops` operations in a step. */
static void measure(const char *name, step_fn *step, int bytes, int ops) {
    long steps = 1;
    batch(step, bytes, steps);
    while (batch(step, bytes, steps) < batch_seconds || batch(step, bytes, steps) < batch_seconds) steps *= 2;
    for (int i = 0; i < BATCHES; i++) {
        double before = distance(), seconds = batch(step, bytes, steps), after = distance();
        if (rank == 0) printf("%s %.1f %.0f %.0f\n", name, seconds * 1e9 / steps / ops, before, after);
    }
}

/* Where tasks compete for cores: each batch spans many time slices, however uneven its steps. */
static inline void measure_for_a_while(const char *name, step_fn *step, int bytes, int ops) {
    for (int i = 0; i < 3; i++) {
        MPI_Barrier(WORLD);
        double start = now();
        long steps = 0;
        for (int more = 1; more; MPI_Bcast(&more, 1, MPI_INT, 0, WORLD)) {
            for (int k = 0; k < WINDOW; k++, steps++) step(bytes);
            more = now() < start + 0.25;
        }
        if (rank == 0) printf("%s %.1f 0 0\n", name, (now() - start) * 1e9 / steps / ops);
    }
}

static void mark_ends(int bytes) { out[0] = out[bytes / 8 - 1] = ++stamp; }
static int ends_match(int bytes) { return in[0] == stamp && in[bytes / 8 - 1] == stamp; }

/* Each program has its own way to send `out` to the peer, and to receive into `in`. */
static void send_bytes(int bytes);
static void recv_bytes(int bytes);

/* As osu_latency: the payload is neither produced nor consumed. */
static void ping_pong(int bytes) {
    mark_ends(bytes);
    if (rank == 0) send_bytes(bytes);
    recv_bytes(bytes);
    if (rank == 1) send_bytes(bytes);
    require(ends_match(bytes), "ping_pong");
}

/* As an application: the sender writes every word and the receiver reads every word. */
static void ping_pong_used(int bytes) {
    uint64_t words = bytes / 8, first = ++stamp;
    for (int turn = 0; turn < 2; turn++) {
        if (rank == turn) {
            for (uint64_t i = 0; i < words; i++) out[i] = first + i;
            send_bytes(bytes);
        } else {
            recv_bytes(bytes);
            uint64_t wrong = 0;
            for (uint64_t i = 0; i < words; i++) wrong |= in[i] ^ (first + i);
            require(!wrong, "ping_pong_used");
        }
    }
}

struct suite { const char *name; void (*run)(void); };

/* The suite that the command line names. The list ends with a null name. */
static const struct suite *choose(const struct suite *suites, int argc, char **argv) {
    for (const struct suite *suite = suites; argc == 2 && suite->name; suite++)
        if (!strcmp(argv[1], suite->name)) return suite;
    fprintf(stderr, "usage: %s SUITE, one of:", argv[0]);
    for (; suites->name; suites++) fprintf(stderr, " %s", suites->name);
    fprintf(stderr, "\n");
    exit(2);
}

static void find_ranks(void) {
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    require(size >= 2, "the launch: it needs two ranks or more");
    peer = rank ^ 1;
}

static void make_buffers(void) {
    out = memset(aligned_alloc(4096, MAX_BYTES), 0, MAX_BYTES);
    in = memset(aligned_alloc(4096, MAX_BYTES), 0, MAX_BYTES);
    if (size == 2) lines = share(2 * sizeof *lines);
}
