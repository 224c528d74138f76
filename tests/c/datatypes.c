/* The datatype calls, as a C program sees them. For any number of ranks. */
#include <limits.h>
#include <stddef.h>

#include "harness.h"

#define SAME(array, type, ...) CHECK(!memcmp(array, (type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__})))

static int numbers[64];

static void has_bounds(MPI_Datatype type, int bytes, MPI_Aint lb, MPI_Aint extent, MPI_Aint true_lb,
                       MPI_Aint true_extent) {
    int found;
    MPI_Aint plain[4];
    MPI_Count large[5], old[5];
    MPI_Type_size(type, &found);
    MPI_Type_get_extent(type, plain, plain + 1);
    MPI_Type_get_true_extent(type, plain + 2, plain + 3);
    MPI_Type_get_extent_c(type, large, large + 1);
    MPI_Type_get_true_extent_c(type, large + 2, large + 3);
    MPI_Type_size_c(type, large + 4);
    MPI_Type_get_extent_x(type, old, old + 1);
    MPI_Type_get_true_extent_x(type, old + 2, old + 3);
    MPI_Type_size_x(type, old + 4);
    CHECK(found == bytes);
    SAME(plain, MPI_Aint, lb, extent, true_lb, true_extent);
    SAME(large, MPI_Count, lb, extent, true_lb, true_extent, bytes);
    SAME(old, MPI_Count, lb, extent, true_lb, true_extent, bytes);
}

/* The last type's contents. */
static int integers[16];
static MPI_Aint addresses[4];
static MPI_Count counts[16];

/* Checks the envelope and which of `numbers` the type selects, fetches its contents, and frees it. */
static void check_type(MPI_Datatype type, int combiner, const char *envelope, const char *selection) {
    MPI_Count n[4];
    MPI_Datatype items[2];
    char text[100] = "";
    int found, packed[16], position = 0;
    MPI_Type_get_envelope_c(type, n, n + 1, n + 2, n + 3, &found);
    sprintf(text, "%d %d %d %d", (int)n[0], (int)n[1], (int)n[2], (int)n[3]);
    CHECK(found == combiner && !strcmp(text, envelope));
    MPI_Type_get_contents_c(type, n[0], n[1], n[2], n[3], integers, addresses, counts, items);
    CHECK(items[0] == MPI_INT);

    MPI_Type_commit(&type);
    MPI_Pack(numbers, 1, type, packed, sizeof packed, &position, WORLD);
    for (int i = 0, at = 0; i < position / 4; i++) at += sprintf(text + at, i ? " %d" : "%d", packed[i]);
    CHECK(!strcmp(text, selection));
    MPI_Type_free(&type);
    CHECK(type == MPI_DATATYPE_NULL);
}

