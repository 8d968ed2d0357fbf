// A thread that sleeps in MPI wakes for whatever another thread does, and is no deadlock meanwhile.
#include "team.h"

#define WORLD MPI_COMM_WORLD

enum { BY_PEER, BY_SELF, BY_PROBE, BY_CANCEL, BY_PERSISTENT_CANCEL, BY_COMPLETION, WAITERS };

static MPI_Request requests[WAITERS];
static int pause_us, values[WAITERS];

static int query(void *state, MPI_Status *status)
{
    (void)state;
    return MPI_Status_set_cancelled(status, 0);
}

static int release(void *state)
{
    (void)state;
    return MPI_SUCCESS;
}

static int cancel(void *state, int complete)
{
    (void)complete;
    return release(state);
}

static void wake_all(void)
{
    usleep(pause_us);
    OK(MPI_Grequest_complete(requests[BY_COMPLETION]));
    OK(MPI_Cancel(&requests[BY_CANCEL]));
    OK(MPI_Cancel(&requests[BY_PERSISTENT_CANCEL]));
    OK(MPI_Send(&pause_us, 1, MPI_INT, rank, BY_PROBE, WORLD));
    OK(MPI_Ssend(&pause_us, 1, MPI_INT, rank, BY_SELF, WORLD));
    OK(MPI_Send(&pause_us, 1, MPI_INT, !rank, BY_PEER, WORLD));
}

static void take_part(int role)
{
    MPI_Status status;
    int cancelled;
    if (role >= WAITERS) {
        wake_all();
    } else if (role >= BY_CANCEL) {
        MPI_Request own = requests[role];
        OK(MPI_Wait(&own, &status));
        OK(MPI_Test_cancelled(&status, &cancelled));
        CHECK_EQ(cancelled, role != BY_COMPLETION);
    } else {
        if (role == BY_PROBE)
            OK(MPI_Probe(rank, role, WORLD, &status));
        OK(MPI_Recv(&values[role], 1, MPI_INT, MPI_ANY_SOURCE, role, WORLD, &status));
        CHECK_EQ(values[role], pause_us);
    }
}

int main(void)
{
    // From spinning, through sleeping, to longer than the deadlock detector waits.
    const int pauses[] = {0, 10, 100, 1000, 2000, 3000, 10000, 200000, 2000000};
    start_threads(MPI_THREAD_MULTIPLE);
    OK(MPI_Recv_init(NULL, 0, MPI_INT, 0, 99, WORLD, &requests[BY_PERSISTENT_CANCEL]));
    for (int i = 0; i < LENGTH(pauses); i++) {
        pause_us = pauses[i];
        OK(MPI_Irecv(NULL, 0, MPI_INT, 0, 99, WORLD, &requests[BY_CANCEL]));
        OK(MPI_Start(&requests[BY_PERSISTENT_CANCEL]));
        OK(MPI_Grequest_start(query, release, cancel, NULL, &requests[BY_COMPLETION]));
        in_threads(WAITERS + 1, take_part);
    }
    return finish();
}
