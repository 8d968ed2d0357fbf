// After MPI_Cancel a wait needs no call by another rank, or else the cancellation is refused.
// abis: standard mpich
#include "../p2p/pattern.h"

static int out[LONGEST], in[LONGEST];

static int is_cancelled(MPI_Request *request, MPI_Status *status)
{
    int cancelled;
    OK(MPI_Cancel(request));
    OK(MPI_Wait(request, status));
    OK(MPI_Test_cancelled(status, &cancelled));
    return cancelled;
}

static void exchanges(void)
{
    MPI_Request request;
    MPI_Status status;
    int found, ends[][2] = {{MPI_PROC_NULL, rank}, {rank, MPI_PROC_NULL}, {rank, rank}};
    for (int i = 0; i < LENGTH(ends); i++) {
        int to = ends[i][0], from = ends[i][1];
        OK(MPI_Isendrecv(out, LONGEST, MPI_INT, to, 1, in, 1, MPI_INT, from, 2, WORLD, &request));
        CHECK(is_cancelled(&request, &status));
        OK(MPI_Isendrecv_replace(out, LONGEST, MPI_INT, to, 1, from, 2, WORLD, &request));
        CHECK(is_cancelled(&request, &status));
        OK(MPI_Iprobe(rank, 1, WORLD, &found, MPI_STATUS_IGNORE));
        CHECK(!found);
    }

    /* The receive has matched, so both halves happen, and the send's buffer is free at once. */
    fill(out, LONGEST, 4);
    OK(MPI_Isendrecv(out, LONGEST, MPI_INT, rank, 1, in, 3, MPI_INT, rank, 2, WORLD, &request));
    OK(MPI_Ssend(out, 3, MPI_INT, rank, 2, WORLD));
    CHECK(!is_cancelled(&request, &status));
    expect_status(&status, rank, 2, 3);
    fill(out, LONGEST, 5);
    OK(MPI_Recv(in, LONGEST, MPI_INT, rank, 1, WORLD, MPI_STATUS_IGNORE));
    expect_data(in, LONGEST, 4);
}

static void persistent(void)
{
    MPI_Request requests[2];
    MPI_Status status;
    OK(MPI_Recv_init(in, 1, MPI_INT, rank, 1, WORLD, &requests[0]));
    OK(MPI_Ssend_init(out, 1, MPI_INT, rank, 2, WORLD, &requests[1]));
    for (int i = 0; i < 4; i++) {
        OK(MPI_Start(&requests[i % 2]));
        CHECK(is_cancelled(&requests[i % 2], &status));
    }
    OK(MPI_Request_free(&requests[0]));
    OK(MPI_Request_free(&requests[1]));
}

static void refused(void)
{
    MPI_Request requests[3];
    if (rank == 1)
        OK(MPI_Recv(NULL, 0, MPI_INT, 0, 9, WORLD, MPI_STATUS_IGNORE));
    OK(MPI_Psend_init(out, 1, 1, MPI_INT, 1 - rank, 0, WORLD, MPI_INFO_NULL, &requests[0]));
    OK(MPI_Precv_init(in, 1, 1, MPI_INT, 1 - rank, 0, WORLD, MPI_INFO_NULL, &requests[1]));
    OK(MPI_Startall(2, requests));
    OK(MPI_Ibarrier(WORLD, &requests[2]));
    if (rank == 0) {
        for (int i = 0; i < 3; i++)
            CHECK_CLASS(MPI_Cancel(&requests[i]), MPI_ERR_REQUEST);
        OK(MPI_Send(NULL, 0, MPI_INT, 1, 9, WORLD));
    }
    OK(MPI_Pready(0, requests[0]));
    OK(MPI_Waitall(3, requests, MPI_STATUSES_IGNORE));
    OK(MPI_Request_free(&requests[0]));
    OK(MPI_Request_free(&requests[1]));
}

int main(void)
{
    start();
    return_errors();
    exchanges();
    persistent();
    refused();
    return finish();
}
