/* Every way to write to a full file system gives MPI_ERR_NO_SPACE, and none a SIGBUS.
   The argument is a folder with room for 1 MiB. */
#include "file/files.h"
#include "file/refuse.h"

enum { COUNT = 1 << 19 };

static int data[COUNT];

static void overfill(void)
{
    MPI_Status status;
    MPI_File file = open_file("data", SCRATCH);
    CHECK_CLASS(MPI_File_preallocate(file, sizeof data), MPI_ERR_NO_SPACE);
    /* The file is one hole, so it can be mapped, and a store needs a new page. */
    OK(MPI_File_set_size(file, size * sizeof data));
    interleave(file, MPI_INT, 1, "native");
    CHECK_CLASS(MPI_File_write_at(file, 0, data, COUNT, MPI_INT, &status), MPI_ERR_NO_SPACE);
    CHECK_CLASS(MPI_File_write_at_all(file, 0, data, COUNT, MPI_INT, &status), MPI_ERR_NO_SPACE);
    OK(MPI_File_read_at(file, 0, data, COUNT, MPI_INT, &status));
    CHECK_EQ(count_of(&status, MPI_INT), COUNT);
    OK(MPI_File_close(&file));
}

int main(int argc, char **argv)
{
    CHECK(argc == 2 && chdir(argv[1]) == 0);
    start();
    overfill();
    refuse_populating();
    overfill();
    return finish();
}
