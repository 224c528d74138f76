// exceptions [CASE]: callbacks that throw or call longjmp. With no case, the library survives them all.
#include <mpi.h>

#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>

#define WORLD MPI_COMM_WORLD

static int rank, size;

#define CHECK(condition)                                                                         \
    do {                                                                                         \
        if (!(condition)) {                                                                      \
            std::fprintf(stderr, "rank %d: %s:%d: %s\n", rank, __FILE__, __LINE__, #condition);  \
            std::exit(1);                                                                        \
        }                                                                                        \
    } while (0)

struct Thrown {
    int code;
};

// What the program's own callbacks throw. No error class has this value.
const int OWN = -7;

// The call leaves by an exception with the code; with 0, it returns.
#define THROWS(call, wanted)             \
    do {                                 \
        int caught = 0;                  \
        try {                            \
            call;                        \
        } catch (const Thrown &thrown) { \
            caught = thrown.code;        \
        }                                \
        CHECK(caught == (wanted));       \
    } while (0)

static bool jumps;
static int jumped_with;
static std::jmp_buf landing;

static void leave_handler(MPI_Comm *, int *code, ...) {
    jumped_with = *code;
    if (jumps) std::longjmp(landing, 1);
    throw Thrown{*code};
}

// Another thread would hang on any lock that this one still held.
static void still_works() {
    std::thread([] {
        MPI_Comm copy;
        int one = 1, sum = 0;
        MPI_Comm_dup(WORLD, &copy);
        MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, copy);
        MPI_Comm_free(&copy);
        CHECK(sum == size);
    }).join();
}

static void leaves_with(int code, void (*call)()) {
    jumps = false;
    THROWS(call(), code);
    jumps = true;
    jumped_with = 0;
    if (!setjmp(landing)) call();
    jumps = false;
    CHECK(jumped_with == code);
}

static int two[2], from_peer;
static MPI_Request pending;

// Returns once the message is there, so that the receive can take the fast path.
static void send_too_much() {
    MPI_Send(two, 2, MPI_INT, (rank + 1) % size, 0, WORLD);
    from_peer = (rank + size - 1) % size;
    MPI_Probe(from_peer, 0, WORLD, MPI_STATUS_IGNORE);
}

// One failure for each way from a call to the handler.
static void error_handlers() {
    leaves_with(MPI_ERR_RANK, [] { MPI_Send(nullptr, 0, MPI_INT, 99, 0, WORLD); });
    leaves_with(MPI_ERR_RANK, [] { PMPI_Send_c(two, 1, MPI_INT, 99, 0, WORLD); });
    leaves_with(MPI_ERR_ROOT, [] { MPI_Bcast(two, 1, MPI_INT, -9, WORLD); });
    leaves_with(MPI_ERR_INFO, [] { MPI_Info_set(MPI_INFO_NULL, "a", "b"); });
    leaves_with(MPI_ERR_TAG, [] { MPI_Comm_call_errhandler(WORLD, MPI_ERR_TAG); });
    leaves_with(MPI_ERR_UNSUPPORTED_OPERATION, [] { MPI_Pready(0, MPI_REQUEST_NULL); });
    leaves_with(MPI_ERR_UNSUPPORTED_OPERATION,
                [] { MPI_Psend_init_c(two, 1, 1, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, &pending); });
    leaves_with(MPI_ERR_TRUNCATE, [] {
        send_too_much();
        MPI_Recv(two, 1, MPI_INT, from_peer, 0, WORLD, MPI_STATUS_IGNORE);
    });
    leaves_with(MPI_ERR_TRUNCATE, [] {
        send_too_much();
        MPI_Irecv(two, 1, MPI_INT, from_peer, 0, WORLD, &pending);
        MPI_Waitall(1, &pending, MPI_STATUSES_IGNORE);
    });
    CHECK(pending == MPI_REQUEST_NULL);
}

// Each callback throws so many times, and then works.
static int copy_throws, delete_throws, query_throws, free_throws, cancel_throws;
static int deletions, frees;

static int unless_due(int &throws) {
    if (throws > 0 && throws--) throw Thrown{OWN};
    return MPI_SUCCESS;
}

template <class Handle> static int copy_value(Handle, int, void *, void *, void *, int *copied) {
    *copied = 0;
    return unless_due(copy_throws);
}

template <class Handle> static int delete_value(Handle, int, void *, void *) {
    unless_due(delete_throws);
    deletions++;
    return MPI_SUCCESS;
}

// Its first attribute is copied, and its second has the copy callback that throws.
static MPI_Comm with_attributes(int &key) {
    MPI_Comm comm;
    int first;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, delete_value<MPI_Comm>, &first, nullptr);
    MPI_Comm_create_keyval(copy_value<MPI_Comm>, delete_value<MPI_Comm>, &key, nullptr);
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_attr(comm, first, nullptr);
    MPI_Comm_set_attr(comm, key, two);
    return comm;
}

