/* Two persistent broadcasts keep apart, however many calls lie between their creation. */
#ifndef MUSTER_WRAP_H
#define MUSTER_WRAP_H

#include "check.h"

static inline void broadcasts_around(void (*call)(void), long times)
{
    int values[2] = {rank ? 0 : 111, rank ? 0 : 222};
    MPI_Request kept[2];
    OK(MPI_Bcast_init(values, 1, MPI_INT, 0, MPI_COMM_WORLD, MPI_INFO_NULL, kept));
    for (long done = 0; done < times; done++)
        call();
    OK(MPI_Bcast_init(values + 1, 1, MPI_INT, 0, MPI_COMM_WORLD, MPI_INFO_NULL, kept + 1));
    OK(MPI_Start(kept + rank % 2));
    OK(MPI_Start(kept + 1 - rank % 2));
    for (int i = 0; i < 2; i++) {
        OK(MPI_Wait(kept + i, MPI_STATUS_IGNORE));
        OK(MPI_Request_free(kept + i));
    }
    CHECK_EQ(values[0], 111);
    CHECK_EQ(values[1], 222);
}

#endif
