// In an allocated window that spans nodes, the parts on this rank's node can be loaded and stored.
// ranks: 3 7
// abis: standard
// transports: shm
#include "placement.h"

int main(void)
{
    start();
    MPI_Comm node = split_by_node();
    MPI_Win win;
    int *own, neighbours, mapped = 0;
    OK(MPI_Comm_size(node, &neighbours));
    OK(MPI_Win_allocate(sizeof *own, sizeof *own, MPI_INFO_NULL, MPI_COMM_WORLD, &own, &win));
    *own = 100 + rank;
    OK(MPI_Win_fence(0, win));
    for (int other = 0; other < size; other++) {
        MPI_Aint bytes;
        int unit, *theirs;
        OK(MPI_Win_shared_query(win, other, &bytes, &unit, &theirs));
        CHECK(bytes == 0 || *theirs == 100 + other);
        mapped += bytes > 0;
    }
    CHECK_EQ(mapped, neighbours);
    OK(MPI_Win_free(&win));
    OK(MPI_Comm_free(&node));
    return finish();
}
