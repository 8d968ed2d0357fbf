// Ranks in different collectives are reported, after few calls or after many.
// status: 1
// stderr: deadlock
// stderr: rank 1 has begun another collective on MPI_COMM_WORLD
// case: 0
// case: 20
#include "check.h"

int main(int argc, char **argv)
{
    start();
    CHECK(argc == 2);
    for (int call = 0; call < atoi(argv[1]); call++)
        OK(MPI_Barrier(MPI_COMM_WORLD));
    int sum = 1;
    if (rank == 0)
        OK(MPI_Barrier(MPI_COMM_WORLD));
    else
        OK(MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD));
    FAIL("the calls have matched");
}
