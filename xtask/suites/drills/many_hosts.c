/* An allreduce and an alltoall. The job then stays until a file named "stop" appears. */
#include "scenarios.h"

static void exchange(void)
{
    int sum, *out = calloc(size, sizeof *out), *in = calloc(size, sizeof *in);
    CHECK(out && in);
    OK(MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD));
    CHECK_EQ(sum, size * (size - 1) / 2);
    for (int peer = 0; peer < size; peer++)
        out[peer] = rank * size + peer;
    OK(MPI_Alltoall(out, 1, MPI_INT, in, 1, MPI_INT, MPI_COMM_WORLD));
    for (int peer = 0; peer < size; peer++)
        CHECK_EQ(in[peer], peer * size + rank);
    free(in);
    free(out);
    announce();
    while (rank == 0 && access("stop", F_OK) != 0)
        usleep(10000);
}

int main(void)
{
    static const struct scenario scenarios[] = {SCENARIO(exchange)};
    return play(scenarios, LENGTH(scenarios), "exchange");
}
