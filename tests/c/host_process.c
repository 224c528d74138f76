/* The library as a guest in someone else's process. The argument names a case, which checks itself. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "harness.h"

enum { LONG = 3 << 20, NOBODY = 65534 };

static unsigned char out[LONG], in[LONG];

static void send_to(int peer, int tag) { MPI_Send(NULL, 0, MPI_BYTE, peer, tag, WORLD); }
static void receive_from(int peer, int tag) { MPI_Recv(NULL, 0, MPI_BYTE, peer, tag, WORLD, MPI_STATUS_IGNORE); }

/* Round the ring, by every path from the shortest to the longest. */
static void pass_data(void) {
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    for (int len = 3; len <= LONG; len *= 32) {
        fill(out, len, rank);
        MPI_Sendrecv(out, len, MPI_BYTE, next, 0, in, len, MPI_BYTE, previous, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK(holds(in, len, previous));
    }
}

/* The pause makes ranks sleep, and look whether their peers are alive. */
static void data(void) {
    start(MPI_THREAD_SINGLE);
    pass_data();
    if (rank == 0) usleep(500000);
    pass_data();
}

static void killed(void) {
    start(MPI_THREAD_SINGLE);
    pass_data();
    MPI_Barrier(WORLD);
    raise(SIGKILL);
}

#define REFUSE(call) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)

/* As in a strict container: no rights, no look into another process, and on odd ranks no membarrier. */
static void confined(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), REFUSE(process_vm_readv), REFUSE(process_vm_writev),
        REFUSE(ptrace), REFUSE(pidfd_getfd), REFUSE(membarrier), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    if (atoi(getenv("MPI_LITE_RANK")) % 2 == 0) rules[LEN(rules) - 2] = rules[LEN(rules) - 1];
    CHECK(getuid() != 0 || (setgid(NOBODY) == 0 && setuid(NOBODY) == 0));
    CHECK(prctl(PR_SET_DUMPABLE, 0) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){LEN(rules), rules}) == 0);
    data();
}

static double seconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

/* Rank 0 is away for two seconds, in which no rank uses more than 2% of a core. Load can only add to that,
 * since a rank stays awake for a peer that waits for a core. So the cheapest of several rounds counts. */
