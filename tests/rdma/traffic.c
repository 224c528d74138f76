/* Short and long messages between all ranks, after the mishap that the argument names. "brief" sends one. */
#include <execinfo.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../c/harness.h"

enum { LONG = 1300001, ABSENCE_SECONDS = 5, FLOOD = 300 };

static void ring(int len, int seed) {
    int next = (rank + 1) % size, last = (rank + size - 1) % size;
    /* Fresh pages at the last round's addresses: a registration that was kept would move the old ones. */
    static unsigned char *out, *in;
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | (out ? MAP_FIXED : 0);
    out = mmap(out, LONG, PROT_READ | PROT_WRITE, flags, -1, 0);
    in = mmap(in, LONG, PROT_READ | PROT_WRITE, flags, -1, 0);
    fill(out, len, seed + rank);
    CHECK(mprotect(out, LONG, PROT_READ) == 0);
    MPI_Sendrecv(out, len, MPI_BYTE, next, 1, in, len, MPI_BYTE, last, 1, WORLD, MPI_STATUS_IGNORE);
    CHECK(holds(in, len, seed + last));
}

static long pinned_kib(void) {
    char line[256];
    long kib = -1;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status)) sscanf(line, "VmPin: %ld", &kib);
    fclose(status);
    return kib;
}

/* Memory from MPI_Alloc_mem is registered until it is freed, and a child still gets a copy of it. */
static void use_allocated_memory(long pinned, int rounds) {
    int next = (rank + 1) % size, last = (rank + size - 1) % size, status;
    unsigned char *out, *in;
    MPI_Alloc_mem(LONG, MPI_INFO_NULL, &out), MPI_Alloc_mem(LONG, MPI_INFO_NULL, &in);
    for (int round = 0; round < rounds; round++) {
        fill(out, LONG, round + rank);
        MPI_Sendrecv(out, LONG, MPI_BYTE, next, 1, in, LONG, MPI_BYTE, last, 1, WORLD, MPI_STATUS_IGNORE);
        CHECK(holds(in, LONG, round + last) && pinned_kib() - pinned >= 2 * LONG / 1024);
        if (round > 0) continue;
        pid_t child = fork();
        if (child == 0) _exit(!holds(in, LONG, last));
        CHECK(waitpid(child, &status, 0) == child && status == 0);
    }
    MPI_Free_mem(out), MPI_Free_mem(in);
}

/* The same holds for a window. Its key is known by the second round. */
static void use_window(long pinned) {
    static unsigned char memory[LONG], data[LONG];
    int next = (rank + 1) % size, last = (rank + size - 1) % size;
    MPI_Win win;
    MPI_Win_create(memory, LONG, 1, MPI_INFO_NULL, WORLD, &win);
    for (int len = 1; len <= LONG; len += LONG - 1) {
        fill(data, len, len + rank);
        MPI_Win_fence(0, win);
        MPI_Put(data, len, MPI_BYTE, next, 0, len, MPI_BYTE, win);
        MPI_Win_fence(0, win);
        memset(data, 0, len);
        MPI_Get(data, len, MPI_BYTE, next, 0, len, MPI_BYTE, win);
        MPI_Win_fence(0, win);
        CHECK(holds(memory, len, len + last) && holds(data, len, len + rank));
    }
    CHECK(pinned_kib() - pinned >= LONG / 1024);
    MPI_Win_free(&win);
}

/* Every rank has reached rank 0 before any two others meet. */
static void meet_rank_0_first(void) {
    meetings = WORLD;
    for (int round = 0; round < 2; round++)
        for (int peer = 0; peer < size; peer++)
            if ((peer == 0) != (rank == 0)) meet(peer);
}

/* As a debugger or a checkpoint would stop this rank. */
static void stop_for(int seconds) {
    char wake[160];
    snprintf(wake, sizeof wake, "(p=%d; until grep -q stopped /proc/$p/status; do sleep 0.1; done; sleep %d; kill -CONT $p) &",
             getpid(), seconds);
    CHECK(system(wake) == 0);
    raise(SIGSTOP);
}

