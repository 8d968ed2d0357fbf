// How a fault-tolerant job ends: with the survivors' status, unless they abort or deadlock.
// ranks: 3
// env: MUSTER_FT=on
// case: survivors
// status: 5
// stderr: mpiexec: rank 0 on
// stderr: exited with status 7 without calling MPI_Finalize
// case: late
// status: 0
// stderr: mpiexec: rank 2 on
// case: nobody
// status: 137
// stderr: was killed by signal 9
// case: fatal
// status: 3
// stderr: called MPI_Abort with code 3
// case: deadlock
// status: 1
// stderr: deadlock
// stderr: MPI_Recv for a message from rank 2
// case: off
// env: MUSTER_FT=off
// status: 137
// stderr: was killed by signal 9
// case: checked
// env: MUSTER_CHECK=on
// status: 1
// stderr: rank 0 has died, and a job that is checked or profiled needs all its ranks
#include "ulfm.h"

int main(int argc, char **argv)
{
    const char *ending = argv[argc - 1];
    start();
    return_errors();
    /* Messages that are in flight to the dead must not hide a deadlock. */
    int code = MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0 && !strcmp(ending, "survivors"))
        exit(7);
    if (rank == 0 || !strcmp(ending, "nobody"))
        raise(SIGKILL);
    while (code == MPI_SUCCESS)
        code = MPI_Send(&rank, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    FAILS(code);
    if (!strcmp(ending, "fatal"))
        MPI_Abort(MPI_COMM_WORLD, 3);
    if (!strcmp(ending, "deadlock"))
        MPI_Recv(NULL, 0, MPI_INT, 3 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (strcmp(ending, "late"))
        return finish() + 5;
    finish();
    return rank == 2 ? raise(SIGKILL) : 0;
}