static void wait_cheaply(void) {
    double used = INFINITY;
    for (int round = 0; used > 0.04; round++) {
        CHECK(round < 10);
        MPI_Barrier(WORLD);
        double before = seconds(CLOCK_PROCESS_CPUTIME_ID);
        if (rank == 0) sleep(2);
        MPI_Barrier(WORLD);
        used = seconds(CLOCK_PROCESS_CPUTIME_ID) - before;
        MPI_Allreduce(MPI_IN_PLACE, &used, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    }
}

static void waiting(void) {
    start(MPI_THREAD_SINGLE);
    MPI_Barrier(WORLD);
    wait_cheaply();
}

static _Atomic long yields;
static int keeps_core;

/* Takes the place of the C library's. */
int sched_yield(void) {
    yields++;
    return keeps_core ? 0 : syscall(SYS_sched_yield);
}

/* The yields are only counted. On a busy host real ones take long, and the library then rightly makes fewer. */
static void polling(void) {
    MPI_Request request;
    keeps_core = 1;
    start(MPI_THREAD_SINGLE);
    MPI_Irecv(NULL, 0, MPI_BYTE, rank, 0, WORLD, &request);
    long before = yields;
    for (int done, test = 0; test < 100000; test++) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    CHECK(yields - before >= 50);
    send_to(rank, 0);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static long peak_kib(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

/* Every other rank offers rank 0 128 MiB in short messages, and rank 0 wants the last one first. */
static void flood(void) {
    enum { MESSAGES = 2048, BYTES = 64 << 10 };
    static MPI_Request requests[MESSAGES];
    start(MPI_THREAD_SINGLE);
    long before = peak_kib();
    fill(out, BYTES + MESSAGES, 0);
    if (rank != 0) {
        for (int tag = 0; tag < MESSAGES; tag++) MPI_Isend(out + tag, BYTES, MPI_BYTE, 0, tag, WORLD, &requests[tag]);
        MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);
    }
    for (int peer = 1; rank == 0 && peer < size; peer++) {
        MPI_Recv(in, BYTES, MPI_BYTE, peer, MESSAGES - 1, WORLD, MPI_STATUS_IGNORE);
        CHECK(memcmp(in, out + MESSAGES - 1, BYTES) == 0);
    }
    /* The senders take turns, because one that is left waiting gets more credit as time passes. */
    for (int message = 0; rank == 0 && message < (size - 1) * (MESSAGES - 1); message++) {
        MPI_Status status;
        MPI_Recv(in, BYTES, MPI_BYTE, 1 + message % (size - 1), MPI_ANY_TAG, WORLD, &status);
        CHECK(memcmp(in, out + status.MPI_TAG, BYTES) == 0);
    }
    CHECK(peak_kib() - before < 48 << 10);
}

/* All ranks but 0 finalize straight after their sends, before rank 0 has looked at any. */
static void last_words(void) {
    enum { SHORT = 200, BUFFERED = 200000, FREED = 300000 };
    MPI_Request request;
    start(MPI_THREAD_SINGLE);
    if (rank != 0) {
        fill(out, FREED, rank);
        for (int len = 0; len < SHORT; len++) MPI_Send(out, len, MPI_BYTE, 0, 0, WORLD);
        MPI_Buffer_attach(in, LONG);
        MPI_Bsend(out, BUFFERED, MPI_BYTE, 0, 0, WORLD);
        MPI_Isend(out, FREED, MPI_BYTE, 0, 0, WORLD, &request);
        MPI_Request_free(&request);
        return;
    }
    usleep(getpid() % 4 * 10000);
    for (int peer = 1; peer < size; peer++) {
        for (int message = 0; message < SHORT + 2; message++) {
            int len = message < SHORT ? message : message == SHORT ? BUFFERED : FREED;
            MPI_Status status;
            MPI_Recv(in, LONG, MPI_BYTE, peer, 0, WORLD, &status);
            CHECK(bytes_in(&status) == len && holds(in, len, peer));
        }
    }
}

/* Prints a digest of sums whose every bit depends on the order. Ranks come late at random. */
static void sums(void) {
    enum { MOST = 40000 };
    static double mine[MOST], all[MOST], theirs[MOST];
    uint64_t digest = 0, word;
    start(MPI_THREAD_SINGLE);
    srand(getpid());
    for (int at = 0; at < MOST; at++) mine[at] = ldexp(sin(at * size + rank), pattern(at, rank) % 40);
    for (int count = 4; count <= MOST; count *= 10) {
        usleep(rand() % 5000);
        MPI_Allreduce(mine, all, count, MPI_DOUBLE, MPI_SUM, WORLD);
        memcpy(theirs, all, count * sizeof *all);
        MPI_Bcast(theirs, count, MPI_DOUBLE, 0, WORLD);
        CHECK(memcmp(theirs, all, count * sizeof *all) == 0);
        usleep(rand() % 5000);
        MPI_Reduce(mine, theirs, count, MPI_DOUBLE, MPI_SUM, 0, WORLD);
        for (int at = 0; at < 2 * count; at++) {
            memcpy(&word, at < count ? &all[at] : &theirs[at - count], sizeof word);
            digest = digest * 31 + word;
        }
    }
    if (rank == 0) printf("%llx\n", (unsigned long long)digest);
}

static void *wait_for_tag(void *tag) { return receive_from(rank, (int)(intptr_t)tag), NULL; }

/* Blocked threads neither hold up the one that works nor use the processor. */
static void threads(void) {
    pthread_t blocked[6];
    start(MPI_THREAD_MULTIPLE);
    for (intptr_t at = 0; at < LEN(blocked); at++) pthread_create(&blocked[at], NULL, wait_for_tag, (void *)(at + 1));
    pass_data();
    for (int round = 0; round < 200; round++) meet(rank ^ 1);
    wait_cheaply();
    for (int at = LEN(blocked) - 1; at >= 0; at--) send_to(rank, at + 1), pthread_join(blocked[at], NULL);
}

static volatile sig_atomic_t alarms;
static void count_alarm(int signal) { alarms += signal == SIGALRM; }

struct signals {
    void (*handlers[NSIG])(int);
    int flags[NSIG], blocked[NSIG];
    void *stack;
};

static void note_signals(struct signals *state) {
    struct sigaction action;
    sigset_t mask;
    stack_t stack;
    memset(state, 0, sizeof *state);
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    for (int signal = 1; signal < NSIG; signal++) {
        if (sigaction(signal, NULL, &action) != 0) continue;
        /* The library takes the fatal signals whose action is the default. */
        if (signal == SIGBUS || signal == SIGFPE || signal == SIGILL || signal == SIGABRT) continue;
        state->handlers[signal] = action.sa_handler, state->flags[signal] = action.sa_flags;
        state->blocked[signal] = sigismember(&mask, signal);
    }
    sigaltstack(NULL, &stack);
    state->stack = stack.ss_sp;
}

static int inheritable_descriptors(void) {
    int count = 0;
    for (int descriptor = 0; descriptor < 1024; descriptor++) count += fcntl(descriptor, F_GETFD) == 0;
    return count;
}

/* The program has handlers of its own, is interrupted all the time, and has children. */
static void signals(void) {
    struct signals before, after;
    struct itimerval often = {{0, 500}, {0, 500}};
    sigset_t own;
    int status, descriptors = inheritable_descriptors();
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = count_alarm}, NULL);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = _exit}, NULL);
    static char own_stack[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = own_stack, .ss_size = sizeof own_stack}, NULL);
    note_signals(&before);
    setitimer(ITIMER_REAL, &often, NULL);
    start(MPI_THREAD_SINGLE);
    pass_data();
    note_signals(&after);
    CHECK(memcmp(&before, &after, sizeof before) == 0 && inheritable_descriptors() <= descriptors);

    /* If a thread of the library took this signal, the process would die. */
    sigemptyset(&own), sigaddset(&own, SIGUSR2);
    pthread_sigmask(SIG_BLOCK, &own, NULL);
    kill(getpid(), SIGUSR2);
    pass_data();
    CHECK(sigwait(&own, &status) == 0);
    pthread_sigmask(SIG_UNBLOCK, &own, NULL);

    pid_t child = fork();
    if (child == 0) exit(7);
    CHECK(TEMP_FAILURE_RETRY(wait(&status)) == child && WEXITSTATUS(status) == 7);
    CHECK(WEXITSTATUS(system("exit 3")) == 3 && wait(NULL) == -1 && errno == ECHILD);
    /* The C library leaves a flag of its own on the signals that system() ignores for a while. */
    note_signals(&before);
    pass_data();
    MPI_Finalize();
    note_signals(&after);
    CHECK(memcmp(&before, &after, sizeof before) == 0 && alarms > 0);
    if (rank == 0) puts("ok");
    exit(0);
}

static const Case cases[] = {
    CASE(data),  CASE(killed),     CASE(confined), CASE(waiting), CASE(polling),
    CASE(flood), CASE(last_words), CASE(sums),     CASE(threads), CASE(signals),
};

int main(int count, char **arguments) {
    CHECK(count == 2);
    run_case(arguments[1], cases, LEN(cases));
    return finish();
}
