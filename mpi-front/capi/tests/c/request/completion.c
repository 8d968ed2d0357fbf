// Waiting, testing and looking, for one, any, some and all; cancelling; errors in statuses.
// ranks: 1
// transports: shm
#include "../p2p/pattern.h"

enum { COUNT = 5 };
static MPI_Request requests[COUNT];
static MPI_Status statuses[COUNT], status;
static int values[COUNT], indices[COUNT], flag, which, completed;

static void deliver(int tag)
{
    OK(MPI_Send(&tag, 1, MPI_INT, 0, tag, WORLD));
}

/* A null request, an inactive one, two direct receives and a persistent one. */
static void post(void)
{
    requests[0] = MPI_REQUEST_NULL;
    OK(MPI_Recv_init(&values[1], 1, MPI_INT, 0, 1, WORLD, &requests[1]));
    OK(MPI_Irecv(&values[2], 1, MPI_INT, 0, 2, WORLD, &requests[2]));
    OK(MPI_Irecv(&values[3], 1, MPI_INT, 0, 3, WORLD, &requests[3]));
    OK(MPI_Recv_init(&values[4], 1, MPI_INT, 0, 4, WORLD, &requests[4]));
    OK(MPI_Start(&requests[4]));
}

static void expect_all_done(void)
{
    CHECK(requests[2] == MPI_REQUEST_NULL && requests[3] == MPI_REQUEST_NULL);
    OK(MPI_Waitany(COUNT, requests, &which, &status));
    CHECK_EQ(which, MPI_UNDEFINED);
    expect_status(&status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
    OK(MPI_Testany(COUNT, requests, &which, &flag, &status));
    CHECK(flag && which == MPI_UNDEFINED);
    OK(MPI_Waitsome(COUNT, requests, &completed, indices, statuses));
    CHECK_EQ(completed, MPI_UNDEFINED);
    OK(MPI_Request_free(&requests[1]));
    OK(MPI_Request_free(&requests[4]));
}

static void any_and_some(void)
{
    post();
    OK(MPI_Testany(COUNT, requests, &which, &flag, &status));
    CHECK(!flag && which == MPI_UNDEFINED);
    OK(MPI_Testsome(COUNT, requests, &completed, indices, statuses));
    CHECK_EQ(completed, 0);
    deliver(3);
    OK(MPI_Waitany(COUNT, requests, &which, &status));
    CHECK(which == 3 && values[3] == 3);
    expect_status(&status, 0, 3, 1);
    deliver(4), deliver(2);
    do
        OK(MPI_Request_get_status(requests[2], &flag, &status));
    while (!flag);
    expect_status(&status, 0, 2, 1);
#if MPI_VERSION >= 4
    OK(MPI_Request_get_status_any(COUNT, requests, &which, &flag, &status));
    CHECK(flag && which == 2);
    OK(MPI_Request_get_status_some(COUNT, requests, &completed, indices, statuses));
    CHECK(completed == 2 && indices[1] == 4 && statuses[1].MPI_TAG == 4);
    OK(MPI_Request_get_status_all(COUNT, requests, &flag, statuses));
    CHECK(flag && statuses[4].MPI_TAG == 4 && statuses[0].MPI_TAG == MPI_ANY_TAG);
#endif
    OK(MPI_Waitsome(COUNT, requests, &completed, indices, statuses));
    CHECK(completed == 2 && indices[0] == 2 && indices[1] == 4);
    expect_status(&statuses[1], 0, 4, 1);
    expect_all_done();
}

static void all(void)
{
    post();
    deliver(2), deliver(4);
    OK(MPI_Testall(COUNT, requests, &flag, statuses));
    CHECK(!flag && requests[2] != MPI_REQUEST_NULL);
    deliver(3);
    statuses[3].MPI_ERROR = 77;
    while (!flag)
        OK(MPI_Testall(COUNT, requests, &flag, statuses));
    for (int i = 0; i < COUNT; i++)
        expect_status(&statuses[i], i < 2 ? MPI_ANY_SOURCE : 0, i < 2 ? MPI_ANY_TAG : i, i >= 2);
    CHECK_EQ(statuses[3].MPI_ERROR, MPI_SUCCESS);
    expect_all_done();
}

static void cancelling(void)
{
    post();
    deliver(3);
    do
        OK(MPI_Request_get_status(requests[3], &flag, MPI_STATUS_IGNORE));
    while (!flag);
    for (int i = 2; i < COUNT; i++)
        OK(MPI_Cancel(&requests[i]));
    OK(MPI_Waitall(COUNT, requests, statuses));
    for (int i = 0; i < COUNT; i++) {
        OK(MPI_Test_cancelled(&statuses[i], &flag));
        CHECK_EQ(flag, i == 2 || i == 4);
    }
    expect_all_done();
}

/* The error goes to the request's communicator, even after that is freed; the others are fatal. */
static void errors_in_statuses(void)
{
    MPI_Comm comm;
    OK(MPI_Comm_dup(WORLD, &comm));
    OK(MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN));
    for (int i = 0; i < 4; i++) {
        OK(MPI_Irecv(&values[i], 1, MPI_INT, 0, i, comm, &requests[i]));
        OK(MPI_Send(indices, 1 + i % 2, MPI_INT, 0, i, comm));
        statuses[i].MPI_ERROR = 77;
    }
    OK(MPI_Comm_free(&comm));
    CHECK_CLASS(MPI_Waitall(3, requests, statuses), MPI_ERR_IN_STATUS);
    for (int i = 0; i < 3; i++)
        CHECK_CLASS(statuses[i].MPI_ERROR, i == 1 ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    CHECK_CLASS(MPI_Wait(&requests[3], &status), MPI_ERR_TRUNCATE);
}

static void freed_send_still_arrives(void)
{
    static int out[LONGEST], in[LONGEST];
    OK(MPI_Isend(fill(out, LONGEST, 6), LONGEST, MPI_INT, 0, 0, MPI_COMM_SELF, requests));
    OK(MPI_Request_free(requests));
    CHECK(requests[0] == MPI_REQUEST_NULL);
    OK(MPI_Recv(in, LONGEST, MPI_INT, 0, 0, MPI_COMM_SELF, &status));
    expect_data(in, LONGEST, 6);
}

/* One request that is complete already must not hide those whose messages have arrived since. */
static void some_are_all_that_have_arrived(void)
{
    for (int tag = 0; tag < 3; tag++)
        OK(MPI_Irecv(&values[tag], 1, MPI_INT, 0, tag, WORLD, &requests[tag]));
    for (int tag = 0; tag < 3; tag++)
        OK(MPI_Ssend(&tag, 1, MPI_INT, 0, tag, WORLD));
    OK(MPI_Waitsome(3, requests, &completed, indices, statuses));
    CHECK_EQ(completed, 3);
}

int main(void)
{
    start();
    any_and_some();
    some_are_all_that_have_arrived();
    all();
    cancelling();
    errors_in_statuses();
    freed_send_still_arrives();
    return finish();
}
