/* One-sided calls: every kind of window under every kind of epoch, against a model that each rank keeps. */
#include <stdint.h>

#include "harness.h"

enum Kind { CREATED, ALLOCATED, SHARED, DYNAMIC, KINDS };
enum Epoch { FENCE, POST_START, LOCK, LOCK_ALL, LOCK_UNCHECKED, EPOCHS };
enum { LONG_LEN = (1 << 20) / SHRINK };

typedef struct {
    MPI_Win win;
    enum Kind kind;
    unsigned char *memory;
    /* Each rank's displacement of its first byte. */
    MPI_Aint base[MAX_RANKS];
} Window;

static MPI_Group everyone;
static int on_one_host;

static Window make(enum Kind kind, size_t len) {
    Window made = {.kind = kind == SHARED && !on_one_host ? ALLOCATED : kind};
    MPI_Aint base = 0;
    if (made.kind == ALLOCATED) MPI_Win_allocate(len, 1, MPI_INFO_NULL, WORLD, &made.memory, &made.win);
    if (made.kind == SHARED) MPI_Win_allocate_shared(len, 1, MPI_INFO_NULL, WORLD, &made.memory, &made.win);
    if (made.kind == CREATED) MPI_Win_create(made.memory = malloc(len), len, 1, MPI_INFO_NULL, WORLD, &made.win);
    if (made.kind == DYNAMIC) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &made.win);
        /* In two halves, so that accesses pass from one region into the next. */
        MPI_Win_attach(made.win, made.memory = malloc(len), len / 2);
        MPI_Win_attach(made.win, made.memory + len / 2, len - len / 2);
        MPI_Get_address(made.memory, &base);
    }
    memset(made.memory, 0, len);
    MPI_Allgather(&base, 1, MPI_AINT, made.base, 1, MPI_AINT, WORLD);
    return made;
}

static void drop(Window *window) {
    MPI_Win_free(&window->win);
    CHECK(window->win == MPI_WIN_NULL);
    if (window->kind == CREATED || window->kind == DYNAMIC) free(window->memory);
}

static void begin(enum Epoch epoch, MPI_Win win, int target) {
    if (epoch == FENCE) MPI_Win_fence(0, win);
    if (epoch == POST_START) MPI_Win_post(everyone, 0, win), MPI_Win_start(everyone, 0, win);
    if (epoch >= LOCK) MPI_Barrier(WORLD);
    if (epoch == LOCK) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, win);
    if (epoch == LOCK_ALL) MPI_Win_lock_all(0, win);
    if (epoch == LOCK_UNCHECKED) MPI_Win_lock(MPI_LOCK_SHARED, target, MPI_MODE_NOCHECK, win);
}

static void end(enum Epoch epoch, MPI_Win win, int target) {
    if (epoch == FENCE) MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    if (epoch == POST_START) {
        MPI_Win_complete(win);
        if (rank % 2) MPI_Win_wait(win);
        for (int is_over = rank % 2; !is_over;) MPI_Win_test(win, &is_over);
    }
    if (epoch == LOCK || epoch == LOCK_UNCHECKED) MPI_Win_unlock(target, win);
    if (epoch == LOCK_ALL) MPI_Win_unlock_all(win);
    if (epoch >= LOCK) MPI_Barrier(WORLD), MPI_Win_sync(win);
}

static void every_length(enum Kind kind) {
    Window window = make(kind, LONG_LEN + 1);
    unsigned char *data = malloc(LONG_LEN), *back = malloc(LONG_LEN + GUARD_LEN);
    int right = (rank + 1) % size, left = (rank + size - 1) % size, epoch = 0;
    for (int len = 0; len <= LONG_LEN; len = len * 5 / 2 + 1, epoch = (epoch + 1) % EPOCHS) {
        fill(data, len, rank + len);
        memset(back, GUARD, len + GUARD_LEN);
        begin(epoch, window.win, right);
        MPI_Put(data, len, MPI_BYTE, right, window.base[right] + 1, len, MPI_BYTE, window.win);
        end(epoch, window.win, right);
        CHECK(window.memory[0] == 0 && holds(window.memory + 1, len, left + len));
        begin(epoch, window.win, right);
        MPI_Get_c(back, len, MPI_BYTE, right, window.base[right] + 1, len, MPI_BYTE, window.win);
        end(epoch, window.win, right);
        CHECK(holds(back, len, rank + len) && untouched(back + len, GUARD_LEN));
    }
    free(data), free(back), drop(&window);
}

