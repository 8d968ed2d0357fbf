// Bad arguments give the standard's classes, and truncation loses nothing that fits.
#include "pattern.h"

static int data[LONGEST + 1];

static void arguments(void)
{
    MPI_Datatype uncommitted;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Message message = MPI_MESSAGE_NULL;
    OK(MPI_Type_contiguous(2, MPI_INT, &uncommitted));
    CHECK_CLASS(MPI_Send(data, -1, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Send(NULL, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Send(MPI_IN_PLACE, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER);
    OK(MPI_Send(NULL, 0, MPI_DATATYPE_NULL, MPI_PROC_NULL, 0, WORLD));
    CHECK_CLASS(MPI_Send(data, 1, MPI_DATATYPE_NULL, 0, 0, WORLD), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Send(data, 1, uncommitted, 0, 0, WORLD), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Send(data, 1, (MPI_Datatype)WORLD, 0, 0, WORLD), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Send(data, 1, MPI_INT, size, 0, WORLD), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Send(data, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Send(data, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD), MPI_ERR_TAG);
    CHECK_CLASS(MPI_Send(data, 1, MPI_INT, 0, 0, MPI_COMM_NULL), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Send(data, 1, MPI_INT, 0, 0, (MPI_Comm)0), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Isend(data, 1, MPI_INT, 0, 0, WORLD, NULL), MPI_ERR_ARG);
    /* Another ABI's special values are not special here. */
    for (int value = -5; value < 0; value++) {
        if (value != MPI_ANY_SOURCE && value != MPI_PROC_NULL)
            CHECK_CLASS(MPI_Irecv(data, 1, MPI_INT, value, 0, WORLD, &request), MPI_ERR_RANK);
        if (value != MPI_ANY_TAG)
            CHECK_CLASS(MPI_Irecv(data, 1, MPI_INT, 0, value, WORLD, &request), MPI_ERR_TAG);
    }
    CHECK_CLASS(MPI_Mrecv(data, 1, MPI_INT, &message, MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
#if MPI_VERSION >= 4
    CHECK_CLASS(MPI_Send_c(data, (MPI_Count)1 << 62, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT);
#endif
    OK(MPI_Type_free(&uncommitted));
}

static void requests(void)
{
    MPI_Request request = MPI_REQUEST_NULL, stale;
    CHECK_CLASS(MPI_Cancel(&request), MPI_ERR_REQUEST);
    CHECK_CLASS(MPI_Request_free(&request), MPI_ERR_REQUEST);
    CHECK_CLASS(MPI_Start(&request), MPI_ERR_REQUEST);
    OK(MPI_Irecv(data, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request));
    CHECK_CLASS(MPI_Start(&request), MPI_ERR_REQUEST);
    stale = request;
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK_CLASS(MPI_Wait(&stale, MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
    OK(MPI_Recv_init(data, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request));
    OK(MPI_Start(&request));
    CHECK_CLASS(MPI_Start(&request), MPI_ERR_REQUEST);
    OK(MPI_Request_free(&request));
}

static void truncation(int count)
{
    MPI_Status status;
    if (rank == 0) {
        OK(MPI_Send(fill(data, count + 1, 3), count + 1, MPI_INT, 1, 8, WORLD));
        return;
    }
    data[count] = -7;
    CHECK_CLASS(MPI_Recv(data, count, MPI_INT, 0, 8, WORLD, &status), MPI_ERR_TRUNCATE);
    expect_data(data, count, 3);
    CHECK(data[count] == -7 && status.MPI_TAG == 8);
}

int main(void)
{
    start();
    return_errors();
    arguments();
    requests();
    for (int i = 0; i < LENGTH(lengths); i++)
        truncation(lengths[i]);
    return finish();
}
