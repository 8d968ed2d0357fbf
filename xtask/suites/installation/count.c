/* A library that is handed a communicator by Python. */
#include <mpi.h>

int count_ranks(const MPI_Comm *comm)
{
    int one = 1, count = 0;
    MPI_Allreduce(&one, &count, 1, MPI_INT, MPI_SUM, *comm);
    return count;
}
