/* Attributes, names, info objects, error codes, handles as integers, and the life cycle. */
#include "harness.h"

#include <unistd.h>

static char deletions[16];

static int note_deletion(MPI_Comm comm, int key, void *value, void *state) {
    int finalized, comm_size;
    (void)key, (void)state;
    MPI_Finalized(&finalized);
    CHECK(!finalized && MPI_Comm_size(comm, &comm_size) == MPI_SUCCESS);
    strcat(deletions, value);
    return MPI_SUCCESS;
}

static int refuse_copy(MPI_Comm comm, int key, void *state, void *value, void *copy, int *copied) {
    (void)comm, (void)key, (void)state, (void)value, (void)copy, (void)copied;
    return MPI_ERR_OTHER;
}

static void attributes(void) {
    MPI_Comm comm, copy;
    int kept, dropped, refused, found, *number;
    char *value;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, note_deletion, &kept, NULL);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, note_deletion, &dropped, NULL);
    MPI_Comm_create_keyval(refuse_copy, MPI_COMM_NULL_DELETE_FN, &refused, NULL);
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_attr(comm, kept, "a");
    MPI_Comm_set_attr(comm, kept, "b");
    MPI_Comm_set_attr(comm, dropped, "c");
    MPI_Comm_dup(comm, &copy);
    MPI_Comm_get_attr(copy, dropped, &value, &found);
    CHECK(!found);
    MPI_Comm_get_attr(copy, kept, &value, &found);
    CHECK(found && *value == 'b');
    MPI_Comm_free(&copy);
    MPI_Comm_set_attr(comm, refused, NULL);
    FAILS(MPI_Comm_dup(comm, &copy), MPI_ERR_OTHER, "copy callback");
    FAILS(MPI_Type_set_attr(MPI_INT, kept, NULL), MPI_ERR_KEYVAL, "datatype");
    MPI_Comm_set_attr(MPI_COMM_SELF, kept, "y");
    MPI_Comm_set_attr(MPI_COMM_SELF, dropped, "x");
    MPI_Comm_free_keyval(&dropped);
    MPI_Comm_free(&comm);
    CHECK(!strcmp(deletions, "abbcb") && dropped == MPI_KEYVAL_INVALID);

    MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &number, &found);
    CHECK(found && *number == 2147483647);
    MPI_Comm_get_attr(WORLD, MPI_APPNUM, &number, &found);
    CHECK(found && *number == 0);
    FAILS(MPI_Comm_set_attr(WORLD, MPI_TAG_UB, NULL), MPI_ERR_KEYVAL, "501");
}

static int free_own_key(MPI_Comm comm, int key, void *value, void *calls) {
    (void)comm, (void)value;
    ++*(int *)calls;
    return MPI_Comm_free_keyval(&key);
}

/* A freed key lasts as long as any attribute uses it. */
static void key_freed_in_use(void) {
    MPI_Comm first, second;
    int key, found, calls = 0;
    void *value;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, free_own_key, &key, &calls);
    MPI_Comm_dup(WORLD, &first);
    MPI_Comm_set_attr(first, key, NULL);
    MPI_Comm_dup(first, &second);
    CHECK(MPI_Comm_free(&first) == MPI_SUCCESS);
    CHECK(MPI_Comm_get_attr(WORLD, key, &value, &found) == MPI_SUCCESS && !found);
    CHECK(MPI_Comm_free(&second) == MPI_SUCCESS && calls == 2);
    FAILS(MPI_Comm_get_attr(WORLD, key, &value, &found), MPI_ERR_KEYVAL, "not a key");
    FAILS(MPI_Comm_free_keyval(&key), MPI_ERR_KEYVAL, "not a key");
}

static int delete_and_set_again(MPI_Comm comm, int key, void *value, void *calls) {
    ++*(int *)calls;
    CHECK(MPI_Comm_delete_attr(comm, key) == MPI_SUCCESS);
    return MPI_Comm_set_attr(comm, key, value);
}

/* Whatever a delete callback does to its own attribute, it runs once and the attribute goes. */
static void callback_on_its_own_attribute(void) {
    MPI_Comm comm;
    int key, found, calls = 0;
    char *value;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, delete_and_set_again, &key, &calls);
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_attr(comm, key, "a");
    MPI_Comm_set_attr(comm, key, "b");
    CHECK(!MPI_Comm_get_attr(comm, key, &value, &found) && found && *value == 'b' && calls == 1);
    MPI_Comm_delete_attr(comm, key);
    CHECK(!MPI_Comm_get_attr(comm, key, &value, &found) && !found && calls == 2);
    MPI_Comm_set_attr(comm, key, "c");
    CHECK(MPI_Comm_free(&comm) == MPI_SUCCESS && calls == 3);
}

static int refusals;

static int refuse_deletion(MPI_Comm comm, int key, void *value, void *state) {
    (void)comm, (void)key, (void)value, (void)state;
    return refusals-- > 0 ? MPI_ERR_ARG : MPI_SUCCESS;
}

