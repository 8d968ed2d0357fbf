// Aborts and fatal errors end the job, say why, and lose no output.
// ranks: 0 2
// transports: shm
// abis: standard
// case: abort
// status: 42
// stdout: last words
// stderr: called MPI_Abort with code 42
// case: rank
// status: 6
// stderr: MPI_Send
// stderr: dest is 7, but must be at least 0 and less than
// case: early
// status: 16
// stderr: called before MPI_Init
// case: late
// status: 16
// stderr: called after MPI_Finalize
#include "check.h"

int main(int argc, char **argv)
{
    if (strcmp(argv[1], "early") == 0)
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    OK(MPI_Init(&argc, &argv));
    OK(MPI_Comm_rank(MPI_COMM_WORLD, &rank));
    if (strcmp(argv[1], "abort") == 0 && rank == 0) {
        printf("last words");
        MPI_Abort(MPI_COMM_WORLD, 42);
    }
    if (strcmp(argv[1], "rank") == 0)
        MPI_Send(&rank, 1, MPI_INT, 7, 0, MPI_COMM_WORLD);
    OK(MPI_Finalize());
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return 0;
}
