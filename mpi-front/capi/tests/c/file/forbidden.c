// A file that the user may not open gives MPI_ERR_ACCESS.
// Root has to change its user for that, and Linux then refuses it its open verbs devices.
// transports: shm tcp
#include "files.h"
#include <sys/stat.h>

enum { NOBODY = 65534 };

int main(void)
{
    start();
    MPI_File file = open_file("forbidden", MPI_MODE_CREATE | MPI_MODE_WRONLY);
    OK(MPI_File_close(&file));

    uid_t user = geteuid();
    CHECK(chmod("forbidden", 0) == 0);
    OK(MPI_Barrier(MPI_COMM_WORLD));
    CHECK(user != 0 || seteuid(NOBODY) == 0);
    CHECK_CLASS(MPI_File_open(MPI_COMM_WORLD, "forbidden", MPI_MODE_RDWR, MPI_INFO_NULL, &file),
                MPI_ERR_ACCESS);
    CHECK(file == MPI_FILE_NULL);
    CHECK(seteuid(user) == 0);
    return finish();
}
