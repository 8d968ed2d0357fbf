// Post, start, complete and wait; locks; and passive access to a target that is outside MPI.
// ranks: 1 3 5
#include "flavors.h"

static MPI_Group only(int member)
{
    MPI_Group all, one;
    OK(MPI_Win_get_group(win, &all));
    OK(MPI_Group_incl(all, 1, &member, &one));
    OK(MPI_Group_free(&all));
    return one;
}

static void neighbours(void)
{
    MPI_Group origin = only(previous), target = only(next);
    for (int round = 1; round <= 6; round++) {
        int promise = round % 3 ? 0 : MPI_MODE_NOCHECK, value = 10 * round + rank, ended = 0;
        *(int *)part = -1;
        OK(MPI_Win_post(origin, promise, win));
        if (promise)
            OK(MPI_Barrier(MPI_COMM_WORLD));
        OK(MPI_Win_start(target, promise, win));
        OK(MPI_Put(&value, 1, MPI_INT, next, at(next, 0), 1, MPI_INT, win));
        OK(MPI_Win_complete(win));
        if (round % 2)
            OK(MPI_Win_wait(win));
        else
            while (!ended)
                OK(MPI_Win_test(win, &ended));
        CHECK_EQ(*(int *)part, 10 * round + previous);
    }
    OK(MPI_Group_free(&origin));
    OK(MPI_Group_free(&target));
}

/* Writers keep two cells equal, and readers never see them differ. */
static void exclusion(void)
{
    int seen[2];
    for (int i = 0; i < 20; i++) {
        OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win));
        for (int cell = 0; cell < 2; cell++) {
            OK(MPI_Get(seen, 1, MPI_INT, 0, at(0, 4 * cell), 1, MPI_INT, win));
            OK(MPI_Win_flush(0, win));
            seen[0]++;
            OK(MPI_Put(seen, 1, MPI_INT, 0, at(0, 4 * cell), 1, MPI_INT, win));
            OK(MPI_Win_flush(0, win));
        }
        OK(MPI_Win_unlock(0, win));
        OK(i % 2 ? MPI_Win_lock_all(0, win) : MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win));
        OK(MPI_Get(seen, 2, MPI_INT, 0, at(0, 0), 2, MPI_INT, win));
        OK(i % 2 ? MPI_Win_unlock_all(win) : MPI_Win_unlock(0, win));
        CHECK_EQ(seen[0], seen[1]);
    }
    OK(MPI_Barrier(MPI_COMM_WORLD));
    OK(MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, win));
    CHECK_EQ(*(int *)part, rank == 0 ? 20 * size : 0);
    OK(MPI_Win_unlock(rank, win));
}

/* As queue locks do: signal the next rank without a flush, and poll for the previous one's. */
static void signal_and_poll(void)
{
    OK(MPI_Win_lock_all(0, win));
    for (int cell = 0, one = 1; cell < 2; cell++) {
        OK(MPI_Accumulate(&one, 1, MPI_INT, next, at(next, 4 * cell), 1, MPI_INT, MPI_SUM, win));
        while (!__atomic_load_n((int *)part + cell, __ATOMIC_ACQUIRE))
            OK(cell ? MPI_Win_sync(win) : MPI_Win_flush(rank, win));
        meet();
    }
    OK(MPI_Win_unlock_all(win));
}

enum { BULK = 1 << 18 };

/* Rank 0 calls MPI again only when the others' last operations have landed. */
static void absent_target(void)
{
    static char out[BULK], in[BULK];
    int one = 1;
    if (rank == 0) {
        while (__atomic_load_n((int *)part, __ATOMIC_ACQUIRE) != size - 1)
            usleep(1000);
        return;
    }
    memset(out, rank, BULK);
    OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win));
    OK(MPI_Put(out, BULK, MPI_CHAR, 0, at(0, 4), BULK, MPI_CHAR, win));
    OK(MPI_Win_flush(0, win));
    OK(MPI_Get(in, BULK, MPI_CHAR, 0, at(0, 4), BULK, MPI_CHAR, win));
    OK(MPI_Win_unlock(0, win));
    CHECK(memcmp(in, out, BULK) == 0);
    OK(MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win));
    OK(MPI_Accumulate(&one, 1, MPI_INT, 0, at(0, 0), 1, MPI_INT, MPI_SUM, win));
    OK(MPI_Win_unlock(0, win));
}

int main(void)
{
    start();
    on_each_flavor(8, neighbours);
    on_each_flavor(8, exclusion);
    on_each_flavor(8, signal_and_poll);
    on_each_flavor(4 + BULK, absent_target);
    return finish();
}
