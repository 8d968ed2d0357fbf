/* For a job that stays on another MPI: prints that library's name, and with an
 * argument loses a rank while a shared window is open. */
#include "check.h"

#include <signal.h>

int main(int argc, char **argv)
{
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length, sum, *slot;
    MPI_Win window;
    OK(MPI_Init(NULL, NULL));
    OK(MPI_Comm_rank(MPI_COMM_WORLD, &rank));
    OK(MPI_Comm_size(MPI_COMM_WORLD, &size));
    OK(MPI_Get_library_version(version, &length));
    OK(MPI_Win_allocate_shared(4096, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &slot, &window));
    OK(MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD));
    if (argc > 1 && rank == 1 && strcmp(argv[1], "abort") == 0)
        MPI_Abort(MPI_COMM_WORLD, 7);
    if (argc > 1 && rank == 1)
        raise(SIGKILL);
    OK(MPI_Win_free(&window));
    if (rank == 0)
        printf("sum %d with %.40s\n", sum, version);
    return finish();
}
