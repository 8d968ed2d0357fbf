// Blocking and nonblocking collectives are each ordered among themselves, as programs expect.
// ranks: 2 3
#include "check.h"

int main(void)
{
    start();
    for (int round = 0; round < 20; round++) {
        int sum = 1, largest = rank, is_early = rank == round % size;
        MPI_Request request;
        if (!is_early)
            OK(MPI_Allreduce(MPI_IN_PLACE, &largest, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD));
        OK(MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request));
        if (is_early)
            OK(MPI_Allreduce(MPI_IN_PLACE, &largest, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD));
        OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        CHECK_EQ(sum, size);
        CHECK_EQ(largest, size - 1);
    }
    return finish();
}
