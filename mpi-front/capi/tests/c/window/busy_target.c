// A target that computes answers sooner than its helper thread would step in by itself, after 10
// ms. On a loaded machine it may often be slower, so the test ends at the first time that it is
// not.
// abis: standard
// env: MUSTER_OVERSUBSCRIBED=no
#include "flavors.h"

#include <time.h>

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

/* Whether the value comes after this rank's last call, and within 9 ms of it. */
static int comes_promptly(int value)
{
    volatile int *seen = part;
    double deadline = seconds() + 0.009;
    int flag;
    OK(MPI_Iprobe(0, 0, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE));
    if (*seen == value)
        return 0;
    while (*seen != value && seconds() < deadline)
        usleep(100);
    return *seen == value && seconds() < deadline;
}

static void test(void)
{
    for (int round = 1, is_prompt = 0; !is_prompt; round++) {
        CHECK(round < 1000);
        OK(MPI_Barrier(MPI_COMM_WORLD));
        if (rank == 0) {
            usleep(1000);
            OK(MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, win));
            OK(MPI_Accumulate(&round, 1, MPI_INT, 1, at(1, 0), 1, MPI_INT, MPI_REPLACE, win));
            OK(MPI_Win_unlock(1, win));
        } else {
            is_prompt = comes_promptly(round);
        }
        OK(MPI_Bcast(&is_prompt, 1, MPI_INT, 1, MPI_COMM_WORLD));
    }
}

int main(void)
{
    start();
    on_each_flavor(sizeof(int), test);
    return finish();
}
