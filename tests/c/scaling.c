/* scaling COUNT...: makes, uses and frees COUNT things of each kind, and checks what comes back.
 *
 * Under callgrind it dumps the instructions of each step, labelled "STEP COUNT".
 */
#include "harness.h"

#if __has_include(<valgrind/callgrind.h>)
#include <valgrind/callgrind.h>
#else
#define CALLGRIND_DUMP_STATS_AT(label) (void)(label)
#endif

static int count;

/* Ends a step. */
static void counted(const char *step) {
    char label[100];
    snprintf(label, sizeof label, "%s %d", step, count);
    CALLGRIND_DUMP_STATS_AT(label);
}

/* Visits every index once, far from both ends most of the time. The factor is a prime above any count. */
static int shuffled(int i) { return (int)(i * 2654435761ull % (unsigned)count); }

static int deleted_below;

/* The values are indices, and the newest attribute must go first. */
static int check_order(MPI_Comm comm, int key, void *value, void *state) {
    (void)comm, (void)key, (void)state;
    CHECK(deleted_below < 0 || (size_t)value == (size_t)--deleted_below);
    return MPI_SUCCESS;
}

static void attributes(void) {
    int *keys = malloc(count * sizeof *keys), found;
    void *value;
    MPI_Comm comm, copy;
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    FOR(i, count) MPI_Comm_create_keyval(MPI_COMM_DUP_FN, check_order, &keys[i], NULL);
    counted("make keys");
    FOR(i, count) MPI_Comm_set_attr(comm, keys[shuffled(i)], (void *)(size_t)i);
    counted("set attributes");
    FOR(i, count) CHECK(!MPI_Comm_get_attr(comm, keys[shuffled(i)], &value, &found) && found && (size_t)value == (size_t)i);
    counted("get attributes");
    MPI_Comm_dup(comm, &copy);
    counted("copy attributes");
    deleted_below = count;
    MPI_Comm_free(&copy);
    CHECK(deleted_below == 0);
    counted("free with attributes");
    deleted_below = -1;
    FOR(i, count) MPI_Comm_set_attr(comm, keys[i], NULL);
    counted("replace attributes");
    FOR(i, count) MPI_Comm_delete_attr(comm, keys[shuffled(i)]);
    counted("delete attributes");
    FOR(i, count) MPI_Comm_free_keyval(&keys[i]);
    counted("free keys");
    MPI_Comm_free(&comm);
    free(keys);
}

static const char *decimal(int number) {
    static char text[16];
    snprintf(text, sizeof text, "%d", number);
    return text;
}

static void info_keys(void) {
    char text[MPI_MAX_INFO_KEY];
    int len, found;
    MPI_Info info, copy;
    MPI_Info_create(&info);
    FOR(i, count) MPI_Info_set(info, decimal(i), decimal(i));
    counted("set info keys");
    FOR(i, count) {
        len = sizeof text;
        CHECK(!MPI_Info_get_string(info, decimal(i), &len, text, &found) && found && atoi(text) == i);
    }
    counted("get info values");
    MPI_Info_dup(info, &copy);
    FOR(i, count) MPI_Info_delete(copy, decimal(shuffled(i)));
    CHECK(!MPI_Info_get_nkeys(copy, &len) && len == 0);
    counted("delete info keys");
    /* Keeps one key in five. The others close up, in their order. */
    for (int i = 0, kept = 0; i < count; i++) {
        CHECK(!MPI_Info_get_nthkey(info, kept, text) && atoi(text) == i);
        if (i % 5) MPI_Info_delete(info, text);
        else kept++;
    }
    for (int i = 0; i < count; i += 5) CHECK(!MPI_Info_get_nthkey(info, i / 5, text) && atoi(text) == i);
    counted("filter info keys");
    MPI_Info_free(&info), MPI_Info_free(&copy);
}

static void error_codes(void) {
    int *codes = malloc(count * sizeof *codes), class;
    MPI_Add_error_class(&class);
    FOR(i, count) MPI_Add_error_code(class, &codes[i]);
    counted("add error codes");
    FOR(i, count) MPI_Remove_error_code(codes[shuffled(i)]);
    counted("remove error codes");
    MPI_Remove_error_class(class);
    free(codes);
}