/* Every rank draws the same numbers, so each knows what all do. */
static int draw(int below) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (int)(state >> 33) % below;
}

enum { SPAN = 6000 };

/* A datatype of `count` distinct ints among SPAN, and the index of each. */
static MPI_Datatype random_type(int count, int *indices) {
    MPI_Datatype type;
    int block = count % 3 ? 1 : 3, stride = block + draw(2), first = draw(100), shape = draw(3);
    if (shape == 1) first = SPAN - block - first, stride = -stride;
    for (int at = 0; at < count; at++) indices[at] = first + at / block * stride + at % block;
    for (int at = 0; shape == 2 && at < count; at++) {
        int other = draw(count), moved = indices[at];
        indices[at] = indices[other], indices[other] = moved;
    }
    MPI_Type_create_indexed_block(count, 1, indices, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

/* In each epoch, every rank makes one call with random datatypes on the rank that is `shift` ahead. */
static void random_calls(enum Kind kind) {
    static int model[MAX_RANKS][SPAN], operands[SPAN], result[SPAN], expected[SPAN], here[SPAN], there[SPAN];
    Window window = make(kind, sizeof *model);
    memset(model, 0, sizeof model);
    for (int round = 0; round < 16 + 48 / SHRINK; round++) {
        int epoch = draw(EPOCHS), call = draw(6), shift = draw(size), count = 1 + draw(draw(2) ? 20 : 2800);
        int target = (rank + shift) % size, with_request = epoch >= LOCK && draw(2);
        MPI_Datatype mine = random_type(count, here), theirs = random_type(count, there);
        MPI_Op op = call == 4 ? MPI_REPLACE : call == 5 ? MPI_NO_OP : MPI_SUM;
        for (int at = 0; at < SPAN; at++) operands[at] = rank + round + at, result[at] = expected[at] = -1;
        for (int at = 0; call != 0 && call != 2 && at < count; at++) expected[here[at]] = model[target][there[at]];
        for (int origin = 0; origin < size; origin++)
            for (int at = 0; at < count; at++) {
                int *cell = &model[(origin + shift) % size][there[at]], operand = origin + round + here[at];
                *cell = call == 0 || call == 4 ? operand : call == 2 || call == 3 ? *cell + operand : *cell;
            }

        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Aint at = window.base[target];
        MPI_Win win = window.win;
        begin(epoch, win, target);
#define EITHER(plain, requested, ...) (with_request ? requested(__VA_ARGS__, &request) : plain(__VA_ARGS__))
        if (call == 0) EITHER(MPI_Put, MPI_Rput, operands, 1, mine, target, at, 1, theirs, win);
        if (call == 1) EITHER(MPI_Get, MPI_Rget, result, 1, mine, target, at, 1, theirs, win);
        if (call == 2) EITHER(MPI_Accumulate, MPI_Raccumulate, operands, 1, mine, target, at, 1, theirs, op, win);
        if (call >= 3)
            EITHER(MPI_Get_accumulate, MPI_Rget_accumulate, operands, 1, mine, result, 1, mine, target, at, 1, theirs, op, win);
        MPI_Type_free(&mine), MPI_Type_free(&theirs);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (with_request) CHECK(!memcmp(result, expected, sizeof result) && memset(operands, 0, sizeof operands));
        end(epoch, win, target);
        CHECK(!memcmp(result, expected, sizeof result) && !memcmp(window.memory, model[rank], sizeof *model));
    }
    drop(&window);
}

/* All ranks update the same elements of rank 0 at once: singly, as a long array, and under a lock. */
static void contention(enum Kind kind) {
    enum { ROUNDS = 64 / SHRINK, CELLS = 2500, SWAPPED = CELLS, LOCKED };
    static long ones[CELLS];
    Window window = make(kind, (LOCKED + 1) * sizeof(long));
    MPI_Aint base = window.base[0];
    long last = -1, drawn, *cells = (long *)window.memory;
    for (int at = 0; at < CELLS; at++) ones[at] = 1;
    MPI_Win_lock_all(0, window.win);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Fetch_and_op(ones, &drawn, MPI_LONG, 0, base, MPI_SUM, window.win);
        MPI_Accumulate(ones, CELLS, MPI_LONG, 0, base, CELLS, MPI_LONG, MPI_SUM, window.win);
        MPI_Win_flush_local(0, window.win);
        CHECK(drawn > last);
        last = drawn;
        for (long seen = 0, expected = -1, next; seen != expected; MPI_Win_flush(0, window.win)) {
            expected = seen, next = seen + 1;
            MPI_Compare_and_swap(&next, &expected, &seen, MPI_LONG, 0, base + SWAPPED * sizeof(long), window.win);
        }
    }
    MPI_Win_unlock_all(window.win);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Aint at = base + LOCKED * sizeof(long);
        MPI_Win_lock(round % 4 ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, 0, 0, window.win);
        MPI_Get(&drawn, 1, MPI_LONG, 0, at, 1, MPI_LONG, window.win);
        MPI_Win_flush_all(window.win);
        drawn++;
        if (round % 4) MPI_Put(&drawn, 1, MPI_LONG, 0, at, 1, MPI_LONG, window.win);
        MPI_Win_unlock(0, window.win);
    }
    MPI_Barrier(WORLD);
    long all = ROUNDS * size;
    CHECK(rank > 0 || (cells[0] == 2 * all && cells[SWAPPED] == all && cells[LOCKED] == all / 4 * 3));
    for (int at = 1; rank == 0 && at < CELLS; at++) CHECK(cells[at] == all);
    drop(&window);
}

