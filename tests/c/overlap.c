/* Transfers and collectives that must end while a rank makes no call. The argument names one.
 *
 * A rank that computes watches for a file that another makes, so no case depends on how long anything takes. */
#include <dirent.h>
#include <pthread.h>
#include <unistd.h>

#include "harness.h"

enum { LONG = (4 << 20) / SHRINK, MANY = 5000 / SHRINK };
static unsigned char out[LONG], in[LONG];
static const char *folder;
static MPI_Request request;

static const char *flag_of(int owner) {
    static char path[4096];
    snprintf(path, sizeof path, "%s/%d", folder, owner);
    return path;
}

static void say_done(void) { CHECK(fclose(fopen(flag_of(rank), "w")) == 0); }

static void compute_until_done(int other) {
    for (int naps = 0; access(flag_of(other), F_OK) != 0; naps++) {
        CHECK(naps < 300000);
        usleep(1000);
    }
}

static void compute_then_wait(int other) { compute_until_done(other), MPI_Wait(&request, MPI_STATUS_IGNORE); }

static void sender_computes(void) {
    if (rank == 0) MPI_Isend(out, LONG, MPI_BYTE, 1, 0, WORLD, &request), compute_then_wait(1);
    if (rank != 1) return;
    MPI_Recv(in, LONG, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(holds(in, LONG, 0));
    say_done();
}

static void receiver_computes(void) {
    if (rank == 0) compute_until_done(2), MPI_Ssend(out, LONG, MPI_BYTE, 1, 0, WORLD), say_done();
    if (rank == 2) usleep(100000), say_done();
    if (rank != 1) return;
    MPI_Irecv(in, LONG, MPI_BYTE, 0, 0, WORLD, &request);
    compute_then_wait(0);
    CHECK(holds(in, LONG, 0));
}

/* The RTS is there before its receive is posted. */
static void late_receiver_computes(void) {
    if (rank == 0) MPI_Send(out, LONG, MPI_BYTE, 1, 0, WORLD), say_done();
    if (rank != 1) return;
    usleep(100000);
    MPI_Irecv(in, LONG, MPI_BYTE, 0, 0, WORLD, &request);
    compute_then_wait(0);
    CHECK(holds(in, LONG, 0));
}

/* Reading a buffer in flight is against the rules, but it is the only way to see this. */
static void compute_until_holds(const volatile unsigned char *data, size_t at, unsigned char value) {
    for (int naps = 0; data[at] != value; naps++) {
        CHECK(naps < 300000);
        usleep(1000);
    }
}

static void both_compute(void) {
    out[LONG - 1] = 1;
    if (rank == 0) MPI_Isend(out, LONG, MPI_BYTE, 1, 0, WORLD, &request), compute_then_wait(1);
    if (rank != 1) return;
    MPI_Irecv(in, LONG, MPI_BYTE, 0, 0, WORLD, &request);
    compute_until_holds(in, LONG - 1, 1);
    say_done();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* More than the transport has buffer space for. */
static void burst(void) {
    static MPI_Request requests[MANY];
    if (rank == 0) {
        for (int i = 0; i < MANY; i++) MPI_Isend(out, 2000, MPI_BYTE, 1, i, WORLD, &requests[i]);
        compute_until_done(1);
        MPI_Waitall(MANY, requests, MPI_STATUSES_IGNORE);
    }
    if (rank != 1) return;
    usleep(100000);
    for (int i = 0; i < MANY; i++) MPI_Recv(in, 2000, MPI_BYTE, 0, i, WORLD, MPI_STATUS_IGNORE);
    say_done();
}

static void check_maximum(void) {
    for (size_t at = 0; at < LONG; at += 4099) {
        unsigned char most = 0;
        for (int other = 0; other < size; other++) most = pattern(at, other) > most ? pattern(at, other) : most;
        CHECK(in[at] == most);
    }
}

/* Only the last rank waits. */
static void reduce_by(MPI_Op op) {
    MPI_Iallreduce(out, in, LONG, MPI_UNSIGNED_CHAR, op, WORLD, &request);
    if (rank == size - 1) MPI_Wait(&request, MPI_STATUS_IGNORE), say_done();
    else compute_then_wait(size - 1);
    check_maximum();
}

static void collective(void) { reduce_by(MPI_MAX); }

static pthread_t main_thread;
static int may_run_anywhere;

static void maximum(void *left, void *right, int *count, MPI_Datatype *type) {
    unsigned char *from = left, *into = right;
    CHECK(*type == MPI_UNSIGNED_CHAR && (may_run_anywhere || pthread_equal(pthread_self(), main_thread)));
    for (int i = 0; i < *count; i++) into[i] = from[i] > into[i] ? from[i] : into[i];
}

static void threads_callback(void) {
    MPI_Op op;
    may_run_anywhere = 1;
    MPI_Op_create(maximum, 1, &op);
    reduce_by(op);
}

static void callback_stays_on_its_thread(void) {
    MPI_Op op;
    MPI_Op_create(maximum, 1, &op);
    MPI_Iallreduce(out, in, LONG, MPI_UNSIGNED_CHAR, op, WORLD, &request);
    usleep(300000);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_maximum();
}

/* The threads whose names the library has given. */
static int library_threads(void) {
    DIR *tasks = opendir("/proc/self/task");
    int count = 0;
    for (struct dirent *task; (task = readdir(tasks));) {
        char path[300], name[32] = "";
        snprintf(path, sizeof path, "/proc/self/task/%s/comm", task->d_name);
        FILE *file = fopen(path, "r");
        count += file && fgets(name, sizeof name, file) && strncmp(name, "mpi-lite-", 9) == 0;
        if (file) fclose(file);
    }
    return closedir(tasks), count;
}

static void blocking_calls_need_no_thread(void) {
    MPI_Allreduce(out, in, LONG, MPI_UNSIGNED_CHAR, MPI_MAX, WORLD);
    MPI_Alltoall(out, 1000, MPI_BYTE, in, 1000, MPI_BYTE, WORLD);
    MPI_Sendrecv(out, 1000, MPI_BYTE, rank, 0, in, 1000, MPI_BYTE, rank, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(library_threads() == 0);
}

static const Case cases[] = {
    CASE(sender_computes), CASE(receiver_computes), CASE(late_receiver_computes),       CASE(both_compute),
    CASE(burst),           CASE(collective),        CASE(callback_stays_on_its_thread), CASE(threads_callback),
    CASE(blocking_calls_need_no_thread),
};

int main(int count, char **arguments) {
    CHECK(count == 3);
    folder = arguments[2], main_thread = pthread_self();
    start_without_contact(strncmp(arguments[1], "threads", 7) == 0 ? MPI_THREAD_MULTIPLE : MPI_THREAD_FUNNELED);
    fill(out, LONG, rank);
    run_case(arguments[1], cases, LEN(cases));
    CHECK(library_threads() <= 1);
    return finish();
}
