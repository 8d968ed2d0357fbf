// What involves a dead rank fails, and the survivors go on with everything else.
// ranks: 4
// env: MUSTER_FT=on
// except: no-credit, no message is whole before it is received
// stderr: mpiexec: rank 3 on
// stderr: was killed by signal 9
#include "ulfm.h"

enum { LONG = 1 << 20, VICTIM = 3 };

static char data[LONG];
static MPI_Request with_victim[4], from_any[2];
static int taken[2];

static void start_requests(void)
{
    OK(MPI_Irecv(data, 1, MPI_CHAR, VICTIM, 1, MPI_COMM_WORLD, &with_victim[0]));
    OK(MPI_Isend(data, LONG, MPI_CHAR, VICTIM, 1, MPI_COMM_WORLD, &with_victim[1]));
    OK(MPI_Issend(data, 1, MPI_CHAR, VICTIM, 1, MPI_COMM_WORLD, &with_victim[2]));
    OK(MPI_Ibarrier(MPI_COMM_WORLD, &with_victim[3]));
    OK(MPI_Irecv(&taken[0], 1, MPI_INT, MPI_ANY_SOURCE, 2, MPI_COMM_WORLD, &from_any[0]));
    OK(MPI_Recv_init(&taken[1], 1, MPI_INT, MPI_ANY_SOURCE, 2, MPI_COMM_WORLD, &from_any[1]));
    OK(MPI_Start(&from_any[1]));
}

static void fail_with_the_victim(void)
{
    MPI_Status status;
    int flag, last_words;
    FAILS(MPI_Wait(&with_victim[0], &status));
    CHECK_EQ(status.MPI_SOURCE, VICTIM);
    for (int i = 1; i < 4; i++)
        FAILS(MPI_Wait(&with_victim[i], MPI_STATUS_IGNORE));
    FAILS(MPI_Send(data, 1, MPI_CHAR, VICTIM, 1, MPI_COMM_WORLD));
    FAILS(MPI_Bsend(data, 1, MPI_CHAR, VICTIM, 1, MPI_COMM_WORLD));
    FAILS(MPI_Probe(VICTIM, 1, MPI_COMM_WORLD, &status));
    FAILS(MPI_Iprobe(VICTIM, 1, MPI_COMM_WORLD, &flag, &status));
    FAILS(MPI_Bcast(data, 1, MPI_CHAR, 0, MPI_COMM_WORLD));
    /* Of its two messages, only the short one has come whole. */
    FAILS(MPI_Recv(data, LONG, MPI_CHAR, VICTIM, 4, MPI_COMM_WORLD, &status));
    OK(MPI_Recv(&last_words, 1, MPI_INT, VICTIM, 3, MPI_COMM_WORLD, &status));
    CHECK_EQ(last_words, VICTIM);
}

/* Receives from any source stay pending, and go on once the death is acknowledged. */
static void resume(MPI_Comm rest)
{
    MPI_Status statuses[2];
    int flag = 1, index, count;
    FAILS(MPI_Recv(data, 1, MPI_CHAR, MPI_ANY_SOURCE, 5, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    CHECK_EQ(MPI_Wait(&from_any[0], statuses), MPIX_ERR_PROC_FAILED_PENDING);
    CHECK_EQ(MPI_Test(&from_any[1], &flag, statuses), MPIX_ERR_PROC_FAILED_PENDING);
    CHECK_EQ(MPI_Waitany(2, from_any, &index, statuses), MPIX_ERR_PROC_FAILED_PENDING);
    CHECK_EQ(MPI_Waitall(2, from_any, statuses), MPI_ERR_IN_STATUS);
    CHECK(!flag && index == 0 && statuses[1].MPI_ERROR == MPIX_ERR_PROC_FAILED_PENDING);
    OK(MPIX_Comm_ack_failed(MPI_COMM_WORLD, 0, &count));
    CHECK_EQ(count, 0);
    OK(MPIX_Comm_ack_failed(MPI_COMM_WORLD, size, &count));
    CHECK_EQ(count, 1);
    OK(MPI_Barrier(rest));
    for (int i = 0; i < 2; i++)
        OK(MPI_Send(&i, 1, MPI_INT, (rank + 1) % VICTIM, 2, MPI_COMM_WORLD));
    OK(MPI_Waitall(2, from_any, statuses));
    CHECK(taken[0] == 0 && taken[1] == 1);
    OK(MPI_Request_free(&from_any[1]));
}

/* The survivors make a communicator without the others, in both ways. */
static void regroup(MPI_Comm unacknowledged)
{
    MPI_Group all, failed, rest;
    MPI_Comm made[2];
    int flag = ~(1 << rank), sum;
    FAILS(MPIX_Comm_agree(unacknowledged, &flag));
    CHECK_EQ(flag, ~7);
    OK(MPIX_Comm_failure_ack(unacknowledged));
    OK(MPIX_Comm_agree(unacknowledged, &flag));
    OK(MPI_Comm_group(MPI_COMM_WORLD, &all));
    OK(MPIX_Comm_failure_get_acked(unacknowledged, &failed));
    OK(MPI_Group_difference(all, failed, &rest));
    OK(MPI_Comm_create_group(MPI_COMM_WORLD, rest, 0, &made[0]));
    OK(MPIX_Comm_shrink(MPI_COMM_WORLD, &made[1]));
    for (int i = 0; i < 2; i++) {
        OK(MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, made[i]));
        CHECK(size_of(made[i]) == 3 && sum == 3);
    }
}

int main(void)
{
    MPI_Comm copy, rest;
    MPI_Request never;
    start();
    return_errors();
    OK(MPI_Comm_dup(MPI_COMM_WORLD, &copy));
    OK(MPI_Comm_split(MPI_COMM_WORLD, rank == VICTIM, 0, &rest));
    for (int to = 0; to < VICTIM && rank == VICTIM; to++) {
        OK(MPI_Isend(data, LONG, MPI_CHAR, to, 4, MPI_COMM_WORLD, &never));
        OK(MPI_Isend(&rank, 1, MPI_INT, to, 3, MPI_COMM_WORLD, &never));
    }
    if (rank != VICTIM) {
        OK(MPI_Probe(VICTIM, 3, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
        start_requests();
    }
    lose(VICTIM);
    fail_with_the_victim();
    CHECK(deaths(copy) == 1 && deaths(rest) == 0);
    resume(rest);
    regroup(copy);
    return finish();
}
