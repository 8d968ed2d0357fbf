// Revocation, agreement and shrinking need no fault-tolerant launcher, as long as nobody dies.
// ranks: 1 2 5
#include "ulfm.h"

enum { LONG = 1 << 20 };

static void agree_and_shrink(MPI_Comm comm, int expected)
{
    MPI_Comm same[2];
    MPI_Request requests[2];
    int flags[] = {~(1 << rank), ~(1 << rank)}, likeness;
    OK(MPIX_Comm_iagree(comm, &flags[0], &requests[0]));
    OK(MPIX_Comm_ishrink(comm, &same[0], &requests[1]));
    OK(MPIX_Comm_agree(comm, &flags[1]));
    OK(MPIX_Comm_shrink(comm, &same[1]));
    OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    for (int i = 0; i < 2; i++) {
        CHECK_EQ(flags[i], expected);
        OK(MPI_Comm_compare(comm, same[i], &likeness));
        CHECK_EQ(likeness, MPI_CONGRUENT);
        OK(MPI_Barrier(same[i]));
        OK(MPI_Comm_free(&same[i]));
    }
}

/* Rank 0 revokes while the others wait for it in every way. */
static void revoke_pending(MPI_Comm comm)
{
    static char data[LONG];
    MPI_Request requests[4];
    MPI_Message message;
    int flag;
    if (rank == 0) {
        OK(MPI_Barrier(MPI_COMM_WORLD));
        OK(MPIX_Comm_revoke(comm));
    } else {
        OK(MPI_Irecv(&flag, 1, MPI_INT, MPI_ANY_SOURCE, 1, comm, &requests[0]));
        OK(MPI_Isend(data, LONG, MPI_CHAR, 0, 2, comm, &requests[1]));
        OK(MPI_Issend(data, 1, MPI_CHAR, 0, 3, comm, &requests[2]));
        OK(MPI_Ibarrier(comm, &requests[3]));
        OK(MPI_Barrier(MPI_COMM_WORLD));
        REVOKED(rank % 2 ? MPI_Probe(0, 4, comm, MPI_STATUS_IGNORE) : MPI_Barrier(comm));
        for (int i = 0; i < 4; i++)
            REVOKED(MPI_Wait(&requests[i], MPI_STATUS_IGNORE));
    }
    OK(MPIX_Comm_is_revoked(comm, &flag));
    CHECK(flag);
    MPI_Comm copy;
    REVOKED(MPI_Send(data, 1, MPI_CHAR, 0, 0, comm));
    REVOKED(MPI_Send(data, 1, MPI_CHAR, MPI_PROC_NULL, 0, comm));
    REVOKED(MPI_Recv(data, 1, MPI_CHAR, 0, 0, comm, MPI_STATUS_IGNORE));
    REVOKED(MPI_Improbe(0, 0, comm, &flag, &message, MPI_STATUS_IGNORE));
    REVOKED(MPI_Allreduce(&rank, &flag, 1, MPI_INT, MPI_SUM, comm));
    REVOKED(MPI_Comm_dup(comm, &copy));
}

/* All have freed the communicator but two, which are no neighbours in the flood. */
static void revoke_past_the_freed(void)
{
    MPI_Comm comm;
    OK(MPI_Comm_dup(MPI_COMM_WORLD, &comm));
    if (rank != 0 && rank != size - 2)
        OK(MPI_Comm_free(&comm));
    OK(MPI_Barrier(MPI_COMM_WORLD));
    if (rank == 0)
        OK(MPIX_Comm_revoke(comm));
    if (comm != MPI_COMM_NULL) {
        REVOKED(MPI_Recv(NULL, 0, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE));
        OK(MPI_Comm_free(&comm));
    }
}

static void revoke_between_groups(void)
{
    MPI_Comm side, inter;
    int odd = 0xaaaaaaaa & ((1 << size) - 1), even = odd ^ ((1 << size) - 1);
    OK(MPI_Comm_split(MPI_COMM_WORLD, rank % 2, 0, &side));
    OK(MPI_Intercomm_create(side, 0, MPI_COMM_WORLD, 1 - rank % 2, 0, &inter));
    if (rank == size - 1)
        OK(MPIX_Comm_revoke(inter));
    REVOKED(MPI_Barrier(inter));
    OK(MPI_Barrier(side));
    agree_and_shrink(inter, rank % 2 ? ~even : ~odd);
    OK(MPI_Comm_free(&inter));
    OK(MPI_Comm_free(&side));
}

int main(void)
{
    MPI_Comm comm;
    int flag, count;
    start();
    return_errors();
    OK(MPI_Comm_dup(MPI_COMM_WORLD, &comm));
    /* These give it slots in shared memory. */
    for (int i = 0; i < 20; i++)
        OK(MPI_Barrier(comm));
    OK(MPIX_Comm_is_revoked(comm, &flag));
    OK(MPIX_Comm_ack_failed(comm, size, &count));
    CHECK(!flag && count == 0 && deaths(comm) == 0);
    agree_and_shrink(comm, -(1 << size));
    revoke_pending(comm);
    agree_and_shrink(comm, -(1 << size));
    OK(MPI_Comm_free(&comm));
    revoke_past_the_freed();
    if (size > 1)
        revoke_between_groups();
#ifndef ABI_MPICH
    int *tolerates;
    OK(MPI_Comm_get_attr(MPI_COMM_WORLD, MPIX_FT, &tolerates, &flag));
    CHECK(flag && !*tolerates);
#endif
    return finish();
}
