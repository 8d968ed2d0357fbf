// PEs that all wait get a report, unless a thread could still free one.
// ranks: 3
// abis: standard
// transports: shm tcp
// idle: it waits for the deadlock detector
// case: waits
// status: 1
// stderr: deadlock
// stderr: shmem_long_wait_until
// stderr: shmem_set_lock
// stderr: shmem_barrier_all for rank
// stderr: on SHMEM_TEAM_WORLD
// case: thread
#include "symmetric.h"
#include <pthread.h>

static long lock;

/* It makes no call, and wakes long after a report would have come. */
static void *store_later(void *flag)
{
    sleep(3);
    __atomic_store_n((long *)flag, 1, __ATOMIC_RELEASE);
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    start_shmem();
    long *flag = shmem_calloc(1, sizeof *flag);
    if (rank == 0)
        shmem_set_lock(&lock);
    shmem_barrier_all();
    // A neighbour's thread if there is one, and otherwise the PE's own.
    int storer = shmem_ptr(flag, rank ^ 1) ? 1 : 0;
    int has_thread = argc > 1 && !strcmp(argv[1], "thread") && rank == storer;
    CHECK(!has_thread || pthread_create(&thread, NULL, store_later, shmem_ptr(flag, 0)) == 0);
    if (rank == 0) {
        shmem_long_wait_until(flag, SHMEM_CMP_EQ, 1);
        shmem_clear_lock(&lock);
    } else if (rank == 1) {
        shmem_set_lock(&lock);
    }
    shmem_barrier_all();
    CHECK(!has_thread || pthread_join(thread, NULL) == 0);
    return finish_shmem();
}
