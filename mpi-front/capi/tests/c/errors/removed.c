// The MPI-1 names of error handlers.
// ranks: 1
// transports: shm
// abis: standard
#include "check.h"

static int seen;

static MPI_Handler_function remember;

static void remember(MPI_Comm *comm, int *code, ...)
{
    CHECK(*comm == MPI_COMM_WORLD);
    seen = *code;
}

int main(void)
{
    MPI_Errhandler handler, got;
    start();
    OK(MPI_Errhandler_create(remember, &handler));
    OK(MPI_Errhandler_set(MPI_COMM_WORLD, handler));
    OK(MPI_Errhandler_get(MPI_COMM_WORLD, &got));
    CHECK(got == handler);
    // Such programs expect errors that concern no object on MPI_COMM_WORLD.
    CHECK_CLASS(MPI_Type_size(MPI_DATATYPE_NULL, &size), MPI_ERR_TYPE);
    CHECK_CLASS(seen, MPI_ERR_TYPE);
    return finish();
}
