// Struct types agree with the C compiler about every struct of three members of these types.
// ranks: 1
// transports: shm
#include "check.h"
#include <stddef.h>

struct double_int {
    double value;
    int index;
};

/* The preprocessor does not recurse, so each member has its own list. */
#define FIRST(X)                                                                                   \
    SECOND(X, char, MPI_CHAR)                                                                      \
    SECOND(X, long, MPI_LONG)                                                                      \
    SECOND(X, double, MPI_DOUBLE)                                                                  \
    SECOND(X, long double, MPI_LONG_DOUBLE)                                                        \
    SECOND(X, struct double_int, MPI_DOUBLE_INT)
#define SECOND(X, ...)                                                                             \
    THIRD(X, __VA_ARGS__, char, MPI_CHAR)                                                          \
    THIRD(X, __VA_ARGS__, short, MPI_SHORT)                                                        \
    THIRD(X, __VA_ARGS__, long long, MPI_LONG_LONG)                                                \
    THIRD(X, __VA_ARGS__, double, MPI_DOUBLE)                                                      \
    THIRD(X, __VA_ARGS__, float _Complex, MPI_C_FLOAT_COMPLEX)                                     \
    THIRD(X, __VA_ARGS__, MPI_Aint, MPI_AINT)
#define THIRD(X, ...)                                                                              \
    X(__VA_ARGS__, _Bool, MPI_C_BOOL)                                                              \
    X(__VA_ARGS__, short, MPI_SHORT)                                                               \
    X(__VA_ARGS__, wchar_t, MPI_WCHAR)                                                             \
    X(__VA_ARGS__, MPI_Offset, MPI_OFFSET)                                                         \
    X(__VA_ARGS__, long double _Complex, MPI_C_LONG_DOUBLE_COMPLEX)

struct layout {
    const char *members;
    MPI_Aint size, offsets[3], last_end;
    MPI_Datatype types[3];
};

#define STRUCT(A, B, C)                                                                            \
    struct {                                                                                       \
        A a;                                                                                       \
        B b[3];                                                                                    \
        C c;                                                                                       \
    }
#define LAYOUT(A, a_type, B, b_type, C, c_type)                                                    \
    {#A ", " #B ", " #C,                                                                           \
     sizeof(STRUCT(A, B, C)),                                                                      \
     {0, offsetof(STRUCT(A, B, C), b), offsetof(STRUCT(A, B, C), c)},                              \
     offsetof(STRUCT(A, B, C), c) + sizeof(C),                                                     \
     {a_type, b_type, c_type}},

static void check_extent(MPI_Datatype type, MPI_Aint expected, const char *name)
{
    MPI_Aint lower, extent;
    OK(MPI_Type_get_extent(type, &lower, &extent));
    if (lower != 0 || extent != expected)
        FAIL("%s: bounds %ld + %ld, but sizeof is %ld", name, (long)lower, (long)extent,
             (long)expected);
}

#define CHECK_PAIR(value, type)                                                                    \
    check_extent(type, sizeof(struct {                                                             \
                     value v;                                                                      \
                     int i;                                                                        \
                 }),                                                                               \
                 #type)

int main(void)
{
    start();
    const struct layout layouts[] = {FIRST(LAYOUT)};
    for (const struct layout *layout = layouts; layout < layouts + LENGTH(layouts); layout++) {
        MPI_Datatype type;
        MPI_Aint lower, extent;
        OK(MPI_Type_create_struct(3, (int[]){1, 3, 1}, layout->offsets, layout->types, &type));
        check_extent(type, layout->size, layout->members);
        OK(MPI_Type_get_true_extent(type, &lower, &extent));
        CHECK_EQ(lower + extent, layout->last_end);
        OK(MPI_Type_free(&type));
    }
    CHECK_PAIR(short, MPI_SHORT_INT);
    CHECK_PAIR(int, MPI_2INT);
    CHECK_PAIR(long, MPI_LONG_INT);
    CHECK_PAIR(float, MPI_FLOAT_INT);
    CHECK_PAIR(double, MPI_DOUBLE_INT);
    CHECK_PAIR(long double, MPI_LONG_DOUBLE_INT);
    return finish();
}