/* Callbacks that fail on one rank hold up no other. The last one fails in MPI_Finalize. */
static void failing_callbacks(void) {
    MPI_Comm comm, copy;
    MPI_Request request;
    int key;
    MPI_Comm_create_keyval(refuse_copy, refuse_deletion, &key, NULL);
    MPI_Comm_dup(WORLD, &comm);
    if (rank == 0) {
        MPI_Comm_set_attr(comm, key, NULL);
        FAILS(MPI_Comm_idup(comm, &copy, &request), MPI_ERR_OTHER, "copy callback");
    } else {
        CHECK(!MPI_Comm_idup(comm, &copy, &request) && !MPI_Wait(&request, MPI_STATUS_IGNORE));
    }
    CHECK(MPI_Barrier(comm) == MPI_SUCCESS);
    if (rank > 0) return;
    refusals = 1;
    FAILS(MPI_Comm_free(&comm), MPI_ERR_ARG, "delete callback");
    CHECK(MPI_Comm_free(&comm) == MPI_SUCCESS && refusals == -1);
    refusals = 100;
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
}

static void names(void) {
    char name[MPI_MAX_OBJECT_NAME], long_name[300] = {0};
    int len;
    MPI_Comm_get_name(WORLD, name, &len);
    CHECK(!strcmp(name, "MPI_COMM_WORLD") && len == 14);
    MPI_Type_get_name(MPI_2INT, name, &len);
    CHECK(!strcmp(name, "MPI_2INT"));
    MPI_Comm_set_name(WORLD, memset(long_name, 'x', 299));
    MPI_Comm_get_name(WORLD, name, &len);
    CHECK(len == MPI_MAX_OBJECT_NAME - 1 && name[len] == 0);
}

static void info_before_init(void) {
    MPI_Info info, copy;
    char text[MPI_MAX_INFO_KEY];
    int len = 4, found;
    MPI_Info_create(&info);
    MPI_Info_set(info, "gone", "1");
    MPI_Info_set(info, "colour", "red");
    MPI_Info_set(info, "colour", "yellow");
    MPI_Info_delete(info, "gone");
    MPI_Info_dup(info, &copy);
    MPI_Info_free(&info);
    MPI_Info_get_string(copy, "colour", &len, text, &found);
    CHECK(found && len == 7 && !strcmp(text, "yel"));
    MPI_Info_get_nthkey(copy, 0, text);
    CHECK(!strcmp(text, "colour"));
}

enum { DESCRIPTION_LEN = 16384 };

/* The keys and values of an info object, a line each. */
static char *describe(MPI_Info info, char *lines) {
    char key[MPI_MAX_INFO_KEY], value[MPI_MAX_INFO_VAL], *end = lines;
    int keys, found;
    MPI_Info_get_nkeys(info, &keys);
    for (int i = 0; i < keys; i++) {
        int len = sizeof value;
        MPI_Info_get_nthkey(info, i, key);
        MPI_Info_get_string(info, key, &len, value, &found);
        end += sprintf(end, "%s=%s\n", key, value);
    }
    return lines;
}

static void latin_1_is_kept(void) {
    static char lines[DESCRIPTION_LEN];
    MPI_Info info;
    int class, len;
    MPI_Info_create_env(1, (char *[]){"caf\xe9"}, &info);
    MPI_Info_set(info, "\xe4", "\xf6"), MPI_Info_set(info, "\xfc", "\xdf");
    CHECK(strstr(describe(info, lines), "command=caf\xe9\n") && strstr(lines, "\n\xe4=\xf6\n\xfc=\xdf\n"));
    MPI_Info_free(&info);
    MPI_Add_error_class(&class), MPI_Add_error_string(class, "d\xe9j\xe0");
    MPI_Error_string(class, lines, &len);
    CHECK(len == 4 && !strcmp(lines, "d\xe9j\xe0"));
    MPI_Remove_error_string(class), MPI_Remove_error_class(class);
}

/* How the process was started does not change, whatever it has done since. */
static void same_environment(void) {
    static char first[DESCRIPTION_LEN], now[DESCRIPTION_LEN];
    MPI_Info info;
    MPI_Info_create_env(0, NULL, &info);
    if (!*first) describe(info, first);
    CHECK(strstr(first, "\nmaxprocs=2\n") && strstr(first, "\nwdir=/"));
    CHECK(!strcmp(describe(info, now), first) && !strcmp(describe(MPI_INFO_ENV, now), first));
    MPI_Info_free(&info);
    MPI_Info_create_env(3, (char *[]){"other", "a", "b"}, &info);
    CHECK(strstr(describe(info, now), "command=other\nargv=a b\nmaxprocs=2\n"));
    MPI_Info_free(&info);
    CHECK(chdir("/") == 0);
}

