// A forked child may ask who it is, gets an error if it communicates, and leaves its parent alone.
// abis: standard
#include "traffic.h"

#include <sys/wait.h>

int main(void)
{
    int status, inherited = -1;
    start();
    return_errors();
    OK(MPI_Barrier(MPI_COMM_WORLD));
    pid_t child = fork();
    if (child == 0) {
        OK(MPI_Comm_rank(MPI_COMM_WORLD, &inherited));
        CHECK_EQ(inherited, rank);
        CHECK_CLASS(MPI_Barrier(MPI_COMM_WORLD), MPI_ERR_OTHER);
        CHECK_CLASS(MPI_Send(&rank, 1, MPI_INT, !rank, 0, MPI_COMM_WORLD), MPI_ERR_OTHER);
        _exit(finish());
    }
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    exchange_in_the_background();
    return finish();
}
