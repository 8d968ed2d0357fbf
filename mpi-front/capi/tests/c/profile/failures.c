// A job that fails still gets its report, which says who was waiting for whom.
// ranks: 3
// abis: standard
// transports: shm
// idle: it waits for a deadlock report or a time limit
// except: no-credit, it sends nothing
// except: own-cores, it measures waiting, however ranks do that
// env: MUSTER_PROFILE=report.html
// stderr: until the job failed
// stderr: The report is
// case: abort
// status: 7
// stderr: for rank 1 in MPI_Allreduce at failures.c:
// stderr: called MPI_Abort with code 7
// case: deadlock
// except: nodes, the other cases cross nodes
// status: 1
// stderr: for rank 1 in MPI_Allreduce at failures.c:
// stderr: for rank 0 in MPI_Recv at failures.c:
// case: kill
// status: 137
// stderr: No figures came from rank 0
// stderr: was killed by signal 9
// case: interrupt
// except: nodes, the other cases cross nodes
// status: 143
// stderr: for rank 1 in MPI_Allreduce at failures.c:
// stdout: the handler has run
#include "check.h"
#include <signal.h>

static void handle(int signal)
{
    _exit(signal + (write(STDOUT_FILENO, "the handler has run\n", 20) < 0));
}

int main(int argc, char **argv)
{
    int data = 0;
    CHECK_EQ(argc, 2);
    signal(SIGTERM, handle);
    start();
    OK(MPI_Barrier(MPI_COMM_WORLD));
    if (rank != (strcmp(argv[1], "kill") == 0 ? 0 : 1))
        MPI_Allreduce(MPI_IN_PLACE, &data, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    else if (strcmp(argv[1], "deadlock") == 0)
        MPI_Recv(&data, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    sleep(1);
    if (strcmp(argv[1], "abort") == 0)
        MPI_Abort(MPI_COMM_WORLD, 7);
    // The parent is the launcher's daemon, which passes the signal on.
    kill(rank == 0 ? getpid() : getppid(), rank == 0 ? SIGKILL : SIGTERM);
    pause();
    return 1;
}