/* Rank 1 is stopped after it has greeted rank 0, and before it has read the answer. */
static void stop_in_handshake(void) {
    MPI_Request request;
    if (rank == 0) stop_for(1);
    else usleep(300000);
    MPI_Isend(NULL, 0, MPI_BYTE, 1 - rank, 2, WORLD, &request);
    if (rank == 1) usleep(300000), stop_for(ABSENCE_SECONDS);
    MPI_Recv(NULL, 0, MPI_BYTE, 1 - rank, 2, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* More messages than the queues on the way to rank 1 hold, while it is stopped. */
static void stop_under_flood(void) {
    static char data[4096];
    if (rank == 1) stop_for(ABSENCE_SECONDS);
    for (int at = 0; at < FLOOD; at++)
        if (rank == 0) MPI_Send(data, sizeof data, MPI_BYTE, 1, 2, WORLD);
        else MPI_Recv(data, sizeof data, MPI_BYTE, 0, 2, WORLD, MPI_STATUS_IGNORE);
}

/* The library leaves the program's own handlers alone, so this is the only stack that a crash shows. */
static void on_signal(int number) {
    void *frames[32];
    if (number == SIGSEGV) backtrace_symbols_fd(frames, backtrace(frames, LEN(frames)), STDERR_FILENO);
}

int main(int argc, char **argv) {
    const char *mishap = argc > 1 ? argv[1] : "";
    const char *had_hmem = getenv("FI_HMEM");
    const int signals[] = {SIGINT, SIGTERM, SIGABRT, SIGILL, SIGBUS, SIGSEGV};
    struct sigaction own = {.sa_handler = on_signal, .sa_flags = SA_RESETHAND}, found;
    for (int at = 0; at < LEN(signals); at++) sigaction(signals[at], &own, NULL);
    int is_about_contact = !strncmp(mishap, "stopped-", 8) || !strcmp(mishap, "rank-0-first");
    (is_about_contact ? start_without_contact : start)(MPI_THREAD_SINGLE);
    /* What libfabric is told would also bind a child, such as one that needs GPU memory. */
    CHECK(!getenv("FI_HMEM") == !had_hmem && !getenv("FI_PSM2_UUID"));

    if (!strcmp(mishap, "late") && rank == 1) sleep(ABSENCE_SECONDS);
    if (!strcmp(mishap, "stopped-at-first-contact")) rank == 1 ? stop_for(ABSENCE_SECONDS) : (void)usleep(300000);
    if (!strcmp(mishap, "stopped-in-handshake")) stop_in_handshake();
    if (!strcmp(mishap, "rank-0-first")) meet_rank_0_first();
    ring(8, 0);
    if (!strcmp(mishap, "brief") || is_about_contact) return finish();
    if (!strcmp(mishap, "killed") && rank == 1) raise(SIGKILL);
    if (!strcmp(mishap, "stopped")) stop_under_flood();
    if (!strcmp(mishap, "command") && rank == 1) CHECK(system(argv[2]) == 0);
    ring(60000, 1);
    MPI_Barrier(WORLD);
    long pinned = pinned_kib();
    for (int round = 2; round < 4; round++) ring(LONG, round);
    if (!strcmp(mishap, "registered")) use_allocated_memory(pinned, 4), use_window(pinned);
    /* A second adapter joins in only once its handshake is over, which can take several rounds. */
    if (!strcmp(mishap, "striped")) use_allocated_memory(pinned, 30), use_window(pinned);
    /* A connection made meanwhile may pin its queue, but no fragment of a message stays. */
    CHECK(pinned_kib() - pinned < 128);

    for (int at = 0; at < LEN(signals); at++) {
        sigaction(signals[at], NULL, &found);
        CHECK(found.sa_handler == on_signal);
    }
    return finish();
}
