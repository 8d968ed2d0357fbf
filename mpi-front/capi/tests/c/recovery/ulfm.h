/* What the tests of fault tolerance share. */
#ifndef MUSTER_ULFM_H
#define MUSTER_ULFM_H

#include "check.h"
#include <signal.h>
#ifdef ABI_MPICH
/* MPICH's header lacks these. */
int MPIX_Comm_is_revoked(MPI_Comm, int *), MPIX_Comm_ack_failed(MPI_Comm, int, int *);
int MPIX_Comm_iagree(MPI_Comm, int *, MPI_Request *);
#else
#include <mpi-ext.h>
#endif
#ifndef ABI_STANDARD
/* Neither peer's header has this. */
int MPIX_Comm_ishrink(MPI_Comm, MPI_Comm *, MPI_Request *);
#endif

#define FAILS(call) CHECK_EQ(call, MPIX_ERR_PROC_FAILED)
#define REVOKED(call) CHECK_EQ(call, MPIX_ERR_REVOKED)

static inline int size_of(MPI_Comm comm)
{
    int count;
    OK(MPI_Comm_size(comm, &count));
    return count;
}

/* How many members this rank knows to have died. */
static inline int deaths(MPI_Comm comm)
{
    MPI_Group failed;
    int count;
    OK(MPIX_Comm_get_failed(comm, &failed));
    OK(MPI_Group_size(failed, &count));
    OK(MPI_Group_free(&failed));
    return count;
}

static inline void await_deaths(MPI_Comm comm, int count)
{
    while (deaths(comm) < count)
        usleep(1000);
}

/* Collective: `victim` dies once all others have finished their earlier calls. */
static inline void lose(int victim)
{
    if (rank != victim) {
        OK(MPI_Send(NULL, 0, MPI_INT, victim, 999, MPI_COMM_WORLD));
        return;
    }
    int alive = size - deaths(MPI_COMM_WORLD), acknowledged;
    OK(MPIX_Comm_ack_failed(MPI_COMM_WORLD, size, &acknowledged));
    while (--alive)
        OK(MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 999, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    raise(SIGKILL);
}

#endif
