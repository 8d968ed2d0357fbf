// One write and one read of more than the 2 GiB that a system call moves.
// ranks: 1
// large: needs 2 GiB of memory and of disk
// transports: shm
// seconds: 180
#include "files.h"

int main(void)
{
    start();
    const int count = (1 << 29) + 3;
    int *data = malloc(count * sizeof *data);
    MPI_File file = open_file("huge", SCRATCH);
    MPI_Status status;
    CHECK(data != NULL);
    for (int i = 0; i < count; i++)
        data[i] = i + 1;
    OK(MPI_File_write_all(file, data, count, MPI_INT, &status));
    CHECK_EQ(count_of(&status, MPI_INT), count);
    CHECK_EQ(size_of(file), count * sizeof *data);
    memset(data, 0, count * sizeof *data);
    OK(MPI_File_read_at(file, 0, data, count, MPI_INT, &status));
    CHECK_EQ(count_of(&status, MPI_INT), count);
    for (int i = 0; i < count; i++)
        CHECK_EQ(data[i], i + 1);
    OK(MPI_File_close(&file));
    free(data);
    return finish();
}
