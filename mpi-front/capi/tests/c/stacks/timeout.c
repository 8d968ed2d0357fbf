// At a timeout, ranks with the same stack share it, whichever host they are on.
// ranks: 4
// abis: standard
// transports: shm
// idle: it waits for the time limit
// except: no-credit, it sends nothing that waits
// env: MPIEXEC_TIMEOUT=6
// status: 124
// stderr: stack of ranks 0,2-3 on
// stderr: exchange at /solver.c:4
// stderr: stack of rank 1 on
// stderr: dawdle at /solver.c:10
// case: first_thread
// case: all_threads
// stderr:     MPI_Barrier
// stderr: <2 other threads>
#include "check.h"
#include <pthread.h>

#line 2 "/solver.c"
static void exchange(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
}

static void *dawdle(void *unused)
{
    /* The question for the stack must not end the sleep. */
    pause();
    FAIL("the sleep has ended");
    return unused;
}

int main(void)
{
    pthread_t thread;
    start_threads(MPI_THREAD_FUNNELED);
    if (rank == 1) {
        for (int i = 0; i < 2; i++)
            pthread_create(&thread, NULL, dawdle, NULL);
        dawdle(NULL);
    }
    exchange();
    return finish();
}
