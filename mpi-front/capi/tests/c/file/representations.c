// The bytes of external32, and of a representation that the program registers.
#include "files.h"

static int state;
static MPI_Status status;

/* In "digits" an int is three decimal digits. */
static int three_bytes(MPI_Datatype type, MPI_Aint *extent, void *extra)
{
    CHECK(extra == &state);
    *extent = 3;
    return type == MPI_INT ? MPI_SUCCESS : MPI_ERR_TYPE;
}

static int to_digits_c(void *user, MPI_Datatype type, MPI_Count count, void *file,
                       MPI_Offset position, void *extra)
{
    int bytes;
    CHECK(extra == &state);
    OK(MPI_Type_size(type, &bytes));
    CHECK_EQ(bytes % sizeof(int), 0);
    for (int i = 0; i < count; i++) {
        char text[16];
        if (sprintf(text, "%03d", ((int *)user)[position + i]) != 3)
            return MPI_ERR_ARG;
        memcpy((char *)file + 3 * i, text, 3);
    }
    return MPI_SUCCESS;
}

static int from_digits_c(void *user, MPI_Datatype type, MPI_Count count, void *file,
                         MPI_Offset position, void *extra)
{
    CHECK(extra == &state && type != MPI_DATATYPE_NULL);
    for (int i = 0; i < count; i++)
        ((int *)user)[position + i] = atoi(memcpy((char[4]){0}, (char *)file + 3 * i, 3));
    return MPI_SUCCESS;
}

static int to_digits(void *user, MPI_Datatype type, int count, void *file, MPI_Offset position,
                     void *extra)
{
    return to_digits_c(user, type, count, file, position, extra);
}

static int from_digits(void *user, MPI_Datatype type, int count, void *file, MPI_Offset position,
                       void *extra)
{
    return from_digits_c(user, type, count, file, position, extra);
}

static int native_extent(MPI_Datatype type, MPI_Aint *extent, void *extra)
{
    return MPI_Type_get_extent(type, extra, extent);
}

static void digits(const char *datarep)
{
    MPI_File file = open_file("digits", SCRATCH);
    MPI_Datatype two;
    MPI_Request request;
    MPI_Aint extent;
    char text[32] = "";
    int out[] = {rank, 10 + rank, 200 + rank}, in[] = {-1, -1, -1, -1};
    interleave(file, MPI_INT, 1, datarep);
    OK(MPI_File_write_all(file, out, 3, MPI_INT, &status));
    CHECK(count_of(&status, MPI_INT) == 3 && position_of(file) == 3);
    read_plainly("digits", text, sizeof text - 1);
    CHECK_STR(text, "000001010011200201");

    /* The file ends inside the second element. */
    OK(MPI_Type_contiguous(2, MPI_INT, &two));
    OK(MPI_Type_commit(&two));
    OK(MPI_File_get_type_extent(file, two, &extent));
    CHECK_EQ(extent, 6);
    OK(MPI_File_iread_at_all(file, 0, in, 2, two, &request));
    OK(MPI_Type_free(&two));
    OK(MPI_Wait(&request, &status));
    CHECK(count_of(&status, MPI_INT) == 3 && memcmp(in, out, sizeof out) == 0 && in[3] == -1);

    CHECK_CLASS(MPI_File_write_all(file, (int[]){1000 * rank}, 1, MPI_INT, &status),
                rank ? MPI_ERR_CONVERSION : MPI_SUCCESS);
    CHECK_CLASS(MPI_File_get_type_extent(file, MPI_DOUBLE, &extent), MPI_ERR_CONVERSION);
    OK(MPI_File_close(&file));
}

/* Each rank writes one long, whose first byte in memory is its rank plus one. */
static void check_longs(const char *datarep, const void *expected, int width)
{
    MPI_File file = open_file("longs", SCRATCH);
    MPI_Aint extent;
    char bytes[32];
    long back = 0;
    interleave(file, MPI_LONG, 1, datarep);
    OK(MPI_File_get_type_extent(file, MPI_LONG, &extent));
    CHECK_EQ(extent, width);
#if MPI_VERSION >= 4
    MPI_Count large;
    OK(MPI_File_get_type_extent_c(file, MPI_LONG, &large));
    CHECK_EQ(large, width);
#endif
    OK(MPI_File_write_all(file, (long[]){rank + 1}, 1, MPI_LONG, &status));
    CHECK_EQ(read_plainly("longs", bytes, sizeof bytes), 2 * width);
    CHECK(memcmp(bytes, expected, 2 * width) == 0);
    OK(MPI_File_read_at(file, 0, &back, 1, MPI_LONG, &status));
    CHECK_EQ(back, rank + 1);
    OK(MPI_File_close(&file));
}

int main(void)
{
    start();
    MPI_Aint lower;
    check_longs("external32", "\0\0\0\1\0\0\0\2", 4);
    OK(MPI_Register_datarep("same", MPI_CONVERSION_FN_NULL, MPI_CONVERSION_FN_NULL, native_extent,
                            &lower));
    check_longs("same", (long[]){1, 2}, sizeof(long));
    OK(MPI_Register_datarep("digits", from_digits, to_digits, three_bytes, &state));
    digits("digits");
#if MPI_VERSION >= 4
    OK(MPI_Register_datarep_c("large digits", from_digits_c, to_digits_c, three_bytes, &state));
    digits("large digits");
#endif
    CHECK_CLASS(MPI_Register_datarep("digits", NULL, NULL, three_bytes, NULL), MPI_ERR_DUP_DATAREP);
    CHECK_CLASS(MPI_Register_datarep("native", NULL, NULL, three_bytes, NULL), MPI_ERR_DUP_DATAREP);
    return finish();
}