static void constructors(void) {
    MPI_Datatype type, ints[] = {MPI_INT, MPI_INT};
    int lens[] = {2, 1}, steps[] = {5, 1};
    MPI_Aint bytes[] = {20, 4};
    MPI_Count large_lens[] = {2, 1}, large_steps[] = {5, 1}, large_bytes[] = {20, 4};

    MPI_Type_dup(MPI_INT, &type);
    check_type(type, MPI_COMBINER_DUP, "0 0 0 1", "0");

    MPI_Type_contiguous(3, MPI_INT, &type);
    check_type(type, MPI_COMBINER_CONTIGUOUS, "1 0 0 1", "0 1 2");
    MPI_Type_contiguous_c(3, MPI_INT, &type);
    check_type(type, MPI_COMBINER_CONTIGUOUS, "0 0 1 1", "0 1 2");
    CHECK(integers[0] == 3 && counts[0] == 3);

    MPI_Type_vector(3, 2, 4, MPI_INT, &type);
    check_type(type, MPI_COMBINER_VECTOR, "3 0 0 1", "0 1 4 5 8 9");
    SAME(integers, int, 3, 2, 4);
    MPI_Type_vector_c(3, 2, 4, MPI_INT, &type);
    check_type(type, MPI_COMBINER_VECTOR, "0 0 3 1", "0 1 4 5 8 9");
    SAME(counts, MPI_Count, 3, 2, 4);

    MPI_Type_create_hvector(2, 1, 12, MPI_INT, &type);
    check_type(type, MPI_COMBINER_HVECTOR, "2 1 0 1", "0 3");
    CHECK(integers[0] == 2 && integers[1] == 1 && addresses[0] == 12);
    MPI_Type_create_hvector_c(2, 1, 12, MPI_INT, &type);
    check_type(type, MPI_COMBINER_HVECTOR, "0 0 3 1", "0 3");
    SAME(counts, MPI_Count, 2, 1, 12);

    MPI_Type_indexed(2, lens, steps, MPI_INT, &type);
    check_type(type, MPI_COMBINER_INDEXED, "5 0 0 1", "5 6 1");
    SAME(integers, int, 2, 2, 1, 5, 1);
    MPI_Type_indexed_c(2, large_lens, large_steps, MPI_INT, &type);
    check_type(type, MPI_COMBINER_INDEXED, "0 0 5 1", "5 6 1");
    SAME(counts, MPI_Count, 2, 2, 1, 5, 1);

    MPI_Type_create_hindexed(2, lens, bytes, MPI_INT, &type);
    check_type(type, MPI_COMBINER_HINDEXED, "3 2 0 1", "5 6 1");
    SAME(addresses, MPI_Aint, 20, 4);
    MPI_Type_create_hindexed_c(2, large_lens, large_bytes, MPI_INT, &type);
    check_type(type, MPI_COMBINER_HINDEXED, "0 0 5 1", "5 6 1");
    SAME(counts, MPI_Count, 2, 2, 1, 20, 4);

    MPI_Type_create_indexed_block(2, 3, steps, MPI_INT, &type);
    check_type(type, MPI_COMBINER_INDEXED_BLOCK, "4 0 0 1", "5 6 7 1 2 3");
    SAME(integers, int, 2, 3, 5, 1);
    MPI_Type_create_indexed_block_c(2, 3, large_steps, MPI_INT, &type);
    check_type(type, MPI_COMBINER_INDEXED_BLOCK, "0 0 4 1", "5 6 7 1 2 3");

    MPI_Type_create_hindexed_block(2, 1, bytes, MPI_INT, &type);
    check_type(type, MPI_COMBINER_HINDEXED_BLOCK, "2 2 0 1", "5 1");
    MPI_Type_create_hindexed_block_c(2, 1, large_bytes, MPI_INT, &type);
    check_type(type, MPI_COMBINER_HINDEXED_BLOCK, "0 0 4 1", "5 1");
    SAME(counts, MPI_Count, 2, 1, 20, 4);

    MPI_Type_create_struct(2, lens, bytes, ints, &type);
    check_type(type, MPI_COMBINER_STRUCT, "3 2 0 2", "5 6 1");
    MPI_Type_create_struct_c(2, large_lens, large_bytes, ints, &type);
    check_type(type, MPI_COMBINER_STRUCT, "0 0 5 2", "5 6 1");

    MPI_Type_create_resized(MPI_INT, -4, 12, &type);
    has_bounds(type, 4, -4, 12, 0, 4);
    check_type(type, MPI_COMBINER_RESIZED, "0 2 0 1", "0");
    SAME(addresses, MPI_Aint, -4, 12);
    MPI_Type_create_resized_c(MPI_INT, -4, 12, &type);
    check_type(type, MPI_COMBINER_RESIZED, "0 0 2 1", "0");
    SAME(counts, MPI_Count, -4, 12);
}

