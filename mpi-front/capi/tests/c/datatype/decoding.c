// A type's contents are its constructor's arguments; predefined types can be found by their
// properties.
// ranks: 1
// transports: shm
#include "layout.h"

#define CHECK_INTEGERS(type, combiner, ...)                                                        \
    check_integers(type, combiner, INTS(__VA_ARGS__), LENGTH(INTS(__VA_ARGS__)))

static MPI_Aint addresses[2];
static MPI_Datatype items[2];

static void check_integers(MPI_Datatype type, int combiner, const int *expected, int length)
{
    int counts[3], kind, found[16];
    OK(MPI_Type_get_envelope(type, &counts[0], &counts[1], &counts[2], &kind));
    CHECK_EQ(kind, combiner);
    CHECK_EQ(counts[0], length);
    CHECK_CLASS(MPI_Type_get_contents(type, length - 1, 2, 2, found, addresses, items),
                MPI_ERR_ARG);
    OK(MPI_Type_get_contents(type, counts[0], counts[1], counts[2], found, addresses, items));
    CHECK(memcmp(found, expected, length * sizeof(int)) == 0);
}

static void derived(void)
{
    MPI_Datatype inner, type;
    OK(MPI_Type_vector(2, 1, 3, MPI_INT, &inner));
    OK(MPI_Type_create_struct(2, INTS(1, 2), AINTS(0, 64), (MPI_Datatype[]){inner, MPI_CHAR},
                              &type));
    OK(MPI_Type_free(&inner));
    CHECK_INTEGERS(type, MPI_COMBINER_STRUCT, 2, 1, 2);
    CHECK(addresses[0] == 0 && addresses[1] == 64 && items[1] == MPI_CHAR);
    OK(MPI_Type_free(&type));
    inner = items[0];
    CHECK_INTEGERS(inner, MPI_COMBINER_VECTOR, 2, 1, 3);
    CHECK_SELECTS(inner, 0, 3);

    OK(MPI_Type_create_darray(2, 1, 1, INTS(5), INTS(MPI_DISTRIBUTE_BLOCK),
                              INTS(MPI_DISTRIBUTE_DFLT_DARG), INTS(2), MPI_ORDER_FORTRAN, MPI_INT,
                              &type));
    CHECK_INTEGERS(type, MPI_COMBINER_DARRAY, 2, 1, 1, 5, MPI_DISTRIBUTE_BLOCK,
                   MPI_DISTRIBUTE_DFLT_DARG, 2, MPI_ORDER_FORTRAN);
    CHECK_SELECTS(type, 3, 4);
    OK(MPI_Type_create_subarray(1, INTS(9), INTS(2), INTS(5), MPI_ORDER_C, MPI_INT, &type));
    CHECK_INTEGERS(type, MPI_COMBINER_SUBARRAY, 1, 9, 2, 5, MPI_ORDER_C);
    OK(MPI_Type_free(&type));
    CHECK_CLASS(MPI_Type_get_contents(MPI_INT, 0, 0, 0, NULL, NULL, NULL), MPI_ERR_TYPE);
}

static int size_of(MPI_Datatype type)
{
    int bytes;
    OK(MPI_Type_size(type, &bytes));
    return bytes;
}

static void selected(void)
{
    MPI_Datatype type, again;
    OK(MPI_Type_create_f90_integer(10, &type));
    CHECK_EQ(size_of(type), 8);
    CHECK_INTEGERS(type, MPI_COMBINER_F90_INTEGER, 10);
    OK(MPI_Type_create_f90_complex(6, 30, &type));
    CHECK_EQ(size_of(type), 8);
    OK(MPI_Type_create_f90_real(7, MPI_UNDEFINED, &type));
    OK(MPI_Type_create_f90_real(7, MPI_UNDEFINED, &again));
    CHECK(type == again);
    CHECK_INTEGERS(type, MPI_COMBINER_F90_REAL, 7, MPI_UNDEFINED);
    double sum = 1.5;
    OK(MPI_Reduce_local(&(double){2}, &sum, 1, type, MPI_SUM));
    CHECK(sum == 3.5);
    CHECK_CLASS(MPI_Type_free(&type), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Type_create_f90_real(40, 1, &type), MPI_ERR_ARG);

    OK(MPI_Type_match_size(MPI_TYPECLASS_COMPLEX, 16, &type));
    CHECK(type == MPI_COMPLEX16);
    CHECK_CLASS(MPI_Type_match_size(MPI_TYPECLASS_INTEGER, 3, &type), MPI_ERR_ARG);
}

int main(void)
{
    start();
    return_errors();
    derived();
    selected();
    return finish();
}
