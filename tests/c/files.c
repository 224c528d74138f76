/* MPI-IO's rules and errors, in the working directory. It needs two ranks or more. */
#define _GNU_SOURCE
#include <errno.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "harness.h"

#define NO_INFO MPI_INFO_NULL
enum { SCRATCH = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE };

static MPI_File file;
static MPI_Status status;

/* These replace the C library's functions for libmpi too, and make this rank's disk misbehave. */
static atomic_int write_error, close_error, is_stuttering, write_delay_ms, writes, syncs;

static int is_interrupted(void) {
    static atomic_int calls;
    errno = EINTR;
    return is_stuttering && calls++ % 2;
}

ssize_t pwrite64(int fd, const void *data, size_t len, off64_t offset) {
    writes++;
    if (write_delay_ms) usleep(1000 * atomic_exchange(&write_delay_ms, 0));
    if (write_error) return errno = write_error, -1;
    return is_interrupted() ? -1 : syscall(SYS_pwrite64, fd, data, is_stuttering ? (len + 2) / 3 : len, offset);
}

ssize_t pread64(int fd, void *data, size_t len, off64_t offset) {
    return is_interrupted() ? -1 : syscall(SYS_pread64, fd, data, is_stuttering ? (len + 2) / 3 : len, offset);
}

int fdatasync(int fd) {
    syncs++;
    return syscall(SYS_fdatasync, fd);
}

int close(int fd) {
    int result = syscall(SYS_close, fd);
    return close_error ? (errno = atomic_exchange(&close_error, 0), -1) : result;
}

static void open_file(int mode) { OK(MPI_File_open(WORLD, "data", mode, NO_INFO, &file)); }

static int total(int mine) {
    MPI_Allreduce(MPI_IN_PLACE, &mine, 1, MPI_INT, MPI_SUM, WORLD);
    return mine;
}

/* Each rank sees every `step`th int. */
static void interleave(int step) {
    MPI_Datatype tile;
    MPI_Type_create_resized(MPI_INT, 0, 4 * step, &tile);
    MPI_Type_commit(&tile);
    OK(MPI_File_set_view(file, 4 * rank, MPI_INT, tile, "native", NO_INFO));
    MPI_Type_free(&tile);
}

