// Splits follow the machine, and the CPUs that each rank is confined to.
// ranks: 3
#define _GNU_SOURCE
#include "../info/value.h"
#include "placement.h"
#include <sched.h>

/* The size of this rank's part, or 0 if it is in none. */
static int split(int type, const char *key, const char *value)
{
    MPI_Info info = info_with(key, value);
    MPI_Comm comm;
    int members = 0;
    OK(MPI_Comm_split_type(MPI_COMM_WORLD, type, 0, info, &comm));
    OK(MPI_Info_free(&info));
    if (comm != MPI_COMM_NULL) {
        OK(MPI_Comm_size(comm, &members));
        OK(MPI_Comm_free(&comm));
    }
    return members;
}

static int guided(const char *resource)
{
    return split(MPI_COMM_TYPE_HW_GUIDED, "mpi_hw_resource_type", resource);
}

/* Moves rank 0 to the first CPU of `allowed`, and the rest to the last. */
static void confine(const cpu_set_t *allowed)
{
    int chosen = -1;
    cpu_set_t one;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, allowed) && (rank > 0 || chosen < 0))
            chosen = cpu;
    CPU_ZERO(&one);
    CPU_SET(chosen, &one);
    CHECK_EQ(sched_setaffinity(0, sizeof one, &one), 0);
}

int main(void)
{
    cpu_set_t allowed;
    start();
    CHECK_EQ(sched_getaffinity(0, sizeof allowed, &allowed), 0);
    OK(MPI_Allreduce(MPI_IN_PLACE, &allowed, sizeof allowed, MPI_BYTE, MPI_BOR, MPI_COMM_WORLD));
    CHECK_EQ(sched_setaffinity(0, sizeof allowed, &allowed), 0);
    int has_choice = CPU_COUNT(&allowed) > 1;

    /* Rank 1 is on the node of rank 0, and rank 2 may be on another. */
    int here = ranks_launched_here(), here_but_first = rank == 0 ? 0 : job_spans_nodes() ? 1 : 2;

    CHECK_EQ(split(MPI_COMM_TYPE_SHARED, "no", "hint"), here);
    CHECK_EQ(split(rank ? MPI_COMM_TYPE_SHARED : MPI_UNDEFINED, "no", "hint"), here_but_first);
    CHECK_EQ(guided("mpi_shared_memory"), here);
    CHECK_EQ(guided("abacus"), 0);
    CHECK_EQ(guided("hwloc://PU"), has_choice ? 0 : here);
    confine(&allowed);
    int sharing = !has_choice ? here : rank ? here_but_first : 1;
    CHECK_EQ(guided("hwloc://PU"), sharing);
    CHECK_EQ(split(MPI_COMM_TYPE_HW_UNGUIDED, "no", "hint"),
             job_spans_nodes() ? here : sharing % 3);
#ifndef ABI_OPENMPI
    MPI_Info resources;
    CHECK_EQ(split(MPI_COMM_TYPE_RESOURCE_GUIDED, "mpi_pset_name", "mpi://SELF"), 1);
    CHECK_EQ(split(MPI_COMM_TYPE_RESOURCE_GUIDED, "mpi_hw_resource_type", "hwloc://PU"), sharing);
    OK(MPI_Get_hw_resource_info(&resources));
    CHECK_STR(value_of(resources, "hwloc://PU"), "true");
    OK(MPI_Info_free(&resources));
#endif
    return finish();
}
