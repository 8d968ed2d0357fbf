// MPICH's own extensions work, or else return an error that names them.
// ranks: 2
// abis: mpich
// transports: shm
#include "check.h"

/* MPICH 4 had these. */
int MPIX_Delete_error_class(int), MPIX_Delete_error_code(int), MPIX_Delete_error_string(int);

int main(void)
{
    int flag = 1, value = 0, class, code, length;
    char text[MPI_MAX_ERROR_STRING];
    MPI_Request request;
    MPI_Comm comm;
    MPIX_Stream stream;
    start();
    return_errors();
    OK(MPIX_Comm_test_threadcomm(MPI_COMM_WORLD, &flag));
    CHECK(!flag);

    OK(MPIX_Start_progress_thread(MPIX_STREAM_NULL));
    OK(MPI_Irecv(&value, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, &request));
    CHECK(!MPIX_Request_is_complete(request));
    OK(MPI_Barrier(MPI_COMM_WORLD));
    OK(MPI_Send(&size, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD));
    while (!MPIX_Request_is_complete(request))
        OK(MPIX_Stream_progress(MPIX_STREAM_NULL));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK(value == size && MPIX_Request_is_complete(request));
    OK(MPIX_Stop_progress_thread(MPIX_STREAM_NULL));
    CHECK_CLASS(MPIX_Stream_progress(7), MPI_ERR_ARG);

    OK(MPI_Add_error_class(&class));
    OK(MPI_Add_error_code(class, &code));
    OK(MPI_Add_error_string(code, "mine"));
    OK(MPIX_Delete_error_string(code));
    OK(MPIX_Delete_error_code(code));
    OK(MPIX_Delete_error_class(class));
    CHECK_CLASS(MPI_Error_class(code, &class), MPI_ERR_ARG);

    OK(MPI_Comm_split_type(MPI_COMM_WORLD, MPIX_COMM_TYPE_NEIGHBORHOOD, 0, MPI_INFO_NULL, &comm));
    CHECK(comm == MPI_COMM_NULL);

    CHECK_CLASS(PMPIX_Stream_create(MPI_INFO_NULL, &stream), MPI_ERR_UNSUPPORTED_OPERATION);
    OK(MPI_Error_string(MPIX_Waitall_enqueue(0, NULL, NULL), text, &length));
    CHECK(strstr(text, "MPIX_Waitall_enqueue: Muster does not have"));
    return finish();
}
