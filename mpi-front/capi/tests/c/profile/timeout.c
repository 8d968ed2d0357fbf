// A job that times out still gets its report.
// ranks: 2
// abis: standard
// transports: shm
// idle: it waits for the time limit
// except: no-credit, it sends nothing
// except: own-cores, it measures waiting, however ranks do that
// env: MUSTER_PROFILE=report.html
// env: MPIEXEC_TIMEOUT=6
// status: 124
// stderr: for rank 1 in MPI_Barrier at timeout.c:
// stderr: The report is
// stderr: the job timed out
#include "check.h"

int main(void)
{
    start();
    if (rank == 1)
        pause();
    MPI_Barrier(MPI_COMM_WORLD);
    return finish();
}