static void opening(void) {
    int modes[] = {0, MPI_MODE_RDONLY | MPI_MODE_RDWR, MPI_MODE_RDONLY | MPI_MODE_CREATE,
                   MPI_MODE_RDWR | MPI_MODE_SEQUENTIAL, MPI_MODE_RDWR | MPI_MODE_NOCHECK};
    for (int at = 0; at < LEN(modes); at++)
        FAILS(MPI_File_open(WORLD, "data", modes[at], NO_INFO, &file), MPI_ERR_AMODE, "access mode");
    FAILS(MPI_File_open(WORLD, "none/data", SCRATCH, NO_INFO, &file), MPI_ERR_NO_SUCH_FILE, "none/data");
    FAILS(MPI_File_open(WORLD, ".", MPI_MODE_RDONLY, NO_INFO, &file), MPI_ERR_BAD_FILE, "directory");
    FAILS(MPI_File_open(MPI_COMM_NULL, "data", SCRATCH, NO_INFO, &file), MPI_ERR_COMM, "MPI_COMM_NULL");
    FAILS(MPI_File_delete("data", NO_INFO), MPI_ERR_NO_SUCH_FILE, "data");
    CHECK(file == MPI_FILE_NULL);
    FAILS(MPI_File_sync(file), MPI_ERR_FILE, "MPI_FILE_NULL");
    MPI_Barrier(WORLD);

    int exclusive = MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_WRONLY;
    OK(MPI_File_open(WORLD, "ufs:data", exclusive, NO_INFO, &file));
    OK(MPI_File_write_ordered(file, &rank, 1, MPI_INT, &status));
    FAILS(MPI_File_read(file, &modes, 1, MPI_INT, &status), MPI_ERR_ACCESS, "write-only");
    OK(MPI_File_close(&file));
    FAILS(MPI_File_open(WORLD, "data", exclusive, NO_INFO, &file), MPI_ERR_FILE_EXISTS, "data");
    FAILS(MPI_File_open(WORLD, "data", rank ? MPI_MODE_RDONLY : MPI_MODE_RDWR, NO_INFO, &file), MPI_ERR_NOT_SAME, "mode");

    MPI_Offset own, shared;
    open_file(MPI_MODE_RDONLY | MPI_MODE_APPEND);
    OK(MPI_File_get_position(file, &own));
    OK(MPI_File_get_position_shared(file, &shared));
    CHECK(own == 4 * size && shared == own && MPI_File_fromint(MPI_File_toint(file)) == file);
    FAILS(MPI_File_set_size(file, 0), MPI_ERR_READ_ONLY, "read-only");
    OK(MPI_File_close(&file));

    int value = -1;
    open_file(MPI_MODE_RDONLY | MPI_MODE_SEQUENTIAL | MPI_MODE_DELETE_ON_CLOSE);
    FAILS(MPI_File_read_at(file, 0, &value, 1, MPI_INT, &status), MPI_ERR_UNSUPPORTED_OPERATION, "SEQUENTIAL");
    if (rank == 1) OK(MPI_File_read_shared(file, &value, 1, MPI_INT, &status));
    OK(MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_INT, MPI_INT, "native", NO_INFO));
    OK(MPI_File_read_ordered(file, &value, 1, MPI_INT, &status));
    CHECK(rank + 1 < size ? value == rank + 1 : bytes_in(&status) == 0);
    OK(MPI_File_close(&file));
    CHECK(access("data", F_OK) != 0);

    /* The file is made only once the last rank has called. */
    if (rank == 1) {
        usleep(50000);
        FAILS(MPI_File_delete("data", NO_INFO), MPI_ERR_NO_SUCH_FILE, "data");
    }
    open_file(SCRATCH);
    OK(MPI_File_close(&file));
}

static int has_hint(const char *key, const char *wanted) {
    MPI_Info info;
    char value[64] = "";
    int found;
    OK(MPI_File_get_info(file, &info));
    MPI_Info_get(info, key, sizeof value - 1, value, &found);
    MPI_Info_free(&info);
    return strcmp(value, wanted) == 0;
}

static void set_hint(const char *key, const char *value) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    OK(MPI_File_set_info(file, info));
    MPI_Info_free(&info);
}

