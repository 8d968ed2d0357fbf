// A mistake, an exit or a death ends the job, and the report names the call and the argument.
// ranks: 3
// abis: standard
// transports: shm tcp
// status: 1
// case: stack
// stderr: shmem_int_put: dest (0x
// stderr: is not symmetric: it is neither in the symmetric heap nor a global variable
// case: overrun
// stderr: shmem_getmem: source (0x
// stderr: pass the end of symmetric memory
// case: pe
// stderr: shmem_long_atomic_inc: pe is 3, but must be from 0 to 2
// case: misaligned
// stderr: shmem_int_wait_until: ivar (0x
// stderr: is not aligned to its 4 bytes
// case: collective
// stderr: shmem_int_sum_reduce: source (0x
// case: sizes
// stderr: shmem_malloc: size or alignment is not the same on all PEs
// case: free
// stderr: shmem_free: ptr (0x
// case: destroyed
// stderr: shmem_team_sync: team was never made, or has been destroyed
// case: outsider
// stderr: shmem_barrier: PE_start 0, logPE_stride 0 and PE_size 2 do not include this PE, 2
// case: finalized
// stderr: shmem_quiet: called before shmem_init, or after shmem_finalize
// case: environment
// env: SHMEM_SYMMETRIC_SIZE=plenty
// stderr: shmem_init: SHMEM_SYMMETRIC_SIZE is "plenty"
// case: global_exit 7
// status: 7
// stdout: not a whole line
// stderr: called shmem_global_exit with status 7
// case: global_exit 0
// status: 0
// stderr: called shmem_global_exit with status 0
// case: exit 3
// status: 3
// stderr: exited with status 3
// case: killed
// status: 137
// stderr: was killed by signal 9
#include "symmetric.h"
#include <signal.h>

static long words[SHMEM_SYNC_SIZE];

#define IS(name) (strcmp(argv[1], name) == 0)

int main(int argc, char **argv)
{
    int local[2] = {0}, status = argc > 2 ? atoi(argv[2]) : 0;
    shmem_team_t team;
    start_shmem();
    char *block = shmem_malloc(IS("sizes") ? 8 + rank : 8);
    CHECK_EQ(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, size, NULL, 0, &team), 0);
    shmem_team_destroy(team);
    if (IS("finalized")) {
        shmem_finalize();
        shmem_quiet();
    }
    if (rank < 2)
        shmem_long_wait_until(words, SHMEM_CMP_NE, 0);
    if (IS("stack"))
        shmem_int_put(local, local, 1, 0);
    if (IS("overrun"))
        shmem_getmem(local, block, SIZE_MAX / 2, 0);
    if (IS("pe"))
        shmem_long_atomic_inc(words, size);
    if (IS("misaligned"))
        shmem_int_wait_until((int *)(block + 1), SHMEM_CMP_EQ, 0);
    if (IS("collective"))
        shmem_int_sum_reduce(SHMEM_TEAM_WORLD, (int *)block, local, 1);
    if (IS("free"))
        shmem_free(block + 1);
    if (IS("destroyed"))
        shmem_team_sync(team);
    if (IS("outsider"))
        shmem_barrier(0, 0, 2, words);
    if (IS("global_exit")) {
        printf("not a whole line");
        shmem_global_exit(status);
    }
    if (IS("exit"))
        exit(status);
    if (IS("killed"))
        raise(SIGKILL);
    FAIL("the job went on");
}