/* The pairs have padding, which stays as it is. */
#define PAIRS(window, Value, datatype)                                                                   \
    do {                                                                                                 \
        struct { Value value; int index; } mine[9], old[9], *pairs = (void *)window.memory;              \
        memset(pairs, GUARD, sizeof mine);                                                               \
        for (int at = 0; at < 9; at++) {                                                                 \
            mine[at].value = (rank + at) % size, mine[at].index = rank;                                  \
            pairs[at].value = pairs[at].index = -1;                                                      \
        }                                                                                                \
        MPI_Win_fence(0, window.win);                                                                    \
        MPI_Get_accumulate(mine, 9, datatype, old, 9, datatype, 0, window.base[0], 9, datatype, MPI_MAXLOC, window.win); \
        MPI_Win_fence(0, window.win);                                                                    \
        for (int at = 0; at < 9; at++) {                                                                 \
            CHECK(old[at].index < 0 ? old[at].value == -1 : old[at].value == (old[at].index + at) % size); \
            CHECK(rank > 0 || (pairs[at].value == size - 1 && (pairs[at].index + at) % size == size - 1)); \
        }                                                                                                \
        CHECK(window.memory[sizeof(Value) < sizeof(int) ? sizeof(Value) : sizeof *pairs - 1] == GUARD);  \
    } while (0)

static void pairs(enum Kind kind) {
    Window window = make(kind, 512);
    PAIRS(window, short, MPI_SHORT_INT);
    PAIRS(window, double, MPI_DOUBLE_INT);
    drop(&window);
}

/* Rank 0 makes no call until the others have locked its window and changed it. */
static void passive_target(enum Kind kind) {
    Window window = make(kind, sizeof(int));
    int one = 1;
    if (rank == 0) {
        while (*(volatile int *)window.memory < size - 1) {}
    } else {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window.win);
        MPI_Accumulate(&one, 1, MPI_INT, 0, window.base[0], 1, MPI_INT, MPI_SUM, window.win);
        MPI_Win_unlock(0, window.win);
    }
    drop(&window);
}

