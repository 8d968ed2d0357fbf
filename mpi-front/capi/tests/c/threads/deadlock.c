// A job is stuck only once all of its threads are, and is then reported.
// abis: standard
// idle: it waits for the deadlock detector
// status: 1
// stdout: the last thread joins
// stderr: deadlock
#include "team.h"

static void get_stuck(int thread)
{
    if (thread == 2) {
        sleep(3);
        puts("the last thread joins");
    }
    MPI_Recv(NULL, 0, MPI_INT, !rank, thread, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(void)
{
    start_threads(MPI_THREAD_MULTIPLE);
    in_threads(3, get_stuck);
    return finish();
}
