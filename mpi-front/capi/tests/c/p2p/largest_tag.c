// The bound on tags is INT_MAX, and a message of any size arrives with that tag.
#include "check.h"
#include <limits.h>

int main(void)
{
    start();
    static char out[1 << 20], in[sizeof out];
    int *bound, found;
    OK(MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &bound, &found));
    CHECK(found && *bound == INT_MAX);
    for (int length = 1; length <= LENGTH(out); length *= 32) {
        MPI_Status status;
        out[length - 1] = 'a' + rank;
        OK(MPI_Sendrecv(out, length, MPI_CHAR, 1 - rank, *bound, in, length, MPI_CHAR, 1 - rank,
                        rank ? *bound : MPI_ANY_TAG, MPI_COMM_WORLD, &status));
        CHECK_EQ(status.MPI_TAG, INT_MAX);
        CHECK_EQ(in[length - 1], 'b' - rank);
    }
    return finish();
}