static void arrays(void) {
    MPI_Datatype type;
    MPI_Type_create_subarray(2, (int[]){4, 5}, (int[]){2, 2}, (int[]){1, 3}, MPI_ORDER_C, MPI_INT, &type);
    has_bounds(type, 16, 0, 80, 32, 28);
    check_type(type, MPI_COMBINER_SUBARRAY, "8 0 0 1", "8 9 13 14");
    SAME(integers, int, 2, 4, 5, 2, 2, 1, 3, MPI_ORDER_C);
    MPI_Count sizes[] = {4, 5}, lens[] = {2, 2}, starts[] = {1, 3};
    MPI_Type_create_subarray_c(2, sizes, lens, starts, MPI_ORDER_FORTRAN, MPI_INT, &type);
    check_type(type, MPI_COMBINER_SUBARRAY, "2 0 6 1", "13 14 17 18");
    SAME(integers, int, 2, MPI_ORDER_FORTRAN);
    SAME(counts, MPI_Count, 4, 5, 2, 2, 1, 3);

    int deals[] = {MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC}, blocks[] = {MPI_DISTRIBUTE_DFLT_DARG, 2};
    MPI_Type_create_darray(4, 2, 2, (int[]){4, 5}, deals, blocks, (int[]){2, 2}, MPI_ORDER_C, MPI_INT, &type);
    check_type(type, MPI_COMBINER_DARRAY, "12 0 0 1", "10 11 14 15 16 19");
    SAME(integers, int, 4, 2, 2, 4, 5, deals[0], deals[1], blocks[0], 2, 2, 2, MPI_ORDER_C);
    MPI_Type_create_darray_c(4, 1, 2, sizes, deals, blocks, (int[]){2, 2}, MPI_ORDER_FORTRAN, MPI_INT, &type);
    check_type(type, MPI_COMBINER_DARRAY, "10 0 2 1", "8 9 12 13");
    SAME(integers, int, 4, 1, 2, deals[0], deals[1], blocks[0], 2, 2, 2, MPI_ORDER_FORTRAN);
}

/* C's own layout is the reference for padding. */
#define LAID_OUT_AS_IN_C(first, first_type, second, second_type, pair)                                \
    do {                                                                                              \
        typedef struct { first a; second b; } both;                                                   \
        MPI_Datatype type = pair, parts[] = {first_type, second_type};                                \
        MPI_Aint at[] = {0, offsetof(both, b)};                                                       \
        if (pair == MPI_DATATYPE_NULL) MPI_Type_create_struct(2, (int[]){1, 1}, at, parts, &type);    \
        has_bounds(type, sizeof(first) + sizeof(second), 0, sizeof(both), 0, at[1] + sizeof(second)); \
        MPI_Type_get_value_index(first_type, second_type, &type);                                     \
        CHECK(type == pair);                                                                          \
    } while (0)

static void padding(void) {
    LAID_OUT_AS_IN_C(short, MPI_SHORT, int, MPI_INT, MPI_SHORT_INT);
    LAID_OUT_AS_IN_C(double, MPI_DOUBLE, int, MPI_INT, MPI_DOUBLE_INT);
    LAID_OUT_AS_IN_C(long double, MPI_LONG_DOUBLE, int, MPI_INT, MPI_LONG_DOUBLE_INT);
    LAID_OUT_AS_IN_C(long double, MPI_LONG_DOUBLE, char, MPI_CHAR, MPI_DATATYPE_NULL);
    LAID_OUT_AS_IN_C(float _Complex, MPI_C_FLOAT_COMPLEX, char, MPI_CHAR, MPI_DATATYPE_NULL);
    LAID_OUT_AS_IN_C(wchar_t, MPI_WCHAR, _Bool, MPI_C_BOOL, MPI_DATATYPE_NULL);
}

/* Variables at their addresses go round a ring, with types that are freed on the way. */
static void scattered_variables(void) {
    static double far;
    int near[3] = {rank, -1, rank + 1}, count, position = 0;
    struct { int a, b; double c; } got;
    MPI_Datatype ends, variables, items[2];
    MPI_Aint at[2];
    MPI_Request request;
    MPI_Status status;
    far = rank + 0.5;
    MPI_Get_address(near, at);
    MPI_Get_address(&far, at + 1);
    CHECK(MPI_Aint_add(at[0], MPI_Aint_diff(at[1], at[0])) == (MPI_Aint)&far);
    MPI_Type_vector(2, 1, 2, MPI_INT, &ends);
    MPI_Type_create_struct(2, (int[]){1, 1}, at, (MPI_Datatype[]){ends, MPI_DOUBLE}, &variables);
    MPI_Type_free(&ends);
    MPI_Type_commit(&variables);
    MPI_Type_get_contents(variables, 3, 2, 2, integers, addresses, items);
    has_bounds(items[0], 8, 0, 12, 0, 12);
    MPI_Type_free(&items[0]);

    int before = (rank + size - 1) % size;
    MPI_Type_dup(variables, &ends);
    MPI_Isend(MPI_BOTTOM, 1, ends, (rank + 1) % size, 0, WORLD, &request);
    MPI_Type_free(&ends);
    MPI_Recv(&got, sizeof got, MPI_PACKED, before, 0, WORLD, &status);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Get_elements(&status, variables, &count);
    CHECK(count == 3);
    MPI_Unpack(&got, sizeof got, &position, MPI_BOTTOM, 1, variables, WORLD);
    SAME(near, int, before, -1, before + 1);
    CHECK(far == before + 0.5 && position == sizeof got);
    MPI_Type_free(&variables);
}

