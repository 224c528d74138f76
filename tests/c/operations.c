/* Reduction operations against C's own arithmetic. For any number of ranks. */
#include <complex.h>

#include "harness.h"

enum { COUNT = 67 };

/* `fill` is a value for item i of side `side`; `result` is in terms of the operands a and b. */
#define REDUCES(type, datatype, op, fill, result)                          \
    do {                                                                   \
        type sides[2][COUNT], expected[COUNT];                             \
        for (int i = 0; i < COUNT; i++) {                                  \
            for (int side = 0; side < 2; side++) sides[side][i] = fill;    \
            type a = sides[0][i], b = sides[1][i];                         \
            expected[i] = result;                                          \
        }                                                                  \
        MPI_Reduce_local(sides[0], sides[1], COUNT, datatype, op);         \
        for (int i = 0; i < COUNT; i++) CHECK(sides[1][i] == expected[i]); \
    } while (0)

#define WHOLE ((i * (5 + 2 * side)) % 11 - 4)

#define NUMBER(type, datatype, fill)                       \
    REDUCES(type, datatype, MPI_SUM, fill, a + b);         \
    REDUCES(type, datatype, MPI_PROD, fill, a * b);        \
    REDUCES(type, datatype, MPI_MIN, fill, a < b ? a : b); \
    REDUCES(type, datatype, MPI_MAX, fill, a > b ? a : b)

/* Sevenths need every bit of the format. */
#define REAL(type, datatype) NUMBER(type, datatype, WHOLE / (type)7)

#define INTEGER(type, datatype)                      \
    NUMBER(type, datatype, WHOLE);                   \
    REDUCES(type, datatype, MPI_BXOR, WHOLE, a ^ b); \
    REDUCES(type, datatype, MPI_LAND, WHOLE, a && b)

#define COMPLEX(type, datatype)                                      \
    REDUCES(type, datatype, MPI_SUM, WHOLE + I * (i - side), a + b); \
    REDUCES(type, datatype, MPI_PROD, WHOLE + I * (i - side), a * b)

#define PAIR(type, datatype)                                                                     \
    do {                                                                                         \
        struct { type value; int index; } left[] = {{-1, 5}, {2, 5}, {2, 5}, {3, 5}},            \
            low[] = {{2, 7}, {2, 7}, {2, 3}, {2, 7}}, high[] = {{2, 7}, {2, 7}, {2, 3}, {2, 7}}; \
        MPI_Reduce_local(left, low, 4, datatype, MPI_MINLOC);                                    \
        MPI_Reduce_local_c(left, high, 4, datatype, MPI_MAXLOC);                                 \
        CHECK(low[0].value == -1 && low[0].index == 5 && high[0].index == 7);                    \
        CHECK(low[1].index == 5 && high[1].index == 5);                                          \
        CHECK(low[2].index == 3 && high[2].index == 3);                                          \
        CHECK(high[3].value == 3 && high[3].index == 5 && low[3].index == 7);                    \
    } while (0)

static void predefined(void) {
    INTEGER(char, MPI_CHAR);
    INTEGER(signed char, MPI_SIGNED_CHAR);
    INTEGER(unsigned char, MPI_UNSIGNED_CHAR);
    INTEGER(short, MPI_SHORT);
    INTEGER(unsigned, MPI_UNSIGNED);
    INTEGER(long, MPI_LONG);
    INTEGER(unsigned long long, MPI_UNSIGNED_LONG_LONG);
    NUMBER(__int128, MPI_INTEGER16, WHOLE);
    REDUCES(_Bool, MPI_C_BOOL, MPI_LXOR, WHOLE > 0, a != b);
    REAL(float, MPI_FLOAT);
    REAL(double, MPI_DOUBLE_PRECISION);
    REAL(long double, MPI_LONG_DOUBLE);
#ifdef __FLT16_MAX__
    REAL(_Float16, MPI_REAL2);
#endif
#ifdef __FLT128_MAX__
    REAL(_Float128, MPI_REAL16);
    COMPLEX(_Float128 complex, MPI_COMPLEX32);
#endif
    COMPLEX(float complex, MPI_C_FLOAT_COMPLEX);
    COMPLEX(double complex, MPI_CXX_DOUBLE_COMPLEX);
    COMPLEX(long double complex, MPI_C_LONG_DOUBLE_COMPLEX);
    PAIR(short, MPI_SHORT_INT);
    PAIR(int, MPI_2INT);
    PAIR(long, MPI_LONG_INT);
    PAIR(float, MPI_FLOAT_INT);
    PAIR(double, MPI_DOUBLE_INT);
    PAIR(long double, MPI_LONG_DOUBLE_INT);
}

