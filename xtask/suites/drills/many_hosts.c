/* An allreduce and an alltoall. The job then stays until a file named "stop" appears. */
#include "scenarios.h"

#include <fcntl.h>

/* A rank gives its daemon nine seconds to answer, and a thousand that start at once on a few cores
 * keep the daemons waiting for longer. So they call MPI_Init in turn, once all have been loaded. */
static void wait_for_turn(void)
{
    const char *own = getenv("PMI_RANK"), *all = getenv("PMI_SIZE");
    int loaded = open("loaded", O_WRONLY | O_CREAT | O_APPEND, 0600);
    CHECK(own && all && loaded >= 0);
    CHECK_EQ(write(loaded, ".", 1), 1);
    while (lseek(loaded, 0, SEEK_END) < strtol(all, NULL, 10))
        sleep(1);
    close(loaded);
    usleep(20000 * strtol(own, NULL, 10));
}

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
    wait_for_turn();
    return play(scenarios, LENGTH(scenarios), "exchange");
}
