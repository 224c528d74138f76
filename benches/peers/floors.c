/* The work of yardstick.c's rows with no library: no tags, no matching, no checks and no way to sleep.
 *
 * Usage: floors GROUP, where GROUP is one of the names in main(). MPI only sets a case up and gathers its times.
 * A row that is close to its figure here is bound by the hardware or the kernel.
 */
#include "measure.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>

#ifdef __x86_64__
#define PREFETCH_FOR_WRITE(line) __asm__ volatile("prefetchw (%0)" : : "r"(line))
#define WIDEST_VECTORS __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define PREFETCH_FOR_WRITE(line) __builtin_prefetch(line, 1)
#define WIDEST_VECTORS
#endif

/* A queue from one rank to another. A message goes in fragments, so that both cores copy at once. */
enum { SLOTS = 1024, SLOT_STRIDE = 167, FRAGMENT = 32 * KIB, QUEUE_BYTES = 3 * MIB / 2 };
struct queue {
    struct slot { _Alignas(64) atomic_long number; uint64_t word; } slots[SLOTS];
    _Alignas(128) atomic_long bytes_taken;
    _Alignas(4096) char bytes[QUEUE_BYTES];
};
static struct end { struct queue *queue; long frames, bytes, bytes_taken; } to, from;

static void open_queues(int receiver) {
    struct queue *queues = share(size * sizeof *queues);
    to.queue = &queues[receiver], from.queue = &queues[rank];
}

static struct slot *slot_of(struct end *end, long frame) { return &end->queue->slots[frame * SLOT_STRIDE % SLOTS]; }
static struct slot *next_slot(struct end *end) { return slot_of(end, ++end->frames); }

static void await(atomic_long *count, long least) {
    while (atomic_load_explicit(count, memory_order_acquire) < least)
        if (size > 2) sched_yield();
}

/* Where the next `len` bytes go. They never wrap. */
static char *next_bytes(struct end *end, int len) {
    if (end->bytes % QUEUE_BYTES + len > QUEUE_BYTES) end->bytes += QUEUE_BYTES - end->bytes % QUEUE_BYTES;
    return &end->queue->bytes[((end->bytes += len) - len) % QUEUE_BYTES];
}

static void put_fragment(const void *data, int len) {
    struct slot *slot = next_slot(&to);
    if (len <= 8) {
        slot->word = *(const uint64_t *)data;
    } else {
        char *space = next_bytes(&to, len);
        while (to.bytes - to.bytes_taken > QUEUE_BYTES) to.bytes_taken = atomic_load(&to.queue->bytes_taken);
        memcpy(space, data, len);
    }
    atomic_store_explicit(&slot->number, to.frames, memory_order_release);
}

static void take_fragment(void *into, int len) {
    struct slot *slot = next_slot(&from);
    await(&slot->number, from.frames);
    if (len <= 8) {
        /* The reply's slot travels meanwhile. */
        PREFETCH_FOR_WRITE(slot_of(&to, to.frames + 1));
        *(uint64_t *)into = slot->word;
    } else {
        memcpy(into, next_bytes(&from, len), len);
        atomic_store_explicit(&from.queue->bytes_taken, from.bytes, memory_order_release);
    }
}

static int fragment_of(int bytes) { return bytes <= 8 * KIB ? bytes : bytes <= 64 * KIB ? 8 * KIB : FRAGMENT; }

static void queue_send(int bytes) {
    for (int at = 0, len = fragment_of(bytes); at < bytes; at += len) put_fragment((char *)out + at, len);
}

static void queue_receive(int bytes) {
    for (int at = 0, len = fragment_of(bytes); at < bytes; at += len) take_fragment((char *)in + at, len);
}

/* One TCP connection on loopback. */
static int wire;

