/* Counts the ways to place N queens on a chessboard so that none attacks another.
 *
 *     oshcc -O2 queens.c -o queens && oshrun -n 4 ./queens 14
 *
 * A task is one placing of the first two queens. Tasks differ widely in length, so each PE draws
 * its next one from a counter on PE 0, which is busy with tasks of its own meanwhile. */
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>

static int next_task;
static long solutions, total;

/* The masks have a bit for each square of the next row: those on the board, and those attacked. */
static long complete(unsigned board, unsigned columns, unsigned rising, unsigned falling)
{
    long count = columns == board;
    for (unsigned free = board & ~(columns | rising | falling); free; free &= free - 1) {
        unsigned queen = free & -free;
        count += complete(board, columns | queen, (rising | queen) << 1, (falling | queen) >> 1);
    }
    return count;
}

int main(int argc, char **argv)
{
    int n = argc > 1 ? atoi(argv[1]) : 12, task;
    if (n < 2 || n > 24) {
        fputs("usage: queens [N], where N is from 2 to 24\n", stderr);
        return 2;
    }
    shmem_init();
    while ((task = shmem_atomic_fetch_inc(&next_task, 0)) < n * n) {
        unsigned first = 1u << task / n, second = 1u << task % n;
        if (!(second & (first | first << 1 | first >> 1)))
            solutions += complete((1u << n) - 1, first | second, (first << 1 | second) << 1,
                                  (first >> 1 | second) >> 1);
    }
    shmem_sum_reduce(SHMEM_TEAM_WORLD, &total, &solutions, 1);
    if (shmem_my_pe() == 0)
        printf("%d queens can be placed in %ld ways\n", n, total);
    shmem_finalize();
    return 0;
}
