// A crash while the allocator is locked is reported too, if only with addresses.
// ranks: 1
// abis: standard
// transports: shm
// idle: the second case waits until the report gives up its names
// except: no-credit, it sends nothing
// except: own-cores, the report does not depend on how ranks wait
// status: 134
// stderr: killed by signal 6
// case: own-arenas
// stderr: <SIGABRT>
// stderr: damage_the_heap at
// case: one-arena
// env: MALLOC_ARENA_MAX=1
// stderr: crashed (SIGABRT) at:
// stderr: in_malloc(+0x
#include "check.h"
#include <sys/resource.h>

static void damage_the_heap(void)
{
    /* Too large for the thread's cache, so glibc notices the second free under its lock. */
    void *volatile blocks[] = {malloc(50000), malloc(50000), malloc(50000)};
    for (int i = 0; i < 2; i++)
        free(blocks[0]);
}

int main(void)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    start();
    damage_the_heap();
    return finish();
}
