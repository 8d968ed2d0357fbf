// MPI_Waitall gives back just the references that its requests hold to their communicators.
// ranks: 1
// transports: shm
#include "check.h"

enum { COMMS = 3, EACH = 24 };

static void exchange(const MPI_Comm comms[COMMS], int run)
{
    MPI_Request requests[2 * EACH];
    int sent[EACH], received[EACH];
    for (int i = 0; i < EACH; i++) {
        MPI_Comm comm = comms[i / run % COMMS];
        sent[i] = i;
        OK(MPI_Irecv(&received[i], 1, MPI_INT, rank, i, comm, &requests[i]));
        OK(MPI_Issend(&sent[i], 1, MPI_INT, rank, i, comm, &requests[EACH + i]));
    }
    for (int done = 0; !done;)
        OK(MPI_Request_get_status(requests[2 * EACH - 1], &done, MPI_STATUS_IGNORE));
    OK(MPI_Waitall(2 * EACH, requests, MPI_STATUSES_IGNORE));
    for (int i = 0; i < EACH; i++) {
        CHECK_EQ(received[i], i);
        CHECK(requests[i] == MPI_REQUEST_NULL && requests[EACH + i] == MPI_REQUEST_NULL);
    }
}

int main(void)
{
    start();
    return_errors();
    for (int run = 1; run <= EACH; run++) {
        MPI_Comm comms[COMMS] = {MPI_COMM_WORLD};
        for (int c = 1; c < COMMS; c++)
            OK(MPI_Comm_dup(MPI_COMM_WORLD, &comms[c]));
        exchange(comms, run);
        for (int c = 1, count; c < COMMS; c++) {
            MPI_Comm stale = comms[c];
            OK(MPI_Comm_size(stale, &count));
            OK(MPI_Comm_free(&comms[c]));
            CHECK_CLASS(MPI_Comm_size(stale, &count), MPI_ERR_COMM);
        }
    }
    return finish();
}
