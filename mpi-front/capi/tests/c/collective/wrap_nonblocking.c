// The numbers of nonblocking collectives wrap around after 2^16, and no data is swapped.
// transports: shm
#include "wrap.h"

enum { NUMBERS = 1 << 16 };

static void empty_call(void)
{
    int out = 0, in;
    MPI_Request request;
    OK(MPI_Ialltoall(&out, 0, MPI_INT, &in, 0, MPI_INT, MPI_COMM_WORLD, &request));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
}

/* The first sum cannot end before rank 0 has begun the last, which has the same tag. */
static void sums_around(void)
{
    static MPI_Request requests[NUMBERS + 1];
    int sums[2] = {1, 10}, out = 0, in;
    if (rank != 0)
        OK(MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    for (int i = 0; i <= NUMBERS; i++)
        if (i % NUMBERS == 0)
            OK(MPI_Iallreduce(MPI_IN_PLACE, sums + i / NUMBERS, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD,
                              requests + i));
        else
            OK(MPI_Ialltoall(&out, 0, MPI_INT, &in, 0, MPI_INT, MPI_COMM_WORLD, requests + i));
    for (int other = 1; rank == 0 && other < size; other++)
        OK(MPI_Send(NULL, 0, MPI_INT, other, 0, MPI_COMM_WORLD));
    for (int i = 0; i <= NUMBERS; i++)
        OK(MPI_Wait(requests + i, MPI_STATUS_IGNORE));
    CHECK_EQ(sums[0], size);
    CHECK_EQ(sums[1], 10 * size);
}

int main(void)
{
    start();
    broadcasts_around(empty_call, NUMBERS - 1);
    sums_around();
    return finish();
}