/* Whether the communicator reports `wanted` for the key; with NULL, whether it reports nothing. */
static int reports(MPI_Comm comm, const char *key, const char *wanted) {
    MPI_Info info;
    char value[64];
    int len = sizeof value, found;
    MPI_Comm_get_info(comm, &info);
    MPI_Info_get_string(info, key, &len, value, &found);
    MPI_Info_free(&info);
    return wanted ? found && !strcmp(value, wanted) : !found;
}

static void communicator_hints(void) {
    const char *no_tag = "mpi_assert_no_any_tag", *exact = "mpi_assert_exact_length";
    const char *kinds = "mpi_assert_memory_alloc_kinds";
    MPI_Info info;
    MPI_Comm made[3], copy;
    MPI_Request request;
    MPI_Info_create(&info);
    MPI_Info_set(info, no_tag, "true"), MPI_Info_set(info, kinds, "system,mpi:alloc_mem");
    MPI_Info_set(info, "colour", "red");
    MPI_Comm_dup_with_info(WORLD, info, &made[0]);
    MPI_Comm_idup_with_info(WORLD, info, &made[1], &request), MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, info, &made[2]);
    MPI_Info_set(info, no_tag, "maybe"), MPI_Info_set(info, kinds, "cuda"), MPI_Info_set(info, exact, " true ");
    for (int i = 0; i < LEN(made); i++) {
        CHECK(reports(made[i], exact, "false") && reports(made[i], "colour", NULL));
        MPI_Comm_set_info(made[i], info);
        CHECK(reports(made[i], no_tag, "true") && reports(made[i], exact, "true"));
        CHECK(reports(made[i], kinds, "system,mpi:alloc_mem"));
        MPI_Comm_dup(made[i], &copy);
        CHECK(reports(copy, no_tag, "false") && reports(copy, kinds, NULL));
        MPI_Comm_free(&copy), MPI_Comm_free(&made[i]);
    }
    MPI_Info_free(&info);
}

static void error_codes(void) {
    int class, code, found, *last;
    MPI_Add_error_class(&class);
    MPI_Add_error_code(class, &code);
    MPI_Add_error_string(code, "the oven is cold");
    CHECK(is_error(code, class, "the oven is cold"));
    MPI_Comm_get_attr(WORLD, MPI_LASTUSEDCODE, &last, &found);
    CHECK(found && *last >= class && class > MPI_ERR_LASTCODE);
    FAILS(MPI_Remove_error_class(class), MPI_ERR_ARG, "still has codes");
    CHECK(!MPI_Remove_error_string(code) && !MPI_Remove_error_code(code) && !MPI_Remove_error_class(class));
    FAILS(MPI_Error_class(code, &class), MPI_ERR_ARG, "not an error code");
}

static void many_handles(void) {
    static MPI_Info infos[5000];
    for (int i = 0; i < LEN(infos); i++) MPI_Info_create(&infos[i]);
    for (int i = 0; i < LEN(infos); i++) {
        CHECK(MPI_Info_toint(infos[i]) >= 4096 && MPI_Info_fromint(MPI_Info_toint(infos[i])) == infos[i]);
        CHECK(MPI_Info_free(&infos[i]) == MPI_SUCCESS);
    }
    CHECK(MPI_Comm_toint(WORLD) == 0x101 && MPI_Type_fromint(0x209) == MPI_INT);
    CHECK(MPI_Win_fromint(MPI_Win_toint(MPI_WIN_NULL)) == MPI_WIN_NULL);
}

/* A profiler's wrapper sees the program's calls, and none that the library makes for itself. */
static int sends;

int MPI_Send(const void *data, int count, MPI_Datatype datatype, int to, int tag, MPI_Comm comm) {
    sends++;
    return PMPI_Send(data, count, datatype, to, tag, comm);
}

int main(void) {
    int initialized, finalized, value = 5;
    MPI_Initialized(&initialized);
    CHECK(!initialized);
    info_before_init();
    latin_1_is_kept();
    same_environment();
    start(MPI_THREAD_FUNNELED);
    same_environment();
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    attributes();
    key_freed_in_use();
    callback_on_its_own_attribute();
    failing_callbacks();
    names();
    communicator_hints();
    error_codes();
    many_handles();

    MPI_Send(&rank, 1, MPI_INT, rank, 0, WORLD);
    MPI_Recv(&value, 1, MPI_INT, rank, 0, WORLD, MPI_STATUS_IGNORE);
    meet(1 - rank);
    CHECK(sends == 1 && value == rank && MPI_Pcontrol(1, "more") == MPI_SUCCESS);

    CHECK(MPI_Finalize() == (rank == 0 ? MPI_ERR_ARG : MPI_SUCCESS));
    same_environment();
    MPI_Initialized(&initialized);
    MPI_Finalized(&finalized);
    CHECK(initialized && finalized && !strcmp(deletions, "abbcbxy"));
    if (rank == 0) puts("ok");
    return 0;
}
