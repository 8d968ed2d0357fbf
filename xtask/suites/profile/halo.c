/* halo STEPS SLOW_RANK DELAY_MS: a halo exchange and a reduction, with one rank that is late. */
#include "check.h"

#line 1 "<img src=x onerror=alert(1)></script>.c"
int main(int argc, char **argv)
{
    static double out[512], in[2][512];
    CHECK(argc >= 4);
    start();
    int sides[2] = {(rank + 1) % size, (rank + size - 1) % size};
    for (int step = 0; step < atoi(argv[1]); step++) {
        MPI_Request requests[4];
        for (int side = 0; side < 2; side++) {
            int source = step % 2 ? MPI_ANY_SOURCE : sides[side], tag = 2 * step + side;
            MPI_Irecv(in[side], 512, MPI_DOUBLE, source, tag, MPI_COMM_WORLD, &requests[side]);
            MPI_Isend(out, 512, MPI_DOUBLE, sides[!side], tag, MPI_COMM_WORLD, &requests[2 + side]);
        }
        MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
        if (rank == atoi(argv[2]) && atoi(argv[3]) > 0)
            usleep(1000 * atoi(argv[3]));
        MPI_Allreduce(MPI_IN_PLACE, out, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
    return finish();
}
