// The launcher chooses the first handler, also for calls before MPI_Init.
// ranks: 1
// transports: shm
// env: MUSTER_ERRHANDLER=mpi_errors_return
#include "check.h"

int main(void)
{
    MPI_Errhandler handler;
    CHECK_CLASS(MPI_Comm_rank(MPI_COMM_WORLD, &rank), MPI_ERR_OTHER);
    start();
    OK(MPI_Comm_get_errhandler(MPI_COMM_WORLD, &handler));
    CHECK(handler == MPI_ERRORS_RETURN);
    return finish();
}