/* An item is a number and ten to the power of its digits. Joining them does not commute. */
static void join_c(void *in, void *inout, MPI_Count *count, MPI_Datatype *type) {
    long *left = in, *right = inout;
    int bytes = 0;
    MPI_Type_size(*type, &bytes);
    CHECK(bytes == 2 * sizeof(long));
    for (MPI_Count i = 0; i < 2 * *count; i += 2) {
        right[i] += left[i] * right[i + 1];
        right[i + 1] *= left[i + 1];
    }
}

static void join(void *in, void *inout, int *count, MPI_Datatype *type) {
    join_c(in, inout, &(MPI_Count){*count}, type);
}

static void user_defined(int large) {
    MPI_Op op;
    MPI_Datatype digits;
    MPI_Request request;
    int commutes;
    large ? MPI_Op_create_c(join_c, 0, &op) : MPI_Op_create(join, 0, &op);
    CHECK(!MPI_Op_commutative(op, &commutes) && !commutes);
    CHECK(!MPI_Op_commutative(MPI_SUM, &commutes) && commutes);
    MPI_Type_contiguous(2, MPI_LONG, &digits);
    MPI_Type_commit(&digits);
    long left[] = {1, 10, 23, 100}, right[] = {45, 100, 6, 10};
    MPI_Reduce_local(left, right, 2, digits, op);
    CHECK(right[0] == 145 && right[2] == 236);

    /* The function still gets a usable datatype after both handles are freed. */
    long mine[] = {rank + 1, 10}, all[2], expected = 0;
    MPI_Iallreduce(mine, all, 1, digits, op, WORLD, &request);
    MPI_Type_free(&digits);
    MPI_Op_free(&op);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 1; i <= size; i++) expected = 10 * expected + i;
    CHECK(all[0] == expected && op == MPI_OP_NULL);
}

static void mistakes(void) {
    double a = 1, b = 2;
    MPI_Op op = MPI_SUM;
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    FAILS(MPI_Reduce_local(&a, &b, 1, MPI_DOUBLE, MPI_BAND), MPI_ERR_OP, "MPI_BAND is not defined on MPI_DOUBLE");
    FAILS(MPI_Reduce_local(&a, &b, 1, MPI_DOUBLE, MPI_OP_NULL), MPI_ERR_OP, "MPI_OP_NULL");
    FAILS(MPI_Reduce_local(&a, &b, -1, MPI_DOUBLE, MPI_SUM), MPI_ERR_COUNT, "-1");
    FAILS(MPI_Reduce_local(MPI_IN_PLACE, &b, 1, MPI_DOUBLE, MPI_SUM), MPI_ERR_BUFFER, "0x1");
    FAILS(MPI_Reduce_local(&b, &b, 1, MPI_DOUBLE, MPI_SUM), MPI_ERR_BUFFER, "both operands");
    FAILS(MPI_Op_free(&op), MPI_ERR_OP, "predefined");
    FAILS(MPI_Op_create(NULL, 1, &op), MPI_ERR_ARG, "null");
    CHECK(!MPI_Reduce_local(NULL, NULL, 0, MPI_DOUBLE, MPI_SUM) && b == 2);
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    predefined();
    user_defined(0);
    user_defined(1);
    mistakes();
    return finish();
}