/* A token goes round. Each rank polls for it with calls that have nothing to wait for, and must still serve the others. */
static void polling(enum Kind kind) {
    Window window = make(kind, sizeof(int));
    MPI_Win win = window.win;
    MPI_Request request;
    int right = (rank + 1) % size;
    MPI_Win_lock_all(0, win);
    for (int round = 1; round <= 3; round++) {
        for (int seen = 0; seen < round - (rank == 0);) {
            if (round == 3) {
                MPI_Rget_accumulate(NULL, 0, MPI_INT, &seen, 1, MPI_INT, rank, window.base[rank], 1, MPI_INT, MPI_NO_OP, win, &request);
                MPI_Wait(&request, MPI_STATUS_IGNORE);
            } else {
                round == 2 ? MPI_Win_flush(right, win) : MPI_Win_flush_local(right, win);
                seen = *(volatile int *)window.memory;
            }
        }
        MPI_Accumulate(&round, 1, MPI_INT, right, window.base[right], 1, MPI_INT, MPI_REPLACE, win);
        MPI_Win_flush(right, win);
    }
    MPI_Win_unlock_all(win);
    MPI_Win_fence(0, win);
    CHECK(*(int *)window.memory == 3);
    drop(&window);
}

/* On RDMA the update is a frame, and the get after the fence is a remote read that must not overtake it. */
static void one_fence_between_epochs(enum Kind kind) {
    Window window = make(kind, sizeof(int));
    int right = (rank + 1) % size, one = 1, sum;
    MPI_Win_fence(0, window.win);
    for (int round = 1; round <= 8; round++) {
        MPI_Accumulate(&one, 1, MPI_INT, right, window.base[right], 1, MPI_INT, MPI_SUM, window.win);
        MPI_Win_fence(0, window.win);
        MPI_Get(&sum, 1, MPI_INT, right, window.base[right], 1, MPI_INT, window.win);
        MPI_Win_fence(0, window.win);
        CHECK(sum == round);
    }
    drop(&window);
}

/* More accesses than an origin queues, and more gets than a target owes. */
static void many_in_one_epoch(enum Kind kind) {
    enum { CALLS = 1500 / SHRINK };
    static int back[CALLS];
    Window window = make(kind, sizeof back);
    int right = (rank + 1) % size;
    MPI_Win_fence(0, window.win);
    for (int at = 0; at < CALLS; at++) {
        MPI_Aint place = window.base[right] + at * sizeof(int);
        MPI_Accumulate(&at, 1, MPI_INT, right, place, 1, MPI_INT, MPI_REPLACE, window.win);
        MPI_Fetch_and_op(NULL, &back[at], MPI_INT, right, place, MPI_NO_OP, window.win);
    }
    MPI_Win_fence(0, window.win);
    for (int at = 0; at < CALLS; at++) CHECK(back[at] == at && ((int *)window.memory)[at] == at);
    drop(&window);
}

