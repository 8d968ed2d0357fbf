// A rank reaches all peers although the program has used up its soft limit of descriptors, and
// the sockets leave the numbers that select() takes to the program.
// ranks: 6
// abis: standard
// transports: tcp ofi
#include "check.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/select.h>

enum { SOFT_LIMIT = 64 };

int main(void)
{
    struct rlimit limit;
    CHECK_EQ(getrlimit(RLIMIT_NOFILE, &limit), 0);
    CHECK(limit.rlim_max >= 2 * FD_SETSIZE);
    limit.rlim_cur = SOFT_LIMIT;
    CHECK_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
    start();
    int last;
    do
        last = dup(STDERR_FILENO);
    while (last >= 0 && last < SOFT_LIMIT - 1);

    for (int step = 1; step < size; step++) {
        int from = (rank + size - step) % size, heard = -1;
        OK(MPI_Sendrecv(&rank, 1, MPI_INT, (rank + step) % size, 0, &heard, 1, MPI_INT, from, 0,
                        MPI_COMM_WORLD, MPI_STATUS_IGNORE));
        CHECK_EQ(heard, from);
    }

    // libfabric's providers place their own sockets.
    const char *transport = getenv("MUSTER_TRANSPORT");
    if (!transport || strcmp(transport, "ofi") != 0) {
        int low = 0;
        for (int descriptor = SOFT_LIMIT; descriptor < FD_SETSIZE; descriptor++)
            low += fcntl(descriptor, F_GETFD) >= 0;
        // One may be the program's last, and one a socket that is about to move.
        CHECK(low <= 2);
    }
    return finish();
}
