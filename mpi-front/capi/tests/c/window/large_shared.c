// A shared window of 128 MiB, all touched, takes nothing from /dev/shm, which may be tiny.
// transports: shm
// except: nodes, its subject is the memory that two ranks of a node share
#include "check.h"

enum { PART = 64 << 20 };

static int maps_dev_shm(void)
{
    char line[4096];
    int found = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps != NULL);
    while (fgets(line, sizeof line, maps))
        found |= strstr(line, "/dev/shm") != NULL;
    fclose(maps);
    return found;
}

int main(void)
{
    MPI_Win win;
    char *mine;
    start();
    OK(MPI_Win_allocate_shared(PART, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &mine, &win));
    memset(mine, 1 + rank, PART);
    OK(MPI_Win_fence(0, win));
    CHECK_EQ(rank == 0 ? mine[2 * PART - 1] : mine[-PART], 2 - rank);
    CHECK(!maps_dev_shm());
    OK(MPI_Win_free(&win));
    return finish();
}