static void open_wire(void) {
    struct sockaddr_in at = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof at;
    int on = 1;
    wire = socket(AF_INET, SOCK_STREAM, 0);
    if (rank == 0)
        require(!bind(wire, (void *)&at, length) && !listen(wire, 1) && !getsockname(wire, (void *)&at, &length), "listen");
    MPI_Bcast(&at, sizeof at, MPI_BYTE, 0, WORLD);
    if (rank == 0) wire = accept(wire, NULL, NULL);
    else require(!connect(wire, (void *)&at, sizeof at), "connect");
    setsockopt(wire, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

static void wire_send(int bytes) { require(send(wire, out, bytes, 0) == bytes, "send"); }

static void wire_receive(int bytes) {
    for (long have = 0; have < bytes;) {
        long got = recv(wire, (char *)in + have, bytes - have, MSG_DONTWAIT);
        require(got != 0, "recv");
        if (got > 0) have += got;
    }
}

/* The steps run over the connection if there is one, and otherwise over the queues. */
static void send_bytes(int bytes) { (wire ? wire_send : queue_send)(bytes); }
static void recv_bytes(int bytes) { (wire ? wire_receive : queue_receive)(bytes); }

static void stream(int bytes) {
    mark_ends(bytes);
    for (int i = 0; i < WINDOW; i++) (rank == 0 ? send_bytes : recv_bytes)(bytes);
    require(rank == 0 || ends_match(bytes), "stream");
    (rank == 0 ? recv_bytes : send_bytes)(8);
}

static void exchange(int bytes) {
    mark_ends(bytes);
    send_bytes(bytes);
    recv_bytes(bytes);
    require(ends_match(bytes), "exchange");
}

static void alltoall(int bytes) {
    exchange(bytes);
    memcpy((char *)in + bytes, (char *)out + bytes, bytes);
}

WIDEST_VECTORS static void add(double *restrict sums, const double *terms, const double *others) {
    for (int i = 0; i < FRAGMENT / 8; i++) sums[i] = terms[i] + others[i];
}

/* Each rank adds up half of the terms, and then the two swap their sums. */
static void allreduce(int bytes) {
    enum { PART = 256 * KIB };
    for (int slab = 0; slab < bytes; slab += 2 * PART) {
        int mine = slab + rank * PART, theirs = slab + peer * PART;
        double *terms = (double *)((char *)out + mine), *sums = (double *)((char *)in + mine);
        for (int at = 0; at < PART; at += FRAGMENT) put_fragment((char *)out + theirs + at, FRAGMENT);
        for (int at = 0; at < PART / 8; at += FRAGMENT / 8) {
            struct slot *slot = next_slot(&from);
            await(&slot->number, from.frames);
            add(sums + at, terms + at, (double *)next_bytes(&from, FRAGMENT));
        }
        for (int at = 0; at < PART; at += FRAGMENT) put_fragment((char *)sums + at, FRAGMENT);
        for (int at = 0; at < PART; at += FRAGMENT) take_fragment((char *)in + theirs + at, FRAGMENT);
    }
}

/* Every eighth word, packed and unpacked a fragment at a time. */
static void strided(int bytes) {
    enum { WORDS = KIB };
    uint64_t packed[WORDS];
    for (int turn = 0; turn < 2; turn++)
        for (int at = 0; at < bytes / 8; at += WORDS) {
            if (rank != turn) take_fragment(packed, sizeof packed);
            for (int i = 0; rank != turn && i < WORDS; i++) in[(at + i) * 8] = packed[i];
            for (int i = 0; rank == turn && i < WORDS; i++) packed[i] = out[(at + i) * 8];
            if (rank == turn) put_fragment(packed, sizeof packed);
        }
}

static void *window;

static void put_get(int bytes) {
    if (rank == 1) return;
    memcpy(window, out, bytes);
    __asm__ volatile("" : : : "memory");
    memcpy(in, window, bytes);
}

static void barrier(void) {
    uint64_t nothing = 0;
    put_fragment(&nothing, sizeof nothing);
    take_fragment(&nothing, sizeof nothing);
}

/* Each rank has half of the window. */
static void fenced(int bytes) {
    uint64_t *mine = (uint64_t *)((char *)window + rank * MIB / 2);
    mark_ends(bytes);
    memcpy((char *)window + peer * MIB / 2, out, bytes);
    barrier();
    require(mine[0] == stamp && mine[bytes / 8 - 1] == stamp, "fenced");
    barrier();
}

static int file;

static void file_round_trip(int bytes) {
    require(pwrite(file, out, bytes, (off_t)rank * bytes) == bytes, "pwrite");
    require(pread(file, in, bytes, (off_t)rank * bytes) == bytes, "pread");
}

static void latencies(void) {
    memset(out, 0x5a, MAX_BYTES);
    measure("latency_8", ping_pong, 8, 2);
    measure("latency_1k", ping_pong, KIB, 2);
    measure("latency_8k", ping_pong, 8 * KIB, 2);
    measure("latency_64k", ping_pong, 64 * KIB, 2);
    measure("latency_1m", ping_pong, MIB, 2);
    measure("used_64k", ping_pong_used, 64 * KIB, 2);
    measure("used_4m", ping_pong_used, 4 * MIB, 2);
}

static void shm(void) {
    open_queues(peer);
    latencies();
    measure("stream_8", stream, 8, WINDOW);
    measure("stream_1k", stream, KIB, WINDOW);
    measure("stream_64k", stream, 64 * KIB, WINDOW);
    measure("stream_1m", stream, MIB, WINDOW);
    measure("exchange_256k", exchange, 256 * KIB, 1);
}

static void collectives(void) {
    open_queues(peer);
    measure("barrier", exchange, 8, 1);
    measure("allreduce_8", exchange, 8, 1);
    measure("allreduce_1m", allreduce, MIB, 1);
    measure("bcast_8", ping_pong, 8, 2);
    measure("alltoall_16k", alltoall, 16 * KIB, 1);
    measure("strided_64k", strided, 64 * KIB, 2);
}

static void crowded(void) {
    open_queues((rank + 1) % size);
    measure("ring_1k", exchange, KIB, 1);
}

static void one_sided(void) {
    window = share(MIB);
    open_queues(peer);
    measure("put_get_1m", put_get, MIB, 2);
    measure("fence_1k", fenced, KIB, 1);
}

static void tcp(void) {
    open_wire();
    latencies();
}

/* An access is complete once the target has answered. */
static void one_sided_tcp(void) {
    open_wire();
    measure("put_get_8", ping_pong, 8, 1);
}

static void files(void) {
    file = share_file(0);
    measure("whole_4m", file_round_trip, 4 * MIB, 1);
}

int main(int argc, char **argv) {
    static const struct suite suites[] = {
        {"shm", shm}, {"coll", collectives}, {"crowded", crowded}, {"rma", one_sided},
        {"tcp", tcp}, {"rma-tcp", one_sided_tcp}, {"io", files}, {NULL, NULL},
    };
    void (*run)(void) = choose(suites, argc, argv)->run;
    MPI_Init(&argc, &argv);
    find_ranks();
    make_buffers();
    run();
    MPI_Finalize();
    return 0;
}
