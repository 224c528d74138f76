/* Long messages from and into memory of MPI_Alloc_mem, which ranks of one host copy directly. */
#include "harness.h"

enum { LONGEST = (3 << 20) / SHRINK, SPACE = 2 * LONGEST + 2 * GUARD_LEN };
static const int LENGTHS[] = {40000, 65536, 100001, LONGEST};

static unsigned char *get(int from_library) {
    unsigned char *memory = from_library ? NULL : malloc(SPACE);
    if (from_library) MPI_Alloc_mem(SPACE, MPI_INFO_NULL, &memory);
    memset(memory, GUARD, SPACE);
    return memory;
}

/* The receive has space for `space` bytes. Rank 0 posts it before the message comes, and rank 1 after. */
static void exchange(unsigned char *out, unsigned char *in, int len, int space) {
    MPI_Request send, receive;
    MPI_Status status;
    int peer = 1 - rank, kept = len < space ? len : space;
    fill(out + 3, len, len + rank);
    memset(in, GUARD, kept + 2 * GUARD_LEN);
    if (rank == 0) MPI_Irecv(in + GUARD_LEN, space, MPI_BYTE, peer, 1, WORLD, &receive);
    meet(peer);
    MPI_Isend(out + 3, len, MPI_BYTE, peer, 1, WORLD, &send);
    meet(peer);
    if (rank == 1) MPI_Irecv(in + GUARD_LEN, space, MPI_BYTE, peer, 1, WORLD, &receive);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    memset(out, 0, len);
    CHECK((MPI_Wait(&receive, &status) == MPI_SUCCESS) == (len <= space));
    CHECK(holds(in + GUARD_LEN, kept, len + peer));
    CHECK(untouched(in, GUARD_LEN) && untouched(in + GUARD_LEN + kept, GUARD_LEN));
}

static void into_a_datatype_and_a_sum(int *out, int *in) {
    enum { COUNT = LONGEST / sizeof(int) };
    MPI_Datatype every_other;
    MPI_Type_vector(COUNT, 1, 2, MPI_INT, &every_other);
    MPI_Type_commit(&every_other);
    for (int at = 0; at < COUNT; at++) out[at] = at + rank;
    MPI_Sendrecv(out, COUNT, MPI_INT, 1 - rank, 2, in, 1, every_other, 1 - rank, 2, WORLD, MPI_STATUS_IGNORE);
    for (int at = 0; at < COUNT; at++) CHECK(in[2 * at] == at + 1 - rank);
    MPI_Allreduce(out, in, COUNT, MPI_INT, MPI_SUM, WORLD);
    for (int at = 0; at < COUNT; at++) CHECK(in[at] == 2 * at + 1);
    MPI_Type_free(&every_other);
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int kinds = 1; kinds < 4; kinds++) {
        unsigned char *out = get(kinds & 1), *in = get(kinds & 2);
        for (int at = 0; at < LEN(LENGTHS); at++) exchange(out, in, LENGTHS[at], LONGEST);
        int spaces[] = {0, 100, 50000};
        for (int at = 0; at < LEN(spaces); at++) exchange(out, in, 65536, spaces[at]);
        into_a_datatype_and_a_sum((int *)out, (int *)in);
        kinds & 1 ? (void)MPI_Free_mem(out) : free(out);
        kinds & 2 ? (void)MPI_Free_mem(in) : free(in);
    }
    return finish();
}
