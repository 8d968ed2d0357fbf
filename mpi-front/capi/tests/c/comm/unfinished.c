// A communicator cannot communicate before its MPI_Comm_idup has completed, and is whole
// afterwards.
#include "check.h"

static void misuse(MPI_Comm comm)
{
    MPI_Request request;
    MPI_Comm made;
    MPI_Win window;
    int value = 0, flag;
    OK(MPI_Comm_size(comm, &value));
    CHECK_EQ(value, size);
    OK(MPI_Comm_set_name(comm, "unfinished"));
    OK(MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN));
    CHECK_CLASS(MPI_Send(&value, 1, MPI_INT, 1, 0, comm), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Isend(&value, 1, MPI_INT, 1, 0, comm, &request), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Irecv(&value, 1, MPI_INT, 1, 0, comm, &request), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Send_init(&value, 1, MPI_INT, 1, 0, comm, &request), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Iprobe(1, 0, comm, &flag, MPI_STATUS_IGNORE), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Barrier(comm), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Ibcast(&value, 1, MPI_INT, 0, comm, &request), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Comm_dup(comm, &made), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Comm_idup(comm, &made, &request), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Intercomm_create(MPI_COMM_SELF, 0, comm, 1, 0, &made), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Win_create_dynamic(MPI_INFO_NULL, comm, &window), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Comm_disconnect(&comm), MPI_ERR_COMM);
}

int main(void)
{
    start();
    return_errors();
    MPI_Comm comm;
    MPI_Request request;
    if (rank == 1)
        OK(MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    OK(MPI_Comm_idup(MPI_COMM_WORLD, &comm, &request));
    if (rank == 0) {
        misuse(comm);
        OK(MPI_Send(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD));
    }
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    int sum;
    OK(MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm));
    CHECK_EQ(sum, size * (size - 1) / 2);
    OK(MPI_Comm_free(&comm));
    return finish();
}
