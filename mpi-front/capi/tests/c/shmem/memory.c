// The heap grows as it must, and memory is taken only as it is touched. Global variables keep their
// values, a forked child has its own, and a thread that writes to one during the start loses
// nothing.
// ranks: 3
// abis: standard openmpi
// case: heap
// case: heap
// env: SHMEM_SYMMETRIC_SIZE=.5m
// case: globals
// case: thread
// case: forked_first
#include "symmetric.h"
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>

enum { MIB = 1 << 20, LARGE = 96 * MIB };

static int initialized = 17, early, flag;
static char sparse[LARGE];
static atomic_long ticks;
static atomic_int must_stop;

/* This process has touched little of the large block. Only Linux tells. */
static void check_untouched(void)
{
#ifndef PORTABLE
    char line[200];
    long kibibytes = -1;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        sscanf(line, "RssShmem: %ld", &kibibytes);
    fclose(status);
    CHECK(kibibytes >= 0 && kibibytes >> 10 < LARGE / MIB / 3);
#endif
}

static void exchange_at(char *place, char value)
{
    shmem_char_p(place, value + rank, right);
    shmem_barrier_all();
    CHECK_EQ(*place, value + left);
}

static void check_heap(void)
{
    CHECK(!shmem_malloc(0) && !shmem_calloc(0, 1) && !shmem_align(48, 8));
    CHECK(!shmem_malloc(SIZE_MAX) && !shmem_malloc(SIZE_MAX / 2) && !shmem_calloc(SIZE_MAX / 2, 4));
    char *small = shmem_malloc_with_hints(100, SHMEM_MALLOC_ATOMICS_REMOTE),
         *large = shmem_calloc(LARGE, 1);
    CHECK(small && large && large[LARGE / 2] == 0);
    exchange_at(large + LARGE - 1, 1);
    check_untouched();
    shmem_free(large);

    memset(small, 7, 100);
    for (size_t alignment = 8; alignment <= 8 * MIB; alignment *= 32) {
        char *aligned = shmem_align(alignment, 1000);
        CHECK(aligned && (uintptr_t)aligned % alignment == 0);
        exchange_at(aligned + 999, 2);
        shmem_free(aligned);
    }
    char *zeroed = shmem_calloc(10, 500);
    for (int i = 0; i < 5000; i++)
        CHECK_EQ(zeroed[i], 0);
    CHECK(!shmem_realloc(small, SIZE_MAX / 2));
    small = shmem_realloc(small, 40 * MIB);
    exchange_at(small + 40 * MIB - 1, 3);
    small = shmem_realloc(small, 50);
    CHECK(small[0] == 7 && small[49] == 7);
    CHECK(!shmem_realloc(small, 0));
    shmem_free(NULL);
    shfree(shrealloc(shmalloc(8), 800));
}

static void check_globals(void)
{
    CHECK(initialized == 17 && early == 5 && sparse[LARGE / 2] == 6);
    CHECK(shmem_int_g(&initialized, right) == 17 && shmem_char_g(&sparse[LARGE / 2], right) == 6);
    exchange_at(&sparse[LARGE - 1], 1);

    int ends[2], status;
    CHECK_EQ(pipe(ends), 0);
    pid_t child = fork();
    if (child == 0) {
        char byte;
        int has_own = read(ends[0], &byte, 1) == 1 && initialized == 17 && sparse[LARGE / 2] == 6;
        early = 0;
        _exit(!has_own);
    }
    initialized = 18;
    CHECK(write(ends[1], "", 1) == 1 && waitpid(child, &status, 0) == child);
    CHECK(status == 0 && early == 5);
    check_untouched();

    // PE 0 stays outside the library until the others have read from it and written to it.
    shmem_barrier_all();
    if (rank > 0)
        shmem_int_atomic_add(&flag, shmem_int_g(&initialized, 0), 0);
    while (rank == 0 && *(volatile int *)&flag < 18 * (size - 1))
        usleep(1000);
    while (rank > 0 && shmem_int_atomic_fetch(&flag, 0) < 18 * (size - 1))
        continue;
}

static void *tick(void *count)
{
    while (!must_stop) {
        ticks += 1;
        *(long *)count += 1;
    }
    return NULL;
}

int main(int argc, char **argv)
{
    CHECK_EQ(argc, 2);
    // The PE is then a forked child itself.
    if (!strcmp(argv[1], "forked_first") && fork() != 0) {
        int status;
        return wait(&status) < 0 || status != 0;
    }
    int has_thread = !strcmp(argv[1], "thread");
    long count = 0;
    pthread_t thread;
    early = 5, sparse[LARGE / 2] = 6;
    CHECK(!has_thread || pthread_create(&thread, NULL, tick, &count) == 0);
    start_shmem();
    must_stop = 1;
    CHECK(!has_thread || (pthread_join(thread, NULL) == 0 && ticks == count));
    if (!strcmp(argv[1], "heap"))
        check_heap();
    else
        check_globals();
    return finish_shmem();
}
