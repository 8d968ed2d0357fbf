// 100,000 communicators can live at once, each with messages of its own.
// transports: shm
// seconds: 180
#include "check.h"

enum { COUNT = 100000, STEP = 999 };

int main(void)
{
    static MPI_Comm comms[COUNT];
    static MPI_Request sends[COUNT];
    static int numbers[COUNT];
    start();
    for (int i = 0; i < COUNT; i++)
        OK(MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]));
    for (int i = 0; i < COUNT; i += STEP) {
        numbers[i] = i;
        OK(MPI_Isend(&numbers[i], 1, MPI_INT, !rank, 0, comms[i], &sends[i]));
    }
    for (int i = COUNT / STEP * STEP, got; i >= 0; i -= STEP) {
        OK(MPI_Recv(&got, 1, MPI_INT, !rank, 0, comms[i], MPI_STATUS_IGNORE));
        CHECK_EQ(got, i);
        OK(MPI_Wait(&sends[i], MPI_STATUS_IGNORE));
    }
    for (int i = 0; i < COUNT; i++)
        OK(MPI_Comm_free(&comms[i]));
    return finish();
}
