/* A rank whose standard streams are unusable. Usage: standard_streams closed|no-reader */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "harness.h"

int main(int argc, char **argv) {
    CHECK(argc == 2);
    int closed = !strcmp(argv[1], "closed"), ends[2];
    signal(SIGPIPE, SIG_DFL);
    if (closed) {
        for (int fd = 0; fd < 3; fd++) close(fd);
    } else {
        CHECK(pipe(ends) == 0 && dup2(ends[1], 1) == 1 && dup2(ends[1], 2) == 2 && close(ends[0]) == 0);
        /* MPI_Init flushes this, and its log goes to the same pipe. */
        printf("held in the buffer");
    }
    start(MPI_THREAD_SINGLE);
    meet(1 - rank);
    for (int fd = 0; closed && fd < 3; fd++) {
        CHECK(write(fd, "12345678", 8) == -1 && errno == EBADF);
        CHECK(fcntl(fd, F_GETFD) == FD_CLOEXEC);
    }
    meet(1 - rank);
    sigset_t blocked;
    CHECK(sigprocmask(SIG_BLOCK, NULL, &blocked) == 0 && !sigismember(&blocked, SIGPIPE));
    return MPI_Finalize();
}
