// Under the checker, a program that relies on buffering deadlocks, and the report has its lines.
// abis: standard
// transports: shm
// idle: it waits for the deadlock detector
// env: MUSTER_CHECK=on
// case: right
// case: both_send
// status: 1
// stderr: rank 0 waits in MPI_Send at buffering.c:100 (which --check does not buffer) for rank 1
// stderr: rank 1 waits in MPI_Send at buffering.c:100 (which --check does not buffer) for rank 0
// case: early_wait
// status: 1
// stderr: MPI_Wait at buffering.c:201 (--check does not buffer MPI_Isend at buffering.c:200)
// stderr: rank 1 waits in MPI_Barrier at buffering.c:300
// case: early_broadcast
// status: 1
// stderr: rank 0 waits in MPI_Bcast at buffering.c:400
// stderr: rank 1 waits in MPI_Recv at twins.h:
#include "twins.h"

static void both_send(bool wrong)
{
    if (rank == 1 && !wrong)
        receive_int(0, 0);
#line 100
    OK(MPI_Send(&rank, 1, MPI_INT, 1 - rank, 0, WORLD));
    if (rank == 0 || wrong)
        receive_int(1 - rank, 0);
}

static void early_wait(bool wrong)
{
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 0) {
#line 200
        OK(MPI_Isend(&rank, 1, MPI_INT, 1, 0, WORLD, &request));
        OK(wrong ? MPI_Wait(&request, MPI_STATUS_IGNORE) : MPI_SUCCESS);
    }
#line 300
    OK(MPI_Barrier(WORLD));
    if (rank == 1)
        receive_int(0, 0);
    complete(&request);
}

static void early_broadcast(bool wrong)
{
    int value = 0;
    if (rank == 1 && wrong)
        receive_int(0, 0);
#line 400
    OK(MPI_Bcast(&value, 1, MPI_INT, 0, WORLD));
    if (rank == 0)
        send_int(1, 0);
    else if (!wrong)
        receive_int(0, 0);
}

MAIN(TWIN(both_send), TWIN(early_wait), TWIN(early_broadcast))
