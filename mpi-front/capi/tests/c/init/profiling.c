// A tool that replaces an MPI_ function sees the program's calls, and none of the library's own.
// transports: shm
#include "check.h"

static int sends;

int MPI_Send(const void *buf, int count, MPI_Datatype type, int dest, int tag, MPI_Comm comm)
{
    sends++;
    return PMPI_Send(buf, count, type, dest, tag, comm);
}

int main(void)
{
    int value = 5;
    start();
    if (rank == 0)
        OK(MPI_Send(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD));
    else
        OK(PMPI_Recv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    OK(MPI_Sendrecv_replace(&value, 1, MPI_INT, !rank, 0, !rank, 0, MPI_COMM_WORLD,
                            MPI_STATUS_IGNORE));
    CHECK_EQ(sends, rank == 0);
    return finish();
}