static void views_and_hints(void) {
    OK(MPI_File_open(WORLD, "caf\xe9", SCRATCH, NO_INFO, &file));
    CHECK(has_hint("filename", "caf\xe9"));
    OK(MPI_File_close(&file));

    open_file(SCRATCH);
    set_hint("cb_buffer_size", "4096");
    set_hint("cb_buffer_size", "-1");
    CHECK(has_hint("cb_buffer_size", "4096") && has_hint("filename", "data") && has_hint("striping_unit", ""));

    MPI_Datatype backwards, etype, filetype;
    MPI_Type_vector(2, 1, rank == 0 ? -1 : 2, MPI_INT, &backwards);
    MPI_Type_commit(&backwards);
    FAILS(MPI_File_set_view(file, 0, MPI_INT, backwards, "native", NO_INFO), MPI_ERR_IO, "displacement");
    MPI_Type_free(&backwards);
    FAILS(MPI_File_set_view(file, -2, MPI_INT, MPI_INT, "native", NO_INFO), MPI_ERR_ARG, "displacement -2");
    FAILS(MPI_File_set_view(file, 0, MPI_INT, MPI_SHORT, "native", NO_INFO), MPI_ERR_ARG, "whole etypes");
    FAILS(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "ebcdic", NO_INFO), MPI_ERR_UNSUPPORTED_DATAREP, "ebcdic");
    FAILS(MPI_File_set_size(file, rank), MPI_ERR_NOT_SAME, "size");
    FAILS(MPI_File_seek(file, -1, MPI_SEEK_SET), MPI_ERR_ARG, "offset -1");

    MPI_Offset offset;
    MPI_Aint low, extent;
    char name[MPI_MAX_DATAREP_STRING];
    interleave(size);
    OK(MPI_File_get_view(file, &offset, &etype, &filetype, name));
    MPI_Type_get_extent(filetype, &low, &extent);
    CHECK(offset == 4 * rank && etype == MPI_INT && extent == 4 * size && strcmp(name, "native") == 0);
    OK(MPI_Type_free(&filetype));

    /* Beyond 4 GiB, with a hole of that size between the ranks' data. */
    int pair[2] = {rank, rank}, found[3] = {-1, -1, -1};
    MPI_Offset far = rank == 0 ? 0 : 1 << 30;
    FAILS(MPI_File_read_all_end(file, found, &status), MPI_ERR_IO, "no split");
    OK(MPI_File_write_at_all_begin(file, far, pair, 2, MPI_INT));
    FAILS(MPI_File_read_all_begin(file, found, 1, MPI_INT), MPI_ERR_IO, "has begun");
    OK(MPI_File_write_at_all_end(file, pair, &status));
    OK(MPI_File_get_size(file, &offset));
    CHECK(bytes_in(&status) == 8 && offset == 4LL * size * ((1 << 30) + 2));
    OK(MPI_File_read_at_all(file, far, found, 3, MPI_INT, &status));
    CHECK(found[1] == rank && found[2] == (rank ? -1 : 0) && bytes_in(&status) == (rank ? 8 : 12));

    /* A long has four bytes there, so every other one lies eight bytes after the last. */
    long numbers[3] = {-2, 258, 7};
    unsigned char bytes[12];
    MPI_Type_vector(2, 1, 2, MPI_LONG, &filetype);
    MPI_Type_commit(&filetype);
    OK(MPI_File_set_size(file, 0));
    OK(MPI_File_set_view(file, 0, MPI_LONG, filetype, "external32", NO_INFO));
    OK(MPI_File_get_type_extent(file, filetype, &extent));
    OK(MPI_File_write_at_all(file, 0, numbers, 2, MPI_LONG, &status));
    numbers[0] = numbers[1] = 0;
    OK(MPI_File_read_at_all(file, 0, numbers, 3, MPI_LONG, &status));
    CHECK(extent == 12 && bytes_in(&status) == 16 && numbers[0] == -2 && numbers[1] == 258 && numbers[2] == 7);
    OK(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", NO_INFO));
    OK(MPI_File_read(file, bytes, 12, MPI_BYTE, &status));
    CHECK(memcmp(bytes, "\xff\xff\xff\xfe\0\0\0\0\0\0\1\2", 12) == 0);
    MPI_Type_free(&filetype);
    OK(MPI_File_close(&file));
}

enum { INTS = 5000 };
static int out[INTS], in[INTS];

static void sharing(void) {
    /* No record is lost or torn, although rank 0 makes no call meanwhile. */
    open_file(SCRATCH);
    for (int at = 0; rank > 0 && at < 50; at++) OK(MPI_File_write_shared(file, &rank, 1, MPI_INT, &status));
    for (MPI_Offset now = 0; rank == 0 && now < 200 * (size - 1); usleep(1000)) MPI_File_get_size(file, &now);
    OK(MPI_File_read_at_all(file, 0, in, INTS, MPI_INT, &status));
    int mine = 0;
    for (int at = 0; at < 50 * (size - 1); at++) mine += in[at] == rank;
    CHECK(mine == (rank ? 50 : 0) && bytes_in(&status) == 200 * (size - 1));

    /* Each of these writes takes many system calls, and a read sees all of one. */
    MPI_Datatype sparse;
    MPI_Type_vector(100, 1, 2, MPI_INT, &sparse);
    MPI_Type_commit(&sparse);
    OK(MPI_File_set_view(file, 0, MPI_INT, sparse, "native", NO_INFO));
    MPI_Type_free(&sparse);
    OK(MPI_File_set_atomicity(file, 1));
    for (int turn = 0; turn < 30; turn++) {
        for (int at = 0; at < 100; at++) out[at] = turn * size + rank;
        OK(MPI_File_write_at(file, 0, out, 100, MPI_INT, &status));
        OK(MPI_File_read_at(file, 0, in, 100, MPI_INT, &status));
        CHECK(memcmp(in, in + 1, 99 * sizeof *in) == 0);
    }
    OK(MPI_File_close(&file));
}

