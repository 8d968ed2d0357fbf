// Packed buffers, native and external32.
#include "check.h"

static void native(MPI_Datatype column)
{
    int matrix[3][2] = {{1, 2}, {3, 4}, {5, 6}}, found[3][2] = {{0}}, position = 0, bytes;
    char packed[13], letter = 'x';
    OK(MPI_Pack_size(1, column, MPI_COMM_WORLD, &bytes));
    CHECK_EQ(bytes, 12);
    OK(MPI_Pack(&letter, 1, MPI_CHAR, packed, sizeof packed, &position, MPI_COMM_WORLD));
    OK(MPI_Pack(&matrix[0][1], 1, column, packed, sizeof packed, &position, MPI_COMM_WORLD));
    CHECK_CLASS(MPI_Pack(&letter, 1, MPI_CHAR, packed, sizeof packed, &position, MPI_COMM_WORLD),
                MPI_ERR_TRUNCATE);
    CHECK_EQ(position, 13);

    if (rank != 0)
        memset(packed, 0, sizeof packed);
    OK(MPI_Bcast(packed, position, MPI_PACKED, 0, MPI_COMM_WORLD));
    position = 1;
    OK(MPI_Unpack(packed, sizeof packed, &position, found, 1, column, MPI_COMM_WORLD));
    CHECK(memcmp(found, (int[]){2, 0, 4, 0, 6, 0}, sizeof found) == 0);
    position = 2;
    CHECK_CLASS(MPI_Unpack(packed, sizeof packed, &position, found, 1, column, MPI_COMM_WORLD),
                MPI_ERR_TRUNCATE);
}

static void external(void)
{
    const unsigned char expected[20] = {0xff, 0xff, 0xff, 0xfe, 0x3f, 0xff, 0x80};
    unsigned char packed[20];
    long number = -2;
    long double real = 1.5;
    MPI_Aint position = 0, bytes;
    OK(MPI_Pack_external_size("external32", 3, MPI_LONG, &bytes));
    CHECK_EQ(bytes, 12);
    OK(MPI_Pack_external("external32", &number, 1, MPI_LONG, packed, 20, &position));
    OK(MPI_Pack_external("external32", &real, 1, MPI_LONG_DOUBLE, packed, 20, &position));
    CHECK(position == 20 && memcmp(packed, expected, 20) == 0);
    real = number = position = 0;
    OK(MPI_Unpack_external("external32", packed, 20, &position, &number, 1, MPI_LONG));
    OK(MPI_Unpack_external("external32", packed, 20, &position, &real, 1, MPI_LONG_DOUBLE));
    CHECK(number == -2 && real == 1.5);
    CHECK_CLASS(MPI_Pack_external_size("native", 1, MPI_INT, &bytes), MPI_ERR_UNSUPPORTED_DATAREP);
}

#if MPI_VERSION >= 4
static void large_counts(void)
{
    short value = 0x0102, found[2];
    unsigned char packed[4];
    MPI_Count position = 0, bytes;
    OK(MPI_Pack_size_c(1LL << 40, MPI_INT, MPI_COMM_WORLD, &bytes));
    CHECK_EQ(bytes, 1LL << 42);
    OK(MPI_Pack_external_size_c("external32", 1LL << 40, MPI_WCHAR, &bytes));
    CHECK_EQ(bytes, 1LL << 41);
    OK(MPI_Pack_external_c("external32", &value, 1, MPI_SHORT, packed, 4, &position));
    OK(MPI_Pack_c(&value, 1, MPI_SHORT, packed, 4, &position, MPI_COMM_WORLD));
    position = 0;
    OK(MPI_Unpack_external_c("external32", packed, 4, &position, &found[0], 1, MPI_SHORT));
    OK(MPI_Unpack_c(packed, 4, &position, &found[1], 1, MPI_SHORT, MPI_COMM_WORLD));
    CHECK(position == 4 && packed[0] == 1 && found[0] == value && found[1] == value);
}
#endif

int main(void)
{
    MPI_Datatype column;
    start();
    return_errors();
    OK(MPI_Type_vector(3, 1, 2, MPI_INT, &column));
    OK(MPI_Type_commit(&column));
    native(column);
    OK(MPI_Type_free(&column));
    external();
#if MPI_VERSION >= 4
    large_counts();
#endif
    return finish();
}
