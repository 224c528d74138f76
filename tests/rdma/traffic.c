/* Short and long messages between all ranks, after the mishap that the argument names. "brief" sends one. */
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../c/harness.h"

enum { LONG = 1300001, ABSENCE_SECONDS = 4 };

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

static void on_signal(int number) { (void)number; }

int main(int argc, char **argv) {
    const char *mishap = argc > 1 ? argv[1] : "";
    const int signals[] = {SIGINT, SIGTERM, SIGABRT, SIGILL, SIGBUS, SIGSEGV};
    struct sigaction own = {.sa_handler = on_signal, .sa_flags = SA_RESETHAND}, found;
    for (int at = 0; at < LEN(signals); at++) sigaction(signals[at], &own, NULL);
    start(MPI_THREAD_SINGLE);

    if (!strcmp(mishap, "late") && rank == 1) sleep(ABSENCE_SECONDS);
    ring(8, 0);
    if (!strcmp(mishap, "brief")) return finish();
    if (!strcmp(mishap, "killed") && rank == 1) raise(SIGKILL);
    if (!strcmp(mishap, "stopped") && rank == 1) {
        char wake[64];
        snprintf(wake, sizeof wake, "(sleep %d; kill -CONT %d) &", ABSENCE_SECONDS, getpid());
        CHECK(system(wake) == 0);
        raise(SIGSTOP);
    }
    ring(60000, 1);
    MPI_Barrier(WORLD);
    long pinned = pinned_kib();
    for (int round = 2; round < 4; round++) ring(LONG, round);
    /* A connection made meanwhile may pin its queue, but no piece of a message stays. */
    CHECK(pinned_kib() - pinned < 128);

    for (int at = 0; at < LEN(signals); at++) {
        sigaction(signals[at], NULL, &found);
        CHECK(found.sa_handler == on_signal);
    }
    return finish();
}
