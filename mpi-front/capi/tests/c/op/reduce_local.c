// Predefined operations give what the C compiler does, and user operations see their own layout.
// ranks: 1
// transports: shm
#include "check.h"
#include <complex.h>
#include <limits.h>

enum { COUNT = 37 };

/* `expression` combines a and b. */
#define CHECK_OP(T, type, op, first, second, expression)                                           \
    do {                                                                                           \
        T in[COUNT], in_out[COUNT];                                                                \
        for (int i = 0; i < COUNT; i++)                                                            \
            in[i] = (first), in_out[i] = (second);                                                 \
        OK(MPI_Reduce_local(in, in_out, COUNT, type, op));                                         \
        for (int i = 0; i < COUNT; i++) {                                                          \
            T a = (first), b = (second);                                                           \
            volatile T expected = (expression);                                                    \
            if (in_out[i] != expected)                                                             \
                FAIL("%s of %s is wrong at %d", #op, #type, i);                                    \
        }                                                                                          \
    } while (0)

#define CHECK_ARITHMETIC(T, type, first, second)                                                   \
    CHECK_OP(T, type, MPI_SUM, first, second, a + b);                                              \
    CHECK_OP(T, type, MPI_PROD, first, second, a *b)

#define CHECK_ORDERED(T, type, first, second)                                                      \
    CHECK_ARITHMETIC(T, type, first, second);                                                      \
    CHECK_OP(T, type, MPI_MAX, first, second, a > b ? a : b);                                      \
    CHECK_OP(T, type, MPI_MIN, first, second, a < b ? a : b)

#define CHECK_LOCATIONS(T, type)                                                                   \
    do {                                                                                           \
        struct {                                                                                   \
            T value;                                                                               \
            int index;                                                                             \
        } in[] = {{1, 5}, {2, 5}, {3, 5}}, low[] = {{2, 7}, {2, 7}, {2, 7}},                       \
          high[] = {{2, 3}, {2, 3}, {2, 3}};                                                       \
        OK(MPI_Reduce_local(in, low, 3, type, MPI_MINLOC));                                        \
        OK(MPI_Reduce_local(in, high, 3, type, MPI_MAXLOC));                                       \
        CHECK(low[0].value == 1 && low[0].index == 5 && low[1].index == 5 && low[2].index == 7);   \
        CHECK(high[2].value == 3 && high[0].index == 3 && high[1].index == 3 &&                    \
              high[2].index == 5);                                                                 \
    } while (0)

static void predefined(void)
{
    CHECK_ORDERED(signed char, MPI_SIGNED_CHAR, i - 9, 3 - i);
    CHECK_ORDERED(unsigned short, MPI_UNSIGNED_SHORT, i - 9, i);
    CHECK_ORDERED(unsigned long, MPI_UNSIGNED_LONG, ULONG_MAX, i);
    CHECK_ORDERED(MPI_Aint, MPI_AINT, i - 9, 3 - i);
    CHECK_ORDERED(float, MPI_FLOAT, i / 4.0, 9 - i);
    CHECK_ORDERED(long double, MPI_LONG_DOUBLE, i / 7.0L, 1 - i / 11.0L);
#ifdef __SIZEOF_FLOAT128__
    CHECK_ORDERED(__float128, MPI_REAL16, (__float128)i / 7, 1 - (__float128)i / 11);
#endif
    CHECK_ARITHMETIC(double complex, MPI_C_DOUBLE_COMPLEX, i + 2 * I, 3 - i * I);
    CHECK_ARITHMETIC(long double complex, MPI_C_LONG_DOUBLE_COMPLEX, i + 2 * I, 3 - i * I);
    CHECK_OP(int, MPI_INT, MPI_LAND, i % 3, i % 2 * 4, a && b);
    CHECK_OP(_Bool, MPI_C_BOOL, MPI_LOR, i % 3, i % 2, a || b);
    CHECK_OP(long, MPI_LONG, MPI_LXOR, i % 3, i % 2 * 4, !a != !b);
    CHECK_OP(char, MPI_BYTE, MPI_BAND, i, 21, a &b);
    CHECK_OP(int, MPI_INTEGER, MPI_BOR, i, 21, a | b);
    CHECK_OP(MPI_Offset, MPI_OFFSET, MPI_BXOR, i, -21, a ^ b);
    CHECK_LOCATIONS(short, MPI_SHORT_INT);
    CHECK_LOCATIONS(int, MPI_2INT);
    CHECK_LOCATIONS(long, MPI_LONG_INT);
    CHECK_LOCATIONS(float, MPI_FLOAT_INT);
    CHECK_LOCATIONS(double, MPI_DOUBLE_INT);
    CHECK_LOCATIONS(long double, MPI_LONG_DOUBLE_INT);
}

static MPI_Datatype spaced;

static void subtract(void *in, void *in_out, int *count, MPI_Datatype *type)
{
    CHECK(*type == spaced);
    for (int i = 0; i < 2 * *count; i += 2)
        ((int *)in_out)[i] = ((int *)in)[i] - ((int *)in_out)[i];
}

#if MPI_VERSION >= 4
static void subtract_large(void *in, void *in_out, MPI_Count *count, MPI_Datatype *type)
{
    subtract(in, in_out, &(int){*count}, type);
}
#endif

static void user_defined(void)
{
    int in[] = {10, 0, 20, 0}, in_out[] = {1, 2, 3, 4}, commutative;
    MPI_Op op;
    OK(MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced));
    OK(MPI_Type_commit(&spaced));
    OK(MPI_Op_create(subtract, 0, &op));
    OK(MPI_Op_commutative(op, &commutative));
    CHECK(!commutative);
    OK(MPI_Reduce_local(in, in_out, 2, spaced, op));
    CHECK(memcmp(in_out, (int[]){9, 2, 17, 4}, sizeof in_out) == 0);
    OK(MPI_Op_free(&op));
    CHECK(op == MPI_OP_NULL);
#if MPI_VERSION >= 4
    OK(MPI_Op_create_c(subtract_large, 1, &op));
    OK(MPI_Op_commutative(op, &commutative));
    OK(MPI_Reduce_local_c(in, in_out, 2, spaced, op));
    CHECK(commutative && in_out[0] == 1 && in_out[2] == 3);
    OK(MPI_Op_free(&op));
#endif
    OK(MPI_Type_free(&spaced));
}

int main(void)
{
    double a = 0, b = 0;
    MPI_Op sum = MPI_SUM;
    start();
    return_errors();
    predefined();
    user_defined();
    CHECK_CLASS(MPI_Reduce_local(&a, &b, 1, MPI_DOUBLE, MPI_BAND), MPI_ERR_OP);
    CHECK_CLASS(MPI_Reduce_local(&a, &b, 1, MPI_DOUBLE, MPI_REPLACE), MPI_ERR_OP);
    CHECK_CLASS(MPI_Reduce_local(&a, &a, 1, MPI_DOUBLE, MPI_SUM), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Op_free(&sum), MPI_ERR_OP);
    return finish();
}
