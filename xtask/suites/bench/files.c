/* MPI-IO, in the working folder. */
#include "harness.h"

static const char path[] = "bench.scratch";
static MPI_File file;

static void write_read_all(void)
{
    out[0] = out[n - 1] = stamp + rank;
    MPI_File_write_at_all(file, 0, out, n, MPI_DOUBLE, MPI_STATUS_IGNORE);
    MPI_File_read_at_all(file, 0, in, n, MPI_DOUBLE, MPI_STATUS_IGNORE);
    CHECK(in[0] == stamp + rank && in[n - 1] == stamp + rank);
}

static void group_io(void)
{
    MPI_Datatype layout;
    const long doubles = 1 << 19, block = 16;
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(WORLD, path, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                  MPI_INFO_NULL, &file);
    MPI_File_set_view(file, rank * doubles * 8, MPI_DOUBLE, MPI_DOUBLE, "native", MPI_INFO_NULL);
    measure("io_contiguous_4MiB", write_read_all, doubles, 2);
    MPI_Type_vector(doubles / block, block, block * size, MPI_DOUBLE, &layout);
    MPI_Type_commit(&layout);
    MPI_File_set_view(file, rank * block * 8, MPI_DOUBLE, layout, "native", MPI_INFO_NULL);
    measure("io_interleaved_4MiB", write_read_all, doubles, 2);
    MPI_Type_free(&layout);
    MPI_File_close(&file);
}

/* A new file, written once, synchronised and closed. */
static void checkpoint(void)
{
    MPI_File_open(WORLD, path, MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    MPI_File_write_at_all(file, rank * n * 8, out, n, MPI_DOUBLE, MPI_STATUS_IGNORE);
    MPI_File_sync(file);
    MPI_File_close(&file);
    if (rank == 0)
        MPI_File_delete(path, MPI_INFO_NULL);
    MPI_Barrier(WORLD);
}

static void group_files(void)
{
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    measure("checkpoint_4KiB", checkpoint, 512, 1);
    measure("checkpoint_16MiB", checkpoint, 1 << 21, 1);
}

int main(int argc, char **argv)
{
    static const struct group groups[] = {{"io", group_io}, {"files", group_files}};
    return run(argc, argv, MPI_THREAD_SINGLE, groups, sizeof groups / sizeof *groups);
}
