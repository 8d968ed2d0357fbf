// What each constructor selects, its bounds, and its bad arguments.
#include "layout.h"

#define CHECK_BOUNDS(type, bytes, lb, length)                                                      \
    do {                                                                                           \
        int size_;                                                                                 \
        MPI_Aint lb_, extent_;                                                                     \
        OK(MPI_Type_size(type, &size_));                                                           \
        OK(MPI_Type_get_extent(type, &lb_, &extent_));                                             \
        CHECK_EQ(size_, bytes);                                                                    \
        CHECK_EQ(lb_, lb);                                                                         \
        CHECK_EQ(extent_, length);                                                                 \
    } while (0)

static void selections(void)
{
    MPI_Datatype type, inner, resized;
    OK(MPI_Type_vector(3, 2, -4, MPI_INT, &type));
    CHECK_BOUNDS(type, 24, -32, 40);
    CHECK_SELECTS(type, 0, 1, -4, -3, -8, -7);
    OK(MPI_Type_create_hvector(2, 1, 12, MPI_INT, &inner));
    OK(MPI_Type_dup(inner, &type));
    OK(MPI_Type_free(&inner));
    CHECK_SELECTS(type, 0, 3);
    OK(MPI_Type_indexed(3, INTS(2, 0, 1), INTS(5, 90, 1), MPI_INT, &type));
    CHECK_BOUNDS(type, 12, 4, 24);
    CHECK_SELECTS(type, 5, 6, 1);
    OK(MPI_Type_create_hindexed(2, INTS(1, 2), AINTS(-8, 8), MPI_INT, &type));
    CHECK_SELECTS(type, -2, 2, 3);
    OK(MPI_Type_create_indexed_block(2, 2, INTS(4, 0), MPI_INT, &type));
    CHECK_SELECTS(type, 4, 5, 0, 1);
    OK(MPI_Type_create_hindexed_block(2, 1, AINTS(4, 20), MPI_INT, &type));
    CHECK_SELECTS(type, 1, 5);

    OK(MPI_Type_contiguous(4, MPI_INT, &inner));
    OK(MPI_Type_create_resized(inner, 0, 4, &resized));
    OK(MPI_Type_contiguous(2, resized, &type));
    OK(MPI_Type_free(&inner));
    OK(MPI_Type_free(&resized));
    CHECK_SELECTS(type, 0, 1, 2, 3, 1, 2, 3, 4);

    OK(MPI_Type_indexed(1, INTS(0), INTS(7), MPI_INT, &type));
    CHECK_BOUNDS(type, 0, 0, 0);
    OK(MPI_Type_free(&type));
}

static void arrays(void)
{
    MPI_Datatype type;
    OK(MPI_Type_create_subarray(2, INTS(3, 4), INTS(2, 2), INTS(1, 2), MPI_ORDER_C, MPI_INT,
                                &type));
    CHECK_BOUNDS(type, 16, 0, 48);
    CHECK_SELECTS(type, 6, 7, 10, 11);
    OK(MPI_Type_create_subarray(2, INTS(3, 4), INTS(2, 2), INTS(1, 2), MPI_ORDER_FORTRAN, MPI_INT,
                                &type));
    CHECK_SELECTS(type, 7, 8, 10, 11);
    OK(MPI_Type_create_darray(
        4, 2, 2, INTS(3, 5), INTS(MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC),
        INTS(MPI_DISTRIBUTE_DFLT_DARG, 2), INTS(2, 2), MPI_ORDER_C, MPI_INT, &type));
    CHECK_BOUNDS(type, 12, 0, 60);
    CHECK_SELECTS(type, 10, 11, 14);
#ifndef ABI_STANDARD
    /* 19 means the default only in the standard ABI. */
    OK(MPI_Type_create_darray(2, 1, 1, INTS(21), INTS(MPI_DISTRIBUTE_CYCLIC), INTS(19), INTS(2),
                              MPI_ORDER_C, MPI_INT, &type));
    CHECK_SELECTS(type, 19, 20);
#endif
}