static void communicator_attributes() {
    int key, found;
    void *value;
    MPI_Comm comm = with_attributes(key), copy;

    deletions = 0, copy_throws = 1;
    THROWS(MPI_Comm_dup(comm, &copy), OWN);
    CHECK(copy == MPI_COMM_NULL && deletions == 1);

    // The other ranks still get their duplicate.
    copy_throws = rank == 0;
    THROWS((MPI_Comm_idup(comm, &copy, &pending), MPI_Wait(&pending, MPI_STATUS_IGNORE)), rank == 0 ? OWN : 0);
    MPI_Barrier(comm);
    if (rank > 0) MPI_Comm_free(&copy);

    deletions = 0, delete_throws = 3;
    THROWS(MPI_Comm_set_attr(comm, key, nullptr), OWN);
    THROWS(MPI_Comm_delete_attr(comm, key), OWN);
    THROWS(MPI_Comm_free(&comm), OWN);
    CHECK(!MPI_Comm_get_attr(comm, key, &value, &found) && found && value == two);
    CHECK(!MPI_Comm_free(&comm) && deletions == 2);
}

static void datatype_attributes() {
    MPI_Datatype type, copy;
    int key;
    MPI_Type_create_keyval(copy_value<MPI_Datatype>, delete_value<MPI_Datatype>, &key, nullptr);
    MPI_Type_dup(MPI_INT, &type);
    MPI_Type_set_attr(type, key, nullptr);
    deletions = 0, copy_throws = delete_throws = 1;
    THROWS(MPI_Type_dup(type, &copy), OWN);
    THROWS(MPI_Type_free(&type), OWN);
    CHECK(!MPI_Type_free(&type) && deletions == 1);
}

// The handler's exception goes through the callback, and through the call that ran the callback.
static void handler_inside_a_callback() {
    int key, found;
    void *value;
    auto fail_once = [](MPI_Comm, int, void *, void *) {
        return deletions++ ? MPI_SUCCESS : MPI_Send(nullptr, 0, MPI_INT, 99, 0, WORLD);
    };
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, fail_once, &key, nullptr);
    MPI_Comm_set_attr(WORLD, key, nullptr);
    deletions = 0;
    THROWS(MPI_Comm_delete_attr(WORLD, key), MPI_ERR_RANK);
    CHECK(!MPI_Comm_delete_attr(WORLD, key) && !MPI_Comm_get_attr(WORLD, key, &value, &found) && !found);
}

static MPI_Request completed_request() {
    MPI_Request request;
    MPI_Grequest_start([](void *, MPI_Status *) { return unless_due(query_throws); },
                       [](void *) { return frees++, unless_due(free_throws); },
                       [](void *, int) { return unless_due(cancel_throws); }, nullptr, &request);
    MPI_Grequest_complete(request);
    return request;
}

static void generalized_requests() {
    MPI_Request all[2] = {completed_request(), completed_request()};
    int flag;
    cancel_throws = 1, query_throws = 2;
    THROWS(MPI_Cancel(&all[0]), OWN);
    THROWS(MPI_Request_get_status(all[0], &flag, MPI_STATUS_IGNORE), OWN);
    CHECK(frees == 0);
    THROWS(MPI_Waitall(2, all, MPI_STATUSES_IGNORE), OWN);
    CHECK(all[0] == MPI_REQUEST_NULL && all[1] != MPI_REQUEST_NULL && frees == 1);
    free_throws = 2;
    THROWS(MPI_Test(&all[1], &flag, MPI_STATUS_IGNORE), OWN);
    all[0] = completed_request();
    THROWS(MPI_Request_free(&all[0]), OWN);
    CHECK(all[0] == MPI_REQUEST_NULL && all[1] == MPI_REQUEST_NULL && frees == 3);
}

static MPI_Op throwing_op() {
    MPI_Op op;
    MPI_Op_create([](void *, void *, int *, MPI_Datatype *) { throw Thrown{OWN}; }, 1, &op);
    return op;
}

// The attribute goes, MPI stays up, and a second call ends it.
static void finalize() {
    int key, finalized;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, delete_value<MPI_Comm>, &key, nullptr);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr);
    deletions = 0, delete_throws = 1;
    THROWS(MPI_Finalize(), OWN);
    CHECK(!MPI_Finalized(&finalized) && !finalized);
    still_works();
    CHECK(!MPI_Finalize() && deletions == 0);
}

// The library must end the job in each of these.
static void fatal(const std::string &name) {
    MPI_Comm copy;
    int key;
    if (name == "blocking") {
        MPI_Allreduce(&rank, two, 1, MPI_INT, throwing_op(), WORLD);
    } else if (name == "non-blocking") {
        MPI_Iallreduce(&rank, two, 1, MPI_INT, throwing_op(), WORLD, &pending);
        MPI_Wait(&pending, MPI_STATUS_IGNORE);
    } else if (name == "second-exception") {
        copy_throws = delete_throws = 1;
        MPI_Comm_dup(with_attributes(key), &copy);
    }
}

int main(int argc, char **argv) {
    MPI_Errhandler handler;
    int provided;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    MPI_Comm_create_errhandler(leave_handler, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    if (argc > 1) THROWS(fatal(argv[1]), 0);

    // The first round has the fast path, which a second thread's call may close.
    error_handlers();
    still_works();
    error_handlers();
    communicator_attributes();
    datatype_attributes();
    handler_inside_a_callback();
    generalized_requests();
    THROWS(MPI_Reduce_local(&rank, two, 1, MPI_INT, throwing_op()), OWN);
    finalize();
    if (rank == 0) std::puts("ok");
}
