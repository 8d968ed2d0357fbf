// The library's thread has its memory when MPI_Init returns, so a limit that is set then leaves the
// program the room that it has measured.
// ranks: 1
// transports: shm
#define _GNU_SOURCE
#include "address_space.h"
#include "check.h"
#include <sched.h>

int main(void)
{
    // So a new thread does not run until this one waits.
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    CHECK_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    CHECK_EQ(sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0}), 0);

    start();
    long long before = mapped_bytes();
    usleep(100000);
    CHECK(mapped_bytes() - before < 4 << 20);
    return finish();
}