/* Long enough to be cut into pieces, which then end within blocks. */
static void long_message(void) {
    enum { BLOCKS = 60000 };
    static int out[5 * BLOCKS], in[4 * BLOCKS];
    MPI_Datatype forwards, backwards;
    MPI_Type_vector(BLOCKS, 3, 5, MPI_INT, &forwards);
    MPI_Type_vector(BLOCKS, 3, -4, MPI_INT, &backwards);
    MPI_Type_commit(&forwards);
    MPI_Type_commit(&backwards);
    for (int i = 0; i < 5 * BLOCKS; i++) out[i] = i + 1;
    MPI_Sendrecv(out, 1, forwards, (rank + 1) % size, 0, in + 4 * (BLOCKS - 1), 1, backwards,
                 (rank + size - 1) % size, 0, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < 4 * BLOCKS; i++) CHECK(in[i] == (i % 4 == 3 ? 0 : 5 * (BLOCKS - 1 - i / 4) + i % 4 + 1));
    MPI_Type_free(&forwards);
    MPI_Type_free(&backwards);
}

static void portable_form(void) {
    typedef struct { long whole; struct { short value; int index; } pair; long double real; } record;
    record in[2] = {{-2, {3, 4}, -1.5L}, {5, {6, 7}, 1 / 3.0L}}, out[2] = {0};
    MPI_Aint at[] = {0, offsetof(record, pair), offsetof(record, real)}, len, position = 0;
    MPI_Datatype type, parts[] = {MPI_LONG, MPI_SHORT_INT, MPI_LONG_DOUBLE};
    unsigned char packed[52];
    MPI_Type_create_struct(3, (int[]){1, 1, 1}, at, parts, &type);
    MPI_Type_commit(&type);
    MPI_Pack_external_size("external32", 2, type, &len);
    MPI_Pack_external("external32", in, 2, type, packed, sizeof packed, &position);
    CHECK(len == sizeof packed && position == len);
    SAME(packed, unsigned char, 0xff, 0xff, 0xff, 0xfe, 0, 3, 0, 0, 0, 4, 0xbf, 0xff, 0x80, 0);
    position = 0;
    MPI_Unpack_external("external32", packed, len, &position, out, 2, type);
    for (int i = 0; i < 2; i++)
        CHECK(out[i].whole == in[i].whole && out[i].pair.index == in[i].pair.index && out[i].real == in[i].real);
    MPI_Type_free(&type);

    /* A third with all 113 digits, which is rounded where long double has fewer. */
    memset(packed + 38, 0x55, 14);
    position = 36;
    MPI_Unpack_external("external32", packed, len, &position, &out[0].real, 1, MPI_LONG_DOUBLE);
    CHECK(out[0].real == 1 / 3.0L);
}

