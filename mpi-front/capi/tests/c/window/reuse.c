// A small window may get the segment of one that was freed. It starts at zero, and shares nothing
// with a live one.
// ranks: 2 4
#include "check.h"

enum { COUNT = 100 };

static void allocate(MPI_Comm comm, MPI_Win *win, int mark)
{
    int *base;
    OK(MPI_Win_allocate(COUNT * sizeof *base, sizeof *base, MPI_INFO_NULL, comm, &base, win));
    for (int i = 0; i < COUNT; i++) {
        CHECK_EQ(base[i], 0);
        base[i] = mark;
    }
}

/* The next rank's part has its mark, under a lock that starts free. */
static void check_and_free(MPI_Comm comm, MPI_Win *win, int mark)
{
    int own, members, seen;
    OK(MPI_Comm_rank(comm, &own));
    OK(MPI_Comm_size(comm, &members));
    OK(MPI_Barrier(comm));
    OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, (own + 1) % members, 0, *win));
    OK(MPI_Get(&seen, 1, MPI_INT, (own + 1) % members, COUNT - 1, 1, MPI_INT, *win));
    OK(MPI_Win_unlock((own + 1) % members, *win));
    CHECK_EQ(seen, mark);
    OK(MPI_Win_free(win));
}

int main(void)
{
    /* Halves that are as large as each other, but have other members; and all ranks in two orders.
     */
    MPI_Comm comms[4];
    start();
    OK(MPI_Comm_split(MPI_COMM_WORLD, rank / 2, 0, &comms[0]));
    OK(MPI_Comm_split(MPI_COMM_WORLD, rank % 2, 0, &comms[1]));
    OK(MPI_Comm_split(MPI_COMM_WORLD, 0, rank, &comms[2]));
    OK(MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &comms[3]));
    for (int round = 0; round < 32; round++) {
        MPI_Comm one = comms[round / 2 % 4], other = comms[round / 8];
        MPI_Win first, second;
        int first_mark = 1 + 2 * round, second_mark = 2 + 2 * round;
        allocate(one, &first, first_mark);
        allocate(other, &second, second_mark);
        check_and_free(other, &second, second_mark);
        check_and_free(one, &first, first_mark);
    }
    for (int i = 0; i < LENGTH(comms); i++)
        OK(MPI_Comm_free(&comms[i]));
    return finish();
}
