/* A message of over 4 GiB arrives whole. */
#define _GNU_SOURCE
#include <sys/mman.h>
#include <unistd.h>

#include "harness.h"

/* Each side maps one window over and over, to spare memory. The window's length divides no power of two,
 * so an offset that wraps shows. The ends, where a length that wraps shows, are memory of their own. */
#define WINDOW ((size_t)1021 * 65536)
#define WINDOWS 66
#define BYTES (WINDOWS * WINDOW - 3)

int main(void) {
    start(MPI_THREAD_SINGLE);
    unsigned char *data = mmap(NULL, WINDOWS * WINDOW, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    int file = memfd_create("window", 0);
    CHECK(data != MAP_FAILED && ftruncate(file, WINDOW) == 0);
    for (size_t at = WINDOW; at < (WINDOWS - 1) * WINDOW; at += WINDOW)
        CHECK(mmap(data + at, WINDOW, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) != MAP_FAILED);
    unsigned char *last = data + (WINDOWS - 1) * WINDOW;

    if (rank == 0) {
        fill(data, WINDOW, 1), fill(data + WINDOW, WINDOW, 2), fill(last, WINDOW, 3);
        MPI_Send_c(data, BYTES, MPI_BYTE, 1, 0, WORLD);
    } else {
        MPI_Status status;
        int count;
        memset(data + BYTES, GUARD, 3);
        MPI_Recv_c(data, BYTES + 3, MPI_BYTE, 0, 0, WORLD, &status);
        MPI_Get_count(&status, MPI_BYTE, &count);
        CHECK(bytes_in(&status) == BYTES && BYTES > (size_t)4 << 30 && count == MPI_UNDEFINED);
        CHECK(holds(data, WINDOW, 1) && holds(data + WINDOW, WINDOW, 2) && holds(last, WINDOW - 3, 3));
        CHECK(untouched(data + BYTES, 3));
    }
    return finish();
}
