// Open MPI's own ways to split a communicator, and an extension that Muster lacks.
// ranks: 3
// abis: openmpi
// transports: shm
#define _GNU_SOURCE
#include "placement.h"
#include <mpi-ext.h>
#include <sched.h>

/* The size of this rank's part, whose order the keys reverse. */
static int split(int type)
{
    MPI_Comm comm;
    int members, place;
    OK(MPI_Comm_split_type(MPI_COMM_WORLD, type, -rank, MPI_INFO_NULL, &comm));
    OK(MPI_Comm_size(comm, &members));
    OK(MPI_Comm_rank(comm, &place));
    CHECK(members < size || place == size - 1 - rank);
    OK(MPI_Comm_free(&comm));
    return members;
}

int main(void)
{
    cpu_set_t cpus;
    char text[OMPI_AFFINITY_STRING_MAX];
    start();
    return_errors();
    int here = ranks_launched_here();
    CHECK_EQ(split(OMPI_COMM_TYPE_CLUSTER), size);
    CHECK_EQ(split(OMPI_COMM_TYPE_CU), size);
    CHECK_EQ(split(OMPI_COMM_TYPE_HOST), here);
    CHECK_EQ(split(OMPI_COMM_TYPE_BOARD), here);

    CHECK_EQ(sched_getaffinity(0, sizeof cpus, &cpus), 0);
    OK(MPI_Allreduce(MPI_IN_PLACE, &cpus, sizeof cpus, MPI_BYTE, MPI_BOR, MPI_COMM_WORLD));
    CHECK_EQ(sched_setaffinity(0, sizeof cpus, &cpus), 0);
    CHECK_EQ(split(OMPI_COMM_TYPE_HWTHREAD), CPU_COUNT(&cpus) > 1 ? 1 : here);

    for (int cpu = 0; CPU_COUNT(&cpus) > 1; cpu++)
        CPU_CLR(cpu, &cpus);
    CHECK_EQ(sched_setaffinity(0, sizeof cpus, &cpus), 0);
    CHECK_EQ(split(OMPI_COMM_TYPE_HWTHREAD), here);
    CHECK_EQ(split(OMPI_COMM_TYPE_CORE), here);
    CHECK_EQ(split(OMPI_COMM_TYPE_SOCKET), here);

    CHECK_CLASS(OMPI_Affinity_str(OMPI_AFFINITY_RSRC_STRING_FMT, text, text, text),
                MPI_ERR_UNSUPPORTED_OPERATION);
    return finish();
}