static void merging(void) {
    MPI_Request request;
    open_file(SCRATCH);
    interleave(size);
    for (int at = 0; at < INTS; at++) out[at] = at * size + rank;
    set_hint("cb_nodes", "2");
    /* Rank 1 starts only once rank 0's start has returned. */
    writes = syncs = 0;
    if (rank == 1) meet(0);
    OK(MPI_File_iwrite_at_all(file, 0, out, INTS, MPI_INT, &request));
    if (rank == 0) meet(1);
    for (int done = 0; !done;) OK(MPI_Test(&request, &done, &status));
    OK(MPI_File_sync(file));
    CHECK(total(writes) == 2 && syncs >= writes && bytes_in(&status) == sizeof out);

    is_stuttering = 1;
    OK(MPI_File_write_at_all(file, INTS, out, INTS, MPI_INT, &status));
    OK(MPI_File_read_at_all(file, INTS, in, INTS, MPI_INT, &status));
    CHECK(memcmp(in, out, sizeof in) == 0);
    is_stuttering = 0;

    /* Rank 0 writes its ints by itself, into the gaps of the others' collective write, which waits for its disk. */
    OK(MPI_File_set_size(file, 0));
    write_delay_ms = rank == 0 ? 0 : 1200;
    OK(MPI_File_iwrite_at_all(file, 0, out, rank == 0 ? 0 : INTS, MPI_INT, &request));
    if (rank == 0) OK(MPI_File_write_at(file, 0, out, INTS, MPI_INT, &status));
    usleep(50000);
    OK(MPI_Wait(&request, &status));
    write_delay_ms = 0;
    OK(MPI_File_read_at_all(file, 0, in, INTS, MPI_INT, &status));
    CHECK(memcmp(in, out, sizeof in) == 0);
    OK(MPI_File_close(&file));
}

/* With views of large blocks, a rank need not wait for the others. One view of short blocks makes all ranks merge. */
static void large_blocks(void) {
    enum { BLOCK = 1 << 20 };
    static unsigned char data[BLOCK], found[BLOCK];
    MPI_Datatype part;
    fill(data, BLOCK, rank);
    open_file(SCRATCH);
    set_hint("striping_unit", "4096");
    for (int is_mixed = 0; is_mixed < 2; is_mixed++) {
        int is_short = is_mixed && rank == 1, len = is_short ? BLOCK / 2 : BLOCK;
        int sizes[] = {size * BLOCK / 8, 8}, lens[] = {BLOCK / 8, is_short ? 4 : 8}, starts[] = {rank * BLOCK / 8, 0};
        MPI_Type_create_subarray(2, sizes, lens, starts, MPI_ORDER_C, MPI_BYTE, &part);
        MPI_Type_commit(&part);
        OK(MPI_File_set_view(file, 0, MPI_BYTE, part, "native", NO_INFO));
        MPI_Type_free(&part);
        if (!is_mixed && rank == 1) meet(0);
        if (is_mixed) OK(MPI_File_read_at_all(file, 0, found, len, MPI_BYTE, &status));
        else OK(MPI_File_write_at_all(file, 0, data, len, MPI_BYTE, &status));
        /* The views are slices of one tile, so a read after the write waits for no rank either. */
        if (!is_mixed) OK(MPI_File_read_at_all(file, 0, found, len, MPI_BYTE, &status));
        if (!is_mixed) CHECK(holds(found, len, rank));
        if (!is_mixed && rank == 0) meet(1);
        for (int at = 0; is_mixed && at < len; at++) CHECK(found[at] == data[is_short ? at / 4 * 8 + at % 4 : at]);
    }

    /* All ranks have one view. A collective read still follows a slow rank's collective write. */
    enum { PART = 1 << 16 };
    int next = (rank + 1) % size;
    MPI_Type_create_subarray(1, (int[]){2 * PART}, (int[]){PART}, (int[]){0}, MPI_ORDER_C, MPI_BYTE, &part);
    MPI_Type_commit(&part);
    OK(MPI_File_set_view(file, 0, MPI_BYTE, part, "native", NO_INFO));
    MPI_Type_free(&part);
    write_delay_ms = rank == 1 ? 30 : 0;
    OK(MPI_File_write_at_all(file, rank * PART, data, PART, MPI_BYTE, &status));
    OK(MPI_File_read_at_all(file, next * PART, found, PART, MPI_BYTE, &status));
    CHECK(holds(found, PART, next));
    OK(MPI_File_close(&file));
}

