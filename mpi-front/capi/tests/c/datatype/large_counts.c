// The large-count constructors select the same data, and decode into the array of large counts.
// ranks: 1
// abis: standard mpich
// transports: shm
#include "layout.h"

#define CHECK_DECODES(type, combiner, integers, ...)                                               \
    check_decodes(type, combiner, integers, COUNTS(__VA_ARGS__), LENGTH(COUNTS(__VA_ARGS__)))

static void check_decodes(MPI_Datatype type, int combiner, int integers, const MPI_Count *counts,
                          int length)
{
    MPI_Count numbers[4], found[8];
    MPI_Datatype items[2];
    int kind, ints[8];
    OK(MPI_Type_get_envelope_c(type, &numbers[0], &numbers[1], &numbers[2], &numbers[3], &kind));
    CHECK_EQ(kind, combiner);
    CHECK(numbers[0] == integers && numbers[1] == 0 && numbers[2] == length);
    OK(MPI_Type_get_contents_c(type, 8, 0, 8, 2, ints, NULL, found, items));
    CHECK(memcmp(found, counts, length * sizeof *counts) == 0 && items[0] == MPI_INT);
    CHECK_CLASS(MPI_Type_get_envelope(type, ints, ints, ints, &kind), MPI_ERR_TYPE);
}

int main(void)
{
    MPI_Datatype type;
    MPI_Count bytes, lower, extent;
    start();
    return_errors();
    OK(MPI_Type_vector_c(2, 1, 3, MPI_INT, &type));
    CHECK_DECODES(type, MPI_COMBINER_VECTOR, 0, 2, 1, 3);
    CHECK_SELECTS(type, 0, 3);
    OK(MPI_Type_create_hvector_c(2, 1, 8, MPI_INT, &type));
    CHECK_DECODES(type, MPI_COMBINER_HVECTOR, 0, 2, 1, 8);
    CHECK_SELECTS(type, 0, 2);
    OK(MPI_Type_indexed_c(2, COUNTS(1, 2), COUNTS(7, 4), MPI_INT, &type));
    CHECK_DECODES(type, MPI_COMBINER_INDEXED, 0, 2, 1, 2, 7, 4);
    CHECK_SELECTS(type, 7, 4, 5);
    OK(MPI_Type_create_hindexed_c(1, COUNTS(2), COUNTS(4), MPI_INT, &type));
    CHECK_DECODES(type, MPI_COMBINER_HINDEXED, 0, 1, 2, 4);
    CHECK_SELECTS(type, 1, 2);
    OK(MPI_Type_create_indexed_block_c(2, 1, COUNTS(7, 4), MPI_INT, &type));
    CHECK_DECODES(type, MPI_COMBINER_INDEXED_BLOCK, 0, 2, 1, 7, 4);
    CHECK_SELECTS(type, 7, 4);
    OK(MPI_Type_create_hindexed_block_c(2, 1, COUNTS(8, 4), MPI_INT, &type));
    CHECK_DECODES(type, MPI_COMBINER_HINDEXED_BLOCK, 0, 2, 1, 8, 4);
    CHECK_SELECTS(type, 2, 1);
    OK(MPI_Type_create_struct_c(2, COUNTS(1, 1), COUNTS(12, 0), (MPI_Datatype[]){MPI_INT, MPI_INT},
                                &type));
    CHECK_DECODES(type, MPI_COMBINER_STRUCT, 0, 2, 1, 1, 12, 0);
    CHECK_SELECTS(type, 3, 0);
    OK(MPI_Type_create_subarray_c(1, COUNTS(9), COUNTS(2), COUNTS(5), MPI_ORDER_C, MPI_INT, &type));
    CHECK_DECODES(type, MPI_COMBINER_SUBARRAY, 2, 9, 2, 5);
    CHECK_SELECTS(type, 5, 6);
    OK(MPI_Type_create_darray_c(2, 1, 1, COUNTS(5), INTS(MPI_DISTRIBUTE_CYCLIC), INTS(1), INTS(2),
                                MPI_ORDER_C, MPI_INT, &type));
    CHECK_DECODES(type, MPI_COMBINER_DARRAY, 7, 5);
    CHECK_SELECTS(type, 1, 3);

    OK(MPI_Type_create_resized_c(MPI_INT, -4, 1LL << 40, &type));
    CHECK_DECODES(type, MPI_COMBINER_RESIZED, 0, -4, 1LL << 40);
    OK(MPI_Type_get_extent_c(type, &lower, &extent));
    CHECK(lower == -4 && extent == 1LL << 40);
    OK(MPI_Type_get_true_extent_c(type, &lower, &extent));
    CHECK(lower == 0 && extent == 4);
    CHECK_SELECTS(type, 0);
    OK(MPI_Type_contiguous_c(1LL << 40, MPI_INT, &type));
    CHECK_DECODES(type, MPI_COMBINER_CONTIGUOUS, 0, 1LL << 40);
    OK(MPI_Type_size_c(type, &bytes));
    CHECK_EQ(bytes, 1LL << 42);
    OK(MPI_Type_free(&type));

    OK(MPI_Type_get_value_index(MPI_DOUBLE, MPI_INT, &type));
    CHECK(type == MPI_DOUBLE_INT);
    OK(MPI_Type_get_value_index(MPI_DOUBLE, MPI_FLOAT, &type));
    CHECK(type == MPI_DATATYPE_NULL);
    return finish();
}
