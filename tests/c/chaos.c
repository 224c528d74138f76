/* A short job with messages of every protocol, in which one rank may set off a signal.
 *   chaos [RANK PHASE MICROSECONDS SIGNAL self|launcher LOG]
 * That long after RANK enters PHASE, it writes the phase that it has reached to LOG, and sends the signal.
 * It never exits by itself, so the job cannot succeed. */
#include "harness.h"
#include <fcntl.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

enum { LONGEST = 400 << 10 };

static char **order;
static const char *volatile phase;
static pid_t agent, target;
static int weapon;

static void strike(int alarm) {
    (void)alarm;
    if (write(open(order[6], O_WRONLY | O_CREAT, 0600), phase, strlen(phase)) < 0) _exit(1);
    if (getppid() == agent) kill(target, weapon);
}

static pid_t parent_of(pid_t child) {
    char path[32];
    int parent = 0;
    snprintf(path, sizeof path, "/proc/%d/stat", child);
    FILE *file = fopen(path, "r");
    CHECK(file && fscanf(file, "%*d (%*[^)]) %*c %d", &parent) == 1 && parent > 1);
    fclose(file);
    return parent;
}

static void enter(const char *next) {
    phase = next;
    if (!order || strcmp(order[2], next)) return;
    agent = getppid();
    target = strcmp(order[5], "self") ? parent_of(agent) : getpid();
    weapon = atoi(order[4]);
    int delay = atoi(order[3]) + 1;
    signal(SIGALRM, strike);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {delay / 1000000, delay % 1000000}}, NULL);
}

static void work(void) {
    static unsigned char out[LONGEST], in[LONGEST];
    int next = (rank + 1) % size, previous = (rank + size - 1) % size, sum;
    fill(out, LONGEST, rank);
    for (int len = LONGEST; len > 0; len /= 8) {
        MPI_Sendrecv(out, len, MPI_BYTE, next, 0, in, len, MPI_BYTE, previous, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, WORLD);
        CHECK(holds(in, len, previous) && sum == size * (size - 1) / 2);
    }
}

int main(int argc, char **argv) {
    if (argc == 7 && !strcmp(argv[1], getenv("MPI_LITE_RANK"))) order = argv;
    enter("start-up");
    start(MPI_THREAD_SINGLE);
    enter("work");
    work();
    enter("finalize");
    finish();
    enter("exit");
    while (order) pause();
    return 0;
}