static void counting(void) {
    MPI_Datatype mixed, huge, empty, matched;
    MPI_Status status;
    MPI_Count large;
    int count;
    MPI_Type_create_struct(2, (int[]){2, 1}, (MPI_Aint[]){0, 8}, (MPI_Datatype[]){MPI_SHORT, MPI_DOUBLE}, &mixed);
    MPI_Type_commit(&mixed);
    MPI_Status_set_elements(&status, mixed, 4);
    CHECK(!MPI_Get_count(&status, MPI_BYTE, &count) && count == 14);
    CHECK(!MPI_Get_count(&status, mixed, &count) && count == MPI_UNDEFINED);
    CHECK(!MPI_Get_elements_x(&status, mixed, &large) && large == 4);
    CHECK(!MPI_Get_elements(&status, MPI_INT, &count) && count == MPI_UNDEFINED);

    MPI_Type_contiguous(0, MPI_INT, &empty);
    MPI_Type_commit(&empty);
    MPI_Status_set_elements_x(&status, MPI_INT, 0);
    CHECK(!MPI_Get_count(&status, empty, &count) && count == 0);

    MPI_Count many = 3LL * INT_MAX;
    MPI_Type_contiguous_c(many, MPI_SHORT, &huge);
    MPI_Type_commit(&huge);
    MPI_Status_set_elements_c(&status, MPI_SHORT, many);
    CHECK(!MPI_Get_count(&status, MPI_SHORT, &count) && count == MPI_UNDEFINED);
    CHECK(!MPI_Get_count_c(&status, huge, &large) && large == 1);
    CHECK(!MPI_Get_elements_c(&status, huge, &large) && large == many);
    CHECK(!MPI_Type_size(huge, &count) && count == MPI_UNDEFINED);
    CHECK(!MPI_Pack_size(1, huge, WORLD, &count) && count == MPI_UNDEFINED);
    CHECK(!MPI_Pack_size_c(2, huge, WORLD, &large) && large == 4 * many);
    CHECK(!MPI_Type_match_size(MPI_TYPECLASS_REAL, 8, &matched) && matched == MPI_REAL8);
}

static void mistakes(void) {
    MPI_Datatype type = MPI_INT, stale;
    int packed[2], position = 4, n;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    FAILS(MPI_Type_free(&type), MPI_ERR_TYPE, "predefined");
    FAILS(MPI_Type_contiguous(-1, MPI_INT, &type), MPI_ERR_COUNT, "-1");
    FAILS(MPI_Type_vector(1, -1, 1, MPI_INT, &type), MPI_ERR_ARG, "block length -1");
    FAILS(MPI_Type_contiguous(1, MPI_DATATYPE_NULL, &type), MPI_ERR_TYPE, "MPI_DATATYPE_NULL");
    FAILS(MPI_Type_contiguous_c(LLONG_MAX, MPI_INT, &type), MPI_ERR_ARG, "address space");
    FAILS(MPI_Type_indexed(2, NULL, NULL, MPI_INT, &type), MPI_ERR_ARG, "null");
    FAILS(MPI_Type_create_subarray(1, (int[]){4}, (int[]){2}, (int[]){1}, 0, MPI_INT, &type), MPI_ERR_ARG, "order 0");
    FAILS(MPI_Type_match_size(MPI_TYPECLASS_REAL, 3, &type), MPI_ERR_ARG, "3 bytes");
    FAILS(MPI_Type_get_contents(MPI_INT, 1, 1, 1, integers, addresses, &type), MPI_ERR_TYPE, "no contents");
    FAILS(MPI_Pack(numbers, 2, MPI_INT, packed, sizeof packed, &position, WORLD), MPI_ERR_TRUNCATE, "4 left");
    FAILS(MPI_Unpack(packed, sizeof packed, &position, numbers, 2, MPI_INT, WORLD), MPI_ERR_TRUNCATE, "4 left");
    FAILS(MPI_Pack(NULL, 1, MPI_INT, packed, sizeof packed, &position, WORLD), MPI_ERR_BUFFER, "0x0");
    FAILS(MPI_Pack_external_size("xdr", 1, MPI_INT, addresses), MPI_ERR_UNSUPPORTED_DATAREP, "xdr");
    CHECK(position == 4);

    MPI_Type_contiguous_c(1, MPI_INT, &type);
    FAILS(MPI_Pack(numbers, 1, type, packed, sizeof packed, &position, WORLD), MPI_ERR_TYPE, "MPI_Type_commit");
    FAILS(MPI_Type_get_envelope(type, &n, &n, &n, &n), MPI_ERR_TYPE, "_c form");
    FAILS(MPI_Type_get_contents_c(type, 0, 0, 0, 1, integers, addresses, counts, &stale), MPI_ERR_ARG, "0 of 1 large counts");
    stale = type;
    MPI_Type_free(&type);
    FAILS(MPI_Type_size(stale, &n), MPI_ERR_TYPE, "freed");
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    for (int i = 0; i < 64; i++) numbers[i] = i;
    constructors();
    arrays();
    padding();
    scattered_variables();
    long_message();
    portable_form();
    counting();
    mistakes();
    return finish();
}
