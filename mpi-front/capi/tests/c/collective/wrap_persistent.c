// The numbers of persistent collectives wrap around after 2^25, and no data is swapped.
// transports: shm
// seconds: 600
// large: it makes 33 million requests
#include "wrap.h"

static void make_and_free(void)
{
    MPI_Request request;
    OK(MPI_Bcast_init(NULL, 0, MPI_INT, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &request));
    OK(MPI_Request_free(&request));
}

int main(void)
{
    start();
    broadcasts_around(make_and_free, (1L << 25) - 1);
    return finish();
}
