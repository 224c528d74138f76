/* Messages from one rank are matched in the order sent, whatever their sizes and whichever wildcards receive them. */
#include "harness.h"

enum { MESSAGES = 240, TAGS = 3, LARGEST = 300000, REVERSED = 100000 / SHRINK };

static int length_of(int message) {
    static const int lengths[] = {8, LARGEST, 4, 5000, 70000, 40, 20000};
    return lengths[message % LEN(lengths)];
}

static void send_all(void) {
    static MPI_Request requests[MESSAGES];
    static unsigned char *data[MESSAGES];
    for (int message = 0; message < MESSAGES; message++) {
        data[message] = malloc(length_of(message));
        fill(data[message], length_of(message), rank * MESSAGES + message);
        (message % 5 ? MPI_Isend : MPI_Issend)(data[message], length_of(message), MPI_BYTE, 0, message % TAGS,
                                               WORLD, &requests[message]);
    }
    meet(0);
    MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);
    for (int message = 0; message < MESSAGES; message++) free(data[message]);
}

/* Each receive must get the earliest message of its sender that it fits. */
static void receive_waiting_messages(void) {
    static unsigned char data[LARGEST];
    char (*taken)[MESSAGES] = calloc(size, MESSAGES);
    for (int peer = 1; peer < size; peer++) meet(peer);
    for (int left = (size - 1) * MESSAGES; left > 0; left--) {
        int from, message;
        do {
            from = 1 + rand() % (size - 1), message = rand() % MESSAGES;
        } while (taken[from][message]);
        int source = rand() % 2 ? from : MPI_ANY_SOURCE, tag = rand() % 2 ? message % TAGS : MPI_ANY_TAG;
        MPI_Status status;
        MPI_Recv(data, LARGEST, MPI_BYTE, source, tag, WORLD, &status);
        CHECK(source == MPI_ANY_SOURCE || status.MPI_SOURCE == from);
        from = status.MPI_SOURCE;
        for (message = 0; taken[from][message] || (tag != MPI_ANY_TAG && message % TAGS != tag);) message++;
        CHECK(status.MPI_TAG == message % TAGS && bytes_in(&status) == length_of(message));
        CHECK(holds(data, length_of(message), from * MESSAGES + message));
        taken[from][message] = 1;
    }
    free(taken);
}

/* Every receive fits the message of its number, and so must get it. */
static void post_receives_first(void) {
    static MPI_Request requests[MESSAGES];
    static unsigned char *data[MESSAGES];
    for (int message = 0; message < MESSAGES; message++) {
        int source = rand() % 2 ? 1 : MPI_ANY_SOURCE, tag = rand() % 2 ? message % TAGS : MPI_ANY_TAG;
        data[message] = malloc(length_of(message));
        MPI_Irecv(data[message], length_of(message), MPI_BYTE, source, tag, WORLD, &requests[message]);
    }
    meet(1);
    meet(1);
    MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);
    for (int message = 0; message < MESSAGES; message++)
        CHECK(holds(data[message], length_of(message), MESSAGES + message));
}

static void receive_in_reverse(void) {
    static MPI_Request requests[REVERSED];
    static int values[REVERSED];
    for (int tag = 0; rank == 1 && tag < REVERSED; tag++) {
        values[tag] = ~tag;
        MPI_Isend(&values[tag], 1, MPI_INT, 0, tag, WORLD, &requests[tag]);
    }
    if (rank == 1) MPI_Waitall(REVERSED, requests, MPI_STATUSES_IGNORE);
    for (int tag = REVERSED - 1; rank == 0 && tag >= 0; tag--) {
        MPI_Recv(&values[tag], 1, MPI_INT, 1, tag, WORLD, MPI_STATUS_IGNORE);
        CHECK(values[tag] == ~tag);
    }
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    srand(1);
    rank == 0 ? receive_waiting_messages() : send_all();
    if (rank == 0) post_receives_first();
    if (rank == 1) meet(0), send_all();
    receive_in_reverse();
    return finish();
}
