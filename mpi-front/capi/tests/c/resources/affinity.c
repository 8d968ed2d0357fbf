// Ranks that crowd two cores are moved about while they talk, and must not end up bound.
// ranks: 6
// transports: shm
#define _GNU_SOURCE
#include <sched.h>

#include "check.h"

int main(void)
{
    cpu_set_t given, now;
    CHECK_EQ(sched_getaffinity(0, sizeof given, &given), 0);
    for (int cpu = CPU_SETSIZE - 1; CPU_COUNT(&given) > 2; cpu--) {
        CPU_CLR(cpu, &given);
    }
    CHECK_EQ(sched_setaffinity(0, sizeof given, &given), 0);
    start();
    for (int round = 0; round < 2000; round++) {
        int token = rank, previous = (rank + size - 1) % size;
        OK(MPI_Sendrecv_replace(&token, 1, MPI_INT, (rank + 1) % size, 0, previous, 0,
                                MPI_COMM_WORLD, MPI_STATUS_IGNORE));
        CHECK_EQ(token, previous);
        CHECK_EQ(sched_getaffinity(0, sizeof now, &now), 0);
        CHECK(CPU_EQUAL(&now, &given));
    }
    return finish();
}