static void absolute_addresses(void)
{
    static int far = 5;
    int near = 6, found[2];
    MPI_Aint addresses[2];
    MPI_Datatype type;
    OK(MPI_Get_address(&far, &addresses[0]));
    OK(MPI_Get_address(&near, &addresses[1]));
    CHECK_EQ(MPI_Aint_add(addresses[0], 4), (MPI_Aint)(&far + 1));
    CHECK_EQ(MPI_Aint_diff((MPI_Aint)found, (MPI_Aint)(found + 2)), -8);
    OK(MPI_Type_create_struct(2, INTS(1, 1), addresses, (MPI_Datatype[]){MPI_INT, MPI_INT}, &type));
    OK(MPI_Type_commit(&type));
    OK(MPI_Sendrecv(MPI_BOTTOM, 1, type, 0, 0, found, 2, MPI_INT, 0, 0, MPI_COMM_SELF,
                    MPI_STATUS_IGNORE));
    CHECK(found[0] == 5 && found[1] == 6);
    OK(MPI_Type_free(&type));
}

static void deep_nesting(void)
{
    MPI_Datatype type, outer;
    OK(MPI_Type_vector(2, 1, 2, MPI_INT, &type));
    for (int depth = 0; depth < 50000; depth++) {
        OK(MPI_Type_dup(type, &outer));
        OK(MPI_Type_free(&type));
        type = outer;
    }
    CHECK_SELECTS(type, 0, 2);
}

static void huge(void)
{
    MPI_Datatype row, type, overflowing;
    MPI_Count bytes, lower, extent;
    int small;
    OK(MPI_Type_vector(1 << 28, 1, 2, MPI_DOUBLE, &row));
    OK(MPI_Type_contiguous(1 << 28, row, &type));
    OK(MPI_Type_size(type, &small));
    CHECK_EQ(small, MPI_UNDEFINED);
    OK(MPI_Type_size_x(type, &bytes));
    CHECK_EQ(bytes, 1LL << 59);
    OK(MPI_Type_get_extent_x(type, &lower, &extent));
    CHECK_EQ(extent, (1LL << 60) - (1LL << 31));
    OK(MPI_Type_get_true_extent_x(row, &lower, &extent));
    CHECK_EQ(extent, (1LL << 32) - 8);
    CHECK_CLASS(MPI_Type_contiguous(16, type, &overflowing), MPI_ERR_ARG);
    OK(MPI_Type_free(&row));
    OK(MPI_Type_free(&type));
}

static void bad_arguments(void)
{
    MPI_Datatype type = MPI_INT;
    CHECK_CLASS(MPI_Type_free(&type), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Type_contiguous(-1, MPI_INT, &type), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Type_vector(1, 1, 1, MPI_DATATYPE_NULL, &type), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Type_create_subarray(1, INTS(4), INTS(3), INTS(2), MPI_ORDER_C, MPI_INT, &type),
                MPI_ERR_ARG);
    CHECK_CLASS(MPI_Type_create_subarray(1, INTS(4), INTS(1), INTS(0), 999, MPI_INT, &type),
                MPI_ERR_ARG);
    CHECK_CLASS(MPI_Type_create_darray(3, 0, 1, INTS(4), INTS(MPI_DISTRIBUTE_CYCLIC), INTS(1),
                                       INTS(2), MPI_ORDER_C, MPI_INT, &type),
                MPI_ERR_ARG);
    OK(MPI_Type_contiguous(1, MPI_INT, &type));
    CHECK_CLASS(MPI_Send(&rank, 1, type, 0, 0, MPI_COMM_SELF), MPI_ERR_TYPE);
    OK(MPI_Type_free(&type));
}

int main(void)
{
    start();
    return_errors();
    selections();
    arrays();
    absolute_addresses();
    deep_nesting();
    huge();
    bad_arguments();
    return finish();
}