static MPI_File blamed;

static void note(MPI_File *handle, int *code, ...) {
    CHECK(*code != MPI_SUCCESS);
    blamed = *handle;
}

static void failures(void) {
    MPI_Errhandler handler;
    MPI_Request request;
    MPI_File_create_errhandler(note, &handler);
    OK(MPI_File_set_errhandler(MPI_FILE_NULL, handler));
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    FAILS(MPI_Comm_set_errhandler(MPI_COMM_SELF, handler), MPI_ERR_ARG, "for a file");
    MPI_Errhandler_free(&handler);
    FAILS(MPI_File_delete("none", NO_INFO), MPI_ERR_NO_SUCH_FILE, "none");
    CHECK(blamed == MPI_FILE_NULL);

    /* Only rank 0's disk fails, but it holds data of every rank. */
    open_file(SCRATCH);
    MPI_File opened = file;
    interleave(size);
    write_error = rank == 0 ? EDQUOT : 0;
    FAILS(MPI_File_write_all(file, out, INTS, MPI_INT, &status), MPI_ERR_QUOTA, "/data");
    CHECK(blamed == file && bytes_in(&status) == 0);
    blamed = MPI_FILE_NULL;
    write_error = ENOSPC;
    OK(MPI_File_iwrite(file, out, 1, MPI_INT, &request));
    FAILS(MPI_Wait(&request, &status), MPI_ERR_NO_SPACE, "/data");
    CHECK(blamed == file);
    blamed = MPI_FILE_NULL;
    write_error = 0;
    close_error = rank == 1 ? EIO : 0;
    FAILS(MPI_File_close(&file), MPI_ERR_IO, "cannot close");
    CHECK(blamed == opened && file == MPI_FILE_NULL);
    FAILS(MPI_File_get_amode(opened, &(int){0}), MPI_ERR_FILE, "file");
}

/* A close completes a write whose request was freed, and MPI_Finalize does not mind a file that is still open. */
static void left_open(void) {
    MPI_Request request;
    int found = -1;
    open_file(MPI_MODE_CREATE | MPI_MODE_WRONLY);
    OK(MPI_File_iwrite_at(file, 4 * rank, &size, 1, MPI_INT, &request));
    OK(MPI_Request_free(&request));
    OK(MPI_File_close(&file));
    open_file(MPI_MODE_RDONLY);
    OK(MPI_File_read_ordered(file, &found, 1, MPI_INT, &status));
    CHECK(found == size);
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    opening();
    views_and_hints();
    sharing();
    merging();
    large_blocks();
    failures();
    left_open();
    return finish();
}