static void misuse(enum Kind kind) {
    Window window = make(kind, 64);
    MPI_Win win = window.win;
    int right = (rank + 1) % size, data[32] = {7};
    MPI_Aint base = window.base[right];
    char who[32];
    snprintf(who, sizeof who, "rank %d", right);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    FAILS(MPI_Put(data, 1, MPI_INT, right, base, 1, MPI_INT, win), MPI_ERR_RMA_SYNC, "4 bytes at offset");
    FAILS(MPI_Win_unlock(right, win), MPI_ERR_RMA_SYNC, "MPI_Win_lock");
    FAILS(MPI_Win_flush(right, win), MPI_ERR_RMA_SYNC, "MPI_Win_lock");
    FAILS(MPI_Win_complete(win), MPI_ERR_RMA_SYNC, "MPI_Win_start");
    FAILS(MPI_Win_wait(win), MPI_ERR_RMA_SYNC, "MPI_Win_post");
    FAILS(MPI_Win_lock(5, right, 0, win), MPI_ERR_LOCKTYPE, "5");
    FAILS(MPI_Win_lock(MPI_LOCK_SHARED, size, 0, win), MPI_ERR_RANK, "not in the window");
    FAILS(MPI_Win_fence(1, win), MPI_ERR_ASSERT, "1");

    MPI_Win_lock(MPI_LOCK_SHARED, right, 0, win);
    FAILS(MPI_Win_lock(MPI_LOCK_SHARED, right, 0, win), MPI_ERR_RMA_SYNC, "already");
    FAILS(MPI_Win_lock_all(0, win), MPI_ERR_RMA_SYNC, "MPI_Win_unlock");
    FAILS(MPI_Win_fence(0, win), MPI_ERR_RMA_SYNC, "MPI_Win_unlock");
    FAILS(MPI_Win_free(&win), MPI_ERR_RMA_SYNC, "MPI_Win_unlock");
    if (size > 1) FAILS(MPI_Get(data, 1, MPI_INT, rank, window.base[rank], 1, MPI_INT, win), MPI_ERR_RMA_SYNC, "epoch");
    FAILS(MPI_Put(data, 2, MPI_INT, right, base, 1, MPI_INT, win), MPI_ERR_TRUNCATE, "8 bytes");
    FAILS(MPI_Accumulate(data, 1, MPI_FLOAT, right, base, 1, MPI_FLOAT, MPI_BOR, win), MPI_ERR_OP, "MPI_FLOAT");
    FAILS(MPI_Accumulate(data, 2, MPI_INT, right, base, 1, MPI_DOUBLE, MPI_SUM, win), MPI_ERR_TYPE, "MPI_DOUBLE");
    FAILS(MPI_Compare_and_swap(data, data, data, MPI_FLOAT, right, base, win), MPI_ERR_TYPE, "MPI_FLOAT");
    CHECK(MPI_Put(data, 1, MPI_INT, MPI_PROC_NULL, -1, 1, MPI_INT, win) == MPI_SUCCESS);
    /* Only the target knows what it has attached, so a dynamic window's error comes with the flush. */
    for (int call = 0; call < 3; call++) {
        int code = call == 0   ? MPI_Put(data, 2, MPI_INT, right, base + 60, 2, MPI_INT, win)
                   : call == 1 ? MPI_Get(data, 2, MPI_INT, right, base + 60, 2, MPI_INT, win)
                               : MPI_Accumulate(data, 2, MPI_INT, right, base + 60, 2, MPI_INT, MPI_SUM, win);
        if (kind == DYNAMIC) code = MPI_Win_flush(right, win);
        FAILS(code, MPI_ERR_RMA_RANGE, who);
        FAILS(code, MPI_ERR_RMA_RANGE, kind == DYNAMIC ? "8 bytes at address 0x" : "8 bytes at offset 60");
    }
    if (kind != DYNAMIC) FAILS(MPI_Put(data, 1, MPI_INT, right, -1, 1, MPI_INT, win), MPI_ERR_DISP, "offset -1");
    CHECK(MPI_Win_unlock(right, win) == MPI_SUCCESS);
    MPI_Barrier(WORLD);
    CHECK(data[0] == 7 && window.memory[60] == 0);

    FAILS(MPI_Win_attach(win, window.memory, 8), kind == DYNAMIC ? MPI_ERR_RMA_ATTACH : MPI_ERR_RMA_FLAVOR, "");
    FAILS(MPI_Win_detach(win, data), kind == DYNAMIC ? MPI_ERR_BASE : MPI_ERR_RMA_FLAVOR, "");
    drop(&window);
}

static int deletions, handled;

static int count_deletion(MPI_Win win, int key, void *value, void *state) {
    (void)win, (void)key, (void)state;
    deletions += value == &deletions;
    return MPI_SUCCESS;
}

static void handle(MPI_Win *win, int *code, ...) { handled = *win != MPI_WIN_NULL ? *code : 0; }

static void *attribute(MPI_Win win, int key) {
    void *value;
    int found;
    MPI_Win_get_attr(win, key, &value, &found);
    CHECK(found);
    return value;
}

