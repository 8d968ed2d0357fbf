// The library's thread has a whole stack, however much thread-local data the program has.
// abis: standard
#include "check.h"

enum { COUNT = 1 << 16 };

static __thread volatile char scratch[16 << 20];

int main(void)
{
    static int written[COUNT], read_back[COUNT];
    MPI_Datatype every_other;
    MPI_Request request;
    MPI_File file;
    scratch[0] = 1;
    start();
    for (int i = 0; i < COUNT; i++)
        written[i] = 2 * i + rank;
    OK(MPI_Type_vector(COUNT, 1, 2, MPI_INT, &every_other));
    OK(MPI_Type_commit(&every_other));
    OK(MPI_File_open(MPI_COMM_WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL,
                     &file));
    OK(MPI_File_set_view(file, rank * sizeof(int), MPI_INT, every_other, "native", MPI_INFO_NULL));
    OK(MPI_File_iwrite_all(file, written, COUNT, MPI_INT, &request));
    usleep(500000);
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    OK(MPI_File_read_at_all(file, 0, read_back, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    CHECK(memcmp(written, read_back, sizeof written) == 0);
    OK(MPI_File_close(&file));
    OK(MPI_Type_free(&every_other));
    return finish();
}
