/* A job that succeeds, fails or hangs on request. The last rank is the one that misbehaves.
 *   hello | abort CODE | exit CODE | crash | stall | after CODE | child COMMAND | lines */
#define _GNU_SOURCE
#include "harness.h"
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

static void hello(void) {
    char host[MPI_MAX_PROCESSOR_NAME];
    int len, sum, found, *program;
    MPI_Get_processor_name(host, &len);
    MPI_Comm_get_attr(WORLD, MPI_APPNUM, &program, &found);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK(sum == size * (size - 1) / 2);
    printf("%d of %d on %s, program %d\n", rank, size, host, found ? *program : -1);
}

/* All lines go into the pipe with one write, because a rank that pauses within a line has it shown unfinished. */
static void write_lines(void) {
    static char lines[1000][1000];
    memset(lines, '0' + rank, sizeof lines);
    for (int at = 0; at < LEN(lines); at++) lines[at][sizeof *lines - 1] = '\n';
    CHECK(fcntl(STDOUT_FILENO, F_SETPIPE_SZ, sizeof lines) > 0);
    CHECK(write(STDOUT_FILENO, lines, sizeof lines) == sizeof lines);
    MPI_Barrier(WORLD);
    CHECK(fclose(fopen("written", "w")) == 0);
}

static void misbehave(const char *how, int code) {
    if (!strcmp(how, "stall")) {
        puts("ready");
        for (;;) pause();
    }
    if (!strcmp(how, "crash")) raise(SIGKILL);
    if (!strcmp(how, "exit")) exit(code);
    printf("last words");
    MPI_Abort(WORLD, code);
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "hello";
    int code = argc > 2 ? atoi(argv[2]) : 0;
    start(MPI_THREAD_SINGLE);
    if (!strcmp(mode, "hello")) {
        hello();
    } else if (!strcmp(mode, "lines")) {
        write_lines();
    } else if (!strcmp(mode, "child")) {
        CHECK(system(argv[2]) == 0);
    } else if (!strcmp(mode, "after")) {
        MPI_Finalize();
        if (rank == size - 1) return code;
        sleep(1);
        puts("results");
        return 0;
    } else {
        MPI_Barrier(WORLD);
        if (rank == size - 1) misbehave(mode, code);
        MPI_Recv(NULL, 0, MPI_BYTE, size - 1, 41, WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Finalize();
    return 0;
}
