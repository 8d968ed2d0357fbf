/* Work that needs both the application's thread and the library's. */
#include "check.h"

/* Each rank in turn stays outside MPI while a long message reaches it. */
static inline void exchange_in_the_background(void)
{
    enum { COUNT = 1 << 18 };
    static int data[COUNT];
    for (int receiver = 0; receiver < 2; receiver++) {
        MPI_Request request;
        for (int i = 0; i < COUNT; i++)
            data[i] = rank == receiver ? -1 : i;
        if (rank == receiver) {
            OK(MPI_Irecv(data, COUNT, MPI_INT, !rank, 0, MPI_COMM_WORLD, &request));
            usleep(100000);
        } else {
            OK(MPI_Isend(data, COUNT, MPI_INT, !rank, 0, MPI_COMM_WORLD, &request));
        }
        OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        for (int i = 0; i < COUNT; i++)
            CHECK_EQ(data[i], i);
    }
}
