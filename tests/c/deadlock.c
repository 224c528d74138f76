/* Programs that deadlock, and programs that only look as if they did. The argument names one. */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness.h"

/* Over twice as long as a report takes. */
enum { PAUSE_MICROSECONDS = 2000000, LONG = 1 << 20 };

static char data[LONG];
static int next, previous;
static MPI_Request request;

static void send_to(int peer, int tag) { MPI_Send(data, 4, MPI_BYTE, peer, tag, WORLD); }

static void receive_from(int peer, int tag) {
    int value;
    MPI_Recv(&value, 1, MPI_INT, peer, tag, WORLD, MPI_STATUS_IGNORE);
}

static void wrong_tag(void) {
    if (rank == 0) send_to(1, 41);
    if (rank == 1) receive_from(0, 42);
}

static void wrong_source(void) {
    if (rank == 0) send_to(1, 5);
    if (rank == 1) receive_from(2, 5);
}

static void wrong_communicator(void) {
    MPI_Comm halo;
    MPI_Comm_dup(WORLD, &halo);
    MPI_Comm_set_name(halo, "halo");
    if (rank == 0) MPI_Send(data, 4, MPI_BYTE, 1, 5, halo);
    if (rank == 1) MPI_Probe(0, 5, WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(halo);
}

static void different_collectives(void) {
    if (rank == 2) MPI_Bcast(data, 4, MPI_BYTE, 0, WORLD);
    else MPI_Barrier(WORLD);
}

static void different_roots(void) { MPI_Bcast(data, 4, MPI_BYTE, rank == 0 ? 1 : 0, WORLD); }

/* The others wait until the broadcast is over. If it saw their MPI_Finalize, it would fail with an error instead. */
static void extra_collective(void) {
    if (rank > 0) receive_from(0, 1);
    if (rank == 0) MPI_Bcast(data, 4, MPI_BYTE, 0, WORLD);
    for (int other = 1; rank == 0 && other < size; other++) send_to(other, 1);
}

static void skipped_collective(void) {
    if (rank == 3) return;
    MPI_Ibarrier(WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void one_sided_edge(void) {
    MPI_Comm graph;
    int none[1] = {0};
    MPI_Dist_graph_create_adjacent(WORLD, rank == 2, (int[]){4}, none, 0, none, none, MPI_INFO_NULL, 0, &graph);
    MPI_Neighbor_alltoall(data, 1, MPI_BYTE, data + 1, 1, MPI_BYTE, graph);
}

static void never_started(void) {
    MPI_Bcast_init(data, 4, MPI_BYTE, 0, WORLD, MPI_INFO_NULL, &request);
    if (rank > 0) MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void lone_disconnect(void) {
    if (rank == 1) MPI_Comm_disconnect(&meetings);
}

static void long_sends(void) { MPI_Send(data, LONG, MPI_BYTE, next, 0, WORLD); }

static void receives(void) { receive_from(previous, 3); }

static void any_of_two(void) {
    MPI_Request both[2];
    int index;
    if (rank != 0) return;
    MPI_Irecv(data, 4, MPI_BYTE, MPI_ANY_SOURCE, 1, WORLD, &both[0]);
    MPI_Issend(data + 4, 4, MPI_BYTE, 2, 2, WORLD, &both[1]);
    MPI_Waitany(2, both, &index, MPI_STATUS_IGNORE);
}

static void buffered_send(void) {
    void *buffer;
    int len;
    if (rank != 0) return;
    MPI_Buffer_attach(malloc(2 * LONG), 2 * LONG);
    MPI_Bsend(data, LONG, MPI_BYTE, 1, 9, WORLD);
    MPI_Buffer_detach(&buffer, &len);
}

static void ignore(int signal) { (void)signal; }

static void interrupted(void) {
    struct itimerval often = {{0, 5000}, {0, 5000}};
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL);
    setitimer(ITIMER_REAL, &often, NULL);
    receives();
}

static void beside(void *(*helper)(void *), void (*own_work)(void)) {
    pthread_t thread;
    pthread_create(&thread, NULL, helper, NULL);
    own_work();
    pthread_join(thread, NULL);
}

static void *receive_too(void *unused) { return receive_from(next, 4), unused; }
static void threads_all_blocked(void) { beside(receive_too, receives); }

static void *idle(void *unused) { return pause(), unused; }
static void idle_helper(void) { beside(idle, receives); }

static sem_t work;

/* As the workers of OpenMP and BLAS do. */
static void *await_work(void *semaphore) {
    while (sem_wait(semaphore ? semaphore : &work) != 0) {}
    return NULL;
}

static void threads_idle(void) { beside(await_work, receives); }

static void nothing(void) {}
static void threads_joined(void) { beside(receive_too, nothing); }

/* No proof is possible beside a thread that keeps waking. */
static void *keep_napping(void *unused) {
    while (usleep(100000) == 0) {}
    return unused;
}

static void restless_helper(void) {
    if (rank == 2) beside(keep_napping, receives);
    for (int found = 0; rank == 3 && !found; usleep(1000)) MPI_Iprobe(0, 77, WORLD, &found, MPI_STATUS_IGNORE);
    receives();
}

/* The rest finish. In each, the last rank is late and all others wait for it. */

static void relay(void) {
    if (rank == size - 1) send_to(next, 3);
    receives();
    if (rank != size - 1) send_to(next, 3);
}

static void slow_rank(void) {
    if (rank == size - 1) usleep(PAUSE_MICROSECONDS);
    relay();
}

static void polling_loop(void) {
    int found;
    for (double end = MPI_Wtime() + PAUSE_MICROSECONDS * 1e-6; rank == size - 1 && MPI_Wtime() < end;)
        MPI_Iprobe(0, 77, WORLD, &found, MPI_STATUS_IGNORE);
    relay();
}

/* The last rank is stopped within a receive, after it has answered waves, and then its message is sent. */
static void stopped_process(void) {
    int pid = getpid();
    MPI_Bcast(&pid, 1, MPI_INT, size - 1, WORLD);
    if (rank == 1) {
        usleep(PAUSE_MICROSECONDS / 2);
        kill(pid, SIGSTOP);
        if (fork() == 0) usleep(PAUSE_MICROSECONDS), kill(pid, SIGCONT), _exit(0);
        send_to(size - 1, 8);
    }
    if (rank == size - 1) receive_from(1, 8);
    relay();
    if (rank == 1) wait(NULL);
}

static void *send_late(void *unused) { return usleep(PAUSE_MICROSECONDS), send_to(next, 3), unused; }

static void threads_one_late(void) {
    if (rank == size - 1) beside(send_late, receives);
    else relay();
}

static void one_late_thread(void) { threads_one_late(); }

/* In these the late thread waits for a futex, but something other than a thread will wake it. */

static sem_t *awaited = &work;
static void *send_when_woken(void *unused) { return await_work(awaited), send_to(next, 3), unused; }
static void post(int signal) { (void)signal, sem_post(&work); }

static void woken_by_a_timer(void) {
    if (rank != size - 1) return relay();
    signal(SIGALRM, post);
    alarm(PAUSE_MICROSECONDS / 1000000);
    beside(send_when_woken, receives);
}

static void woken_by_a_process(void) {
    if (rank != size - 1) return relay();
    awaited = mmap(NULL, sizeof *awaited, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    sem_init(awaited, 1, 0);
    if (fork() == 0) usleep(PAUSE_MICROSECONDS), sem_post(awaited), _exit(0);
    beside(send_when_woken, receives);
}

static void *send_after_timeout(void *unused) {
    sem_timedwait(&work, &(struct timespec){time(NULL) + 1 + PAUSE_MICROSECONDS / 1000000, 0});
    return send_to(next, 3), unused;
}

static void woken_by_a_timeout(void) {
    if (rank == size - 1) beside(send_after_timeout, receives);
    else relay();
}

static void *complete_late(void *unused) { return usleep(PAUSE_MICROSECONDS), MPI_Grequest_complete(request), unused; }
static int query(void *state, MPI_Status *status) { return (void)state, (void)status, MPI_SUCCESS; }
static int release(void *state) { return (void)state, MPI_SUCCESS; }
static int cancel(void *state, int complete) { return (void)state, (void)complete, MPI_SUCCESS; }

static void wait_for_copy(void) {
    MPI_Request copy = request;
    MPI_Wait(&copy, MPI_STATUS_IGNORE);
}

static void generalized_request(void) {
    if (rank == size - 1) {
        MPI_Grequest_start(query, release, cancel, NULL, &request);
        beside(complete_late, wait_for_copy);
    }
    relay();
}

/* Rank 0 blocks, rank 1 polls, rank 2 computes and rank 3 has finished, until the job is ended. */
static void never_ending(void) {
    MPI_Barrier(WORLD);
    puts("running");
    if (rank == 0) receive_from(2, 6);
    if (rank == 1) MPI_Irecv(data, 4, MPI_BYTE, 2, 7, WORLD, &request);
    for (int done = 0; rank == 1 && !done;) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    if (rank == 2) pause();
}

static MPI_Win table(void) {
    MPI_Win window;
    void *base;
    MPI_Win_allocate(8, 1, MPI_INFO_NULL, WORLD, &base, &window);
    MPI_Win_set_name(window, "table");
    return window;
}

/* Ranks 1 and 2 each hold the lock that the other wants next. */
static void crossed_locks(void) {
    MPI_Win window = table();
    if (rank == 1 || rank == 2) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank + 3, 0, window);
    MPI_Barrier(WORLD);
    if (rank == 1 || rank == 2) MPI_Win_lock(MPI_LOCK_SHARED, 6 - rank, 0, window);
}

static void forgotten_unlock(void) {
    MPI_Win window = table();
    if (rank == 2) MPI_Win_lock_all(0, window);
    MPI_Barrier(WORLD);
    if (rank == 1) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
}

static void missing_post(void) {
    MPI_Win window = table();
    MPI_Group all, target;
    MPI_Win_get_group(window, &all);
    MPI_Group_incl(all, 1, &next, &target);
    if (rank == 0) MPI_Win_start(target, 0, window);
    MPI_Win_fence(0, window);
}

/* All other ranks are blocked while rank 1 computes with the lock. */
static void slow_lock_holder(void) {
    MPI_Win window = table();
    if (rank == 1) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
    MPI_Barrier(WORLD);
    if (rank == 1) usleep(PAUSE_MICROSECONDS);
    if (rank != 1) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
    MPI_Win_unlock(0, window);
    MPI_Win_free(&window);
}

static const Case cases[] = {
    CASE(wrong_tag),       CASE(wrong_source),        CASE(wrong_communicator), CASE(different_collectives),
    CASE(different_roots), CASE(extra_collective),    CASE(skipped_collective), CASE(long_sends),
    CASE(threads_idle),    CASE(receives),            CASE(any_of_two),         CASE(buffered_send),
    CASE(interrupted),     CASE(threads_all_blocked), CASE(idle_helper),        CASE(slow_rank),
    CASE(polling_loop),    CASE(stopped_process),     CASE(threads_one_late),   CASE(generalized_request),
    CASE(never_ending),    CASE(threads_joined),      CASE(restless_helper),    CASE(one_late_thread),
    CASE(woken_by_a_timer), CASE(woken_by_a_process), CASE(woken_by_a_timeout),
    CASE(one_sided_edge),  CASE(never_started),       CASE(lone_disconnect),
    CASE(crossed_locks),   CASE(forgotten_unlock),    CASE(missing_post),       CASE(slow_lock_holder),
};

int main(int count, char **arguments) {
    pthread_t worker;
    CHECK(count == 2);
    sem_init(&work, 0, 0);
    /* As after `import numpy`. */
    if (strcmp(arguments[1], "threads_all_blocked") == 0) pthread_create(&worker, NULL, await_work, NULL);
    start(strncmp(arguments[1], "threads", 7) == 0 ? MPI_THREAD_MULTIPLE : MPI_THREAD_FUNNELED);
    next = (rank + 1) % size, previous = (rank + size - 1) % size;
    run_case(arguments[1], cases, LEN(cases));
    return finish();
}
