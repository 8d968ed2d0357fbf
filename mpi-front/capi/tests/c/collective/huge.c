// Broadcasts of 2 GiB and more.
// large: needs 5 GiB
// transports: shm
// seconds: 180
#include "check.h"

int main(void)
{
    start();
    const size_t ints = ((size_t)1 << 29) + 2;
    int *data = malloc(ints * sizeof *data);
    CHECK(data != NULL);
    for (size_t i = 0; i < ints; i++)
        data[i] = rank == 0 ? (int)i : -1;
    OK(MPI_Bcast(data, 1 << 29, MPI_INT, 0, MPI_COMM_WORLD));
    for (size_t i = 0; i < ints; i++)
        CHECK_EQ(data[i], rank == 0 || i < ints - 2 ? (int)i : -1);
#if MPI_VERSION >= 4
    for (size_t i = 0; i < ints; i++)
        data[i] = rank == 1 ? ~(int)i : 0;
    OK(MPI_Bcast_c(data, ((MPI_Count)1 << 31) + 8, MPI_BYTE, 1, MPI_COMM_WORLD));
    for (size_t i = 0; i < ints; i++)
        CHECK_EQ(data[i], ~(int)i);
#endif
    free(data);
    return finish();
}
