/* What nearly every program calls soon after it starts, often enough to set up the slots. */
#include <mpi.h>

int main(void)
{
    long word = 1, sum;
    MPI_Init(0, 0);
    for (int round = 0; round < 40; round++) {
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Bcast(&word, 1, MPI_LONG, 0, MPI_COMM_WORLD);
        MPI_Reduce(&word, &sum, 1, MPI_LONG, MPI_SUM, 0, MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