/* Each rank has its own size and unit. */
static void attributes_and_shared_parts(void) {
    MPI_Comm host;
    MPI_Win win;
    MPI_Info hints;
    MPI_Errhandler handler;
    MPI_Aint len;
    char text[MPI_MAX_OBJECT_NAME];
    int me, ranks, key, unit, found, text_len = sizeof text, *mine, *first;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, -rank, MPI_INFO_NULL, &host);
    MPI_Comm_rank(host, &me), MPI_Comm_size(host, &ranks);
    MPI_Info_create(&hints), MPI_Info_set(hints, "accumulate_ordering", "raw");
    MPI_Win_allocate_shared(me * sizeof(int), me + 1, hints, host, &mine, &win);
    MPI_Info_free(&hints);
    CHECK(attribute(win, MPI_WIN_BASE) == mine && *(MPI_Aint *)attribute(win, MPI_WIN_SIZE) == me * 4);
    CHECK(*(int *)attribute(win, MPI_WIN_DISP_UNIT) == me + 1 && *(int *)attribute(win, MPI_WIN_MODEL) == MPI_WIN_UNIFIED);
    CHECK(*(int *)attribute(win, MPI_WIN_CREATE_FLAVOR) == MPI_WIN_FLAVOR_SHARED);

    for (int at = 0; at < me; at++) mine[at] = me;
    MPI_Win_fence(0, win);
    MPI_Win_shared_query(win, MPI_PROC_NULL, &len, &unit, &first);
    CHECK(ranks == 1 ? len == 0 : len == 4 && unit == 2);
    for (int owner = 1; owner < ranks; owner++)
        for (int at = 0; at < owner; at++) CHECK(*first++ == owner);

    MPI_Win_get_info(win, &hints), MPI_Info_get_string(hints, "accumulate_ordering", &text_len, text, &found);
    CHECK(found && !strcmp(text, "raw") && MPI_Info_free(&hints) == MPI_SUCCESS);
    MPI_Win_set_name(win, "halo"), MPI_Win_get_name(MPI_Win_f2c(MPI_Win_c2f(win)), text, &text_len);
    CHECK(!strcmp(text, "halo"));
    MPI_Win_create_errhandler(handle, &handler), MPI_Win_set_errhandler(win, handler), MPI_Errhandler_free(&handler);
    CHECK(MPI_Win_unlock_all(win) != MPI_SUCCESS && is_error(handled, MPI_ERR_RMA_SYNC, "MPI_Win_unlock_all"));
    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, count_deletion, &key, NULL);
    MPI_Win_set_attr(win, key, &deletions), MPI_Win_free_keyval(&key), MPI_Win_free(&win);
    CHECK(deletions == 1);

    /* Where the parts need not be contiguous, an empty one has no address. */
    MPI_Info_create(&hints), MPI_Info_set(hints, "alloc_shared_noncontig", "true");
    MPI_Win_allocate_shared(me, 1, hints, host, &mine, &win), MPI_Info_free(&hints);
    MPI_Win_shared_query(win, 0, &len, &unit, &first);
    CHECK(len == 0 && first == NULL && (mine == NULL) == (me == 0) && MPI_Win_free(&win) == MPI_SUCCESS);

    /* One rank's failure is every rank's. */
    MPI_Comm_set_errhandler(host, MPI_ERRORS_RETURN);
    FAILS(MPI_Win_allocate(me ? 8 : 1L << 60, 1, MPI_INFO_NULL, host, &mine, &win), MPI_ERR_NO_MEM, "cannot allocate");
    FAILS(MPI_Win_create(&key, -1, 1, MPI_INFO_NULL, host, &win), MPI_ERR_SIZE, "-1");
    FAILS(MPI_Win_create(&key, 4, 0, MPI_INFO_NULL, host, &win), MPI_ERR_DISP, "unit 0");
    on_one_host = ranks == size;
    MPI_Comm_free(&host);
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    CHECK(size <= MAX_RANKS);
    MPI_Comm_group(WORLD, &everyone);
    attributes_and_shared_parts();
    void (*const checks[])(enum Kind) = {every_length, random_calls, contention, pairs, passive_target,
                                         polling, one_fence_between_epochs, many_in_one_epoch, misuse};
    for (int check = 0; check < LEN(checks); check++)
        for (int kind = 0; kind < KINDS; kind++) checks[check](kind);
    return finish();
}
