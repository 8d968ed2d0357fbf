// Every kind of epoch works while unreceived messages hold all the eager credit.
#include "flavors.h"

/* Together they are well over the 8 MiB that a receiver buffers for one sender. The last are empty,
   to use up what the others leave. */
enum { LONG_SENDS = 2500, SENDS = LONG_SENDS + 500, BYTES = 4096 };

static void put(const int *value)
{
    OK(MPI_Put(value, 1, MPI_INT, next, at(next, 0), 1, MPI_INT, win));
}

static void epochs(void)
{
    const int values[] = {1, 2, 3, 4};
    int seen;
    MPI_Group all, peer;
    OK(MPI_Win_get_group(win, &all));
    OK(MPI_Group_incl(all, 1, &next, &peer));
    OK(MPI_Win_post(peer, 0, win));
    OK(MPI_Win_start(peer, 0, win));
    put(&values[0]);
    OK(MPI_Win_complete(win));
    OK(MPI_Win_wait(win));
    CHECK_EQ(*(int *)part, values[0]);
    OK(MPI_Group_free(&peer));
    OK(MPI_Group_free(&all));

    OK(MPI_Win_fence(0, win));
    put(&values[1]);
    OK(MPI_Win_fence(MPI_MODE_NOSUCCEED, win));
    CHECK_EQ(*(int *)part, values[1]);
    OK(MPI_Barrier(MPI_COMM_WORLD));

    OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, win));
    put(&values[2]);
    OK(MPI_Win_unlock(next, win));
    OK(MPI_Barrier(MPI_COMM_WORLD));
    OK(MPI_Win_lock_all(0, win));
    OK(MPI_Fetch_and_op(&values[3], &seen, MPI_INT, next, at(next, 0), MPI_SUM, win));
    meet();
    CHECK(seen == values[2] && *(int *)part == values[2] + values[3]);
    OK(MPI_Win_unlock_all(win));
}

int main(void)
{
    static char out[BYTES], in[BYTES];
    static MPI_Request sends[SENDS];
    start();
    for (int i = 0; i < SENDS; i++)
        OK(MPI_Isend(out, i < LONG_SENDS ? BYTES : 0, MPI_CHAR, 1 - rank, 0, MPI_COMM_WORLD,
                     &sends[i]));
    on_each_flavor(sizeof(int), epochs);
    for (int i = 0; i < SENDS; i++)
        OK(MPI_Recv(in, BYTES, MPI_CHAR, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    OK(MPI_Waitall(SENDS, sends, MPI_STATUSES_IGNORE));
    return finish();
}