static void handles(void) {
    MPI_Comm *comms = malloc(count * sizeof *comms);
    MPI_Group *groups = malloc(count * sizeof *groups);
    FOR(i, count) MPI_Comm_dup(MPI_COMM_SELF, &comms[i]), MPI_Comm_set_name(comms[i], decimal(i));
    FOR(i, count) MPI_Comm_group(comms[i], &groups[i]);
    counted("make communicators and groups");
    FOR(i, count) CHECK(MPI_Comm_fromint(MPI_Comm_toint(comms[i])) == comms[i]);
    FOR(i, count) MPI_Comm_free(&comms[shuffled(i)]), MPI_Group_free(&groups[shuffled(i)]);
    counted("free communicators and groups");
    free(comms), free(groups);
}

static void requests(void) {
    MPI_Request *all = malloc(count * sizeof *all);
    FOR(i, count) MPI_Recv_init(NULL, 0, MPI_INT, 0, i, MPI_COMM_SELF, &all[i]);
    MPI_Startall(count, all);
    FOR(i, count) MPI_Send(NULL, 0, MPI_INT, 0, shuffled(i), MPI_COMM_SELF);
    MPI_Waitall(count, all, MPI_STATUSES_IGNORE);
    FOR(i, count) MPI_Request_free(&all[i]);
    counted("persistent requests");
    FOR(i, count) MPI_Grequest_start(NULL, NULL, NULL, NULL, &all[i]);
    FOR(i, count) MPI_Grequest_complete(all[shuffled(i)]);
    MPI_Waitall(count, all, MPI_STATUSES_IGNORE);
    counted("generalized requests");
    free(all);
}

/* The shapes of a struct that holds the one before it and one new member. */
enum { INNER_FIRST, INNER_LAST, ABUTTING };

/* Level `i` owns the int at place `i`, as a whole or in part, so nothing overlaps. */
static void nested_struct(int shape, const char *name) {
    char step[80];
#define STEP(verb) (snprintf(step, sizeof step, verb " %s", name), counted(step))
    const int bytes = count * 4;
    unsigned char *data = malloc(bytes), *copy = calloc(bytes, 1), *packed = malloc(bytes);
    MPI_Datatype whole;
    MPI_Status status;
    MPI_Aint position = 0;
    int elements;
    fill(data, bytes, 0);
    MPI_Type_contiguous(0, MPI_INT, &whole);
    FOR(i, count) {
        const int inner = shape == INNER_LAST;
        MPI_Datatype types[2];
        MPI_Aint places[2];
        types[inner] = whole, places[inner] = 0;
        types[!inner] = shape == ABUTTING ? (i % 2 ? MPI_INT : MPI_FLOAT) : (i % 2 ? MPI_SHORT : MPI_BYTE);
        places[!inner] = 4 * i;
        MPI_Type_create_struct(2, (int[]){1, 1}, places, types, &whole);
        MPI_Type_commit(&whole);
        MPI_Type_free(&types[inner]);
    }
    STEP("commit");
    MPI_Sendrecv(data, 1, whole, 0, 0, copy, 1, whole, 0, 0, MPI_COMM_SELF, &status);
    CHECK(!MPI_Get_elements(&status, whole, &elements) && elements == count);
    FOR(i, count) CHECK(copy[4 * i] == data[4 * i] && copy[4 * i + 3] == (shape == ABUTTING ? data[4 * i + 3] : 0));
    STEP("send");
    MPI_Pack_external("external32", data, 1, whole, packed, bytes, &position);
    CHECK(position == bytes_in(&status));
    position = 0;
    MPI_Unpack_external("external32", packed, bytes, &position, memset(copy, 0, bytes), 1, whole);
    FOR(i, count) CHECK(copy[4 * i] == data[4 * i]);
    STEP("convert");
    /* Goes down half of the levels, so that the last call frees the rest at once. */
    for (int i = count - 1; i >= count / 2; i--) {
        int integers[3];
        MPI_Aint places[2];
        MPI_Datatype types[2];
        MPI_Type_get_contents(whole, 3, 2, 2, integers, places, types);
        CHECK(places[shape != INNER_LAST] == 4 * i);
        MPI_Type_free(&whole);
        whole = types[shape == INNER_LAST];
    }
    MPI_Type_free(&whole);
    STEP("decode and free");
    free(data), free(copy), free(packed);
}

int main(int argc, char **argv) {
    start(MPI_THREAD_SINGLE);
    counted("start");
    for (int i = 1; i < argc; i++) {
        count = atoi(argv[i]);
        attributes();
        info_keys();
        error_codes();
        handles();
        requests();
        nested_struct(INNER_FIRST, "a struct nested in its first member");
        nested_struct(INNER_LAST, "a struct nested in its last member");
        nested_struct(ABUTTING, "a nested struct without gaps");
    }
    return finish();
}
