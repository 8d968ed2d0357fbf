// A window takes pages as they are touched, and not before.
// ranks: 1 2
#include "placement.h"
#include <stdint.h>
#include <sys/mman.h>

enum { PART = 128 << 20, TOUCHED = 1 << 20 };

static long resident_bytes(char *base)
{
    static unsigned char is_resident[PART / 4096];
    long page = sysconf(_SC_PAGESIZE), pages = PART / page - 1, sum = 0;
    CHECK_EQ(mincore(base + -(uintptr_t)base % page, pages * page, (void *)is_resident), 0);
    for (long i = 0; i < pages; i++)
        sum += (is_resident[i] & 1) * page;
    return sum;
}

static void touch_and_free(char *base, MPI_Win win)
{
    /* A touch may bring a huge page. */
    CHECK(resident_bytes(base) < PART / 8);
    memset(base + PART / 2, 1, TOUCHED);
    CHECK(resident_bytes(base) >= TOUCHED && resident_bytes(base) < PART / 4);
    OK(MPI_Win_free(&win));
}

int main(void)
{
    MPI_Win win;
    char *base;
    start();
    OK(MPI_Win_allocate(PART, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win));
    touch_and_free(base, win);
    MPI_Comm node = split_by_node();
    OK(MPI_Win_allocate_shared(PART, 1, MPI_INFO_NULL, node, &base, &win));
    touch_and_free(base, win);
    OK(MPI_Comm_free(&node));
    return finish();
}
