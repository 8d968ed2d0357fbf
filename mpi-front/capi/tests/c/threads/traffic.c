// Threads send, probe and receive in every way at once, and no message is lost, doubled or mixed.
// ranks: 1 2
#include "team.h"
#include <stdatomic.h>

#define WORLD MPI_COMM_WORLD

enum { PAIRS = 4, MESSAGES = 120, LONGEST = 100000, PARTITIONS = 64 };

static const int lengths[] = {1, 7, 300, 2, 5000, 1, LONGEST};
static atomic_int received[PAIRS * MESSAGES];
static int peer;

static void poll_for(MPI_Request *request, MPI_Status *status)
{
    for (int done = 0; !done;)
        OK(MPI_Test(request, &done, status));
}

static void send_one(int *data, int id)
{
    MPI_Request request;
    int length = lengths[id % LENGTH(lengths)];
    for (int i = 0; i < length; i++)
        data[i] = id + i;
    if (id % 3 == 2) {
        OK(MPI_Isend(data, length, MPI_INT, peer, id, WORLD, &request));
        poll_for(&request, MPI_STATUS_IGNORE);
    } else {
        OK((id % 3 ? MPI_Ssend : MPI_Send)(data, length, MPI_INT, peer, id, WORLD));
    }
}

static void receive_any(int *data, int way)
{
    MPI_Status status;
    MPI_Message message;
    MPI_Request request;
    int length, found = 0;
    if (way == 0) {
        OK(MPI_Recv(data, LONGEST, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status));
    } else if (way == 1) {
        OK(MPI_Mprobe(peer, MPI_ANY_TAG, WORLD, &message, &status));
        OK(MPI_Mrecv(data, LONGEST, MPI_INT, &message, &status));
    } else if (way == 2) {
        while (!found)
            OK(MPI_Improbe(peer, MPI_ANY_TAG, WORLD, &found, &message, &status));
        OK(MPI_Imrecv(data, LONGEST, MPI_INT, &message, &request));
        poll_for(&request, &status);
    } else {
        OK(MPI_Irecv(data, LONGEST, MPI_INT, peer, MPI_ANY_TAG, WORLD, &request));
        OK(MPI_Waitany(1, &request, &found, &status));
    }
    OK(MPI_Get_count(&status, MPI_INT, &length));
    CHECK_EQ(length, lengths[status.MPI_TAG % LENGTH(lengths)]);
    for (int i = 0; i < length; i++)
        CHECK_EQ(data[i], status.MPI_TAG + i);
    received[status.MPI_TAG]++;
}

static void exchange(int thread)
{
    int *data = malloc(LONGEST * sizeof(int));
    for (int i = 0; i < MESSAGES; i++) {
        if (thread < PAIRS)
            send_one(data, thread * MESSAGES + i);
        else
            receive_any(data, (thread + i) % 4);
    }
    free(data);
}

static int parts_out[PARTITIONS], parts_in[PARTITIONS], epoch;
static MPI_Request partitioned[2];

static void share_partitions(int thread)
{
    for (int i = thread; i < PARTITIONS; i += MOST_THREADS) {
        parts_out[i] = epoch + i;
        OK(MPI_Pready(i, partitioned[0]));
    }
    for (int i = MOST_THREADS - 1 - thread; i < PARTITIONS; i += MOST_THREADS) {
        for (int here = 0; !here;)
            OK(MPI_Parrived(partitioned[1], i, &here));
        CHECK_EQ(parts_in[i], epoch + i);
    }
}

int main(void)
{
    MPI_Status statuses[2];
    start_threads(MPI_THREAD_MULTIPLE);
    peer = size - 1 - rank;
    in_threads(2 * PAIRS, exchange);
    for (int id = 0; id < LENGTH(received); id++)
        CHECK_EQ(received[id], 1);

    OK(MPI_Psend_init(parts_out, PARTITIONS, 1, MPI_INT, peer, 0, WORLD, MPI_INFO_NULL,
                      &partitioned[0]));
    OK(MPI_Precv_init(parts_in, PARTITIONS, 1, MPI_INT, peer, 0, WORLD, MPI_INFO_NULL,
                      &partitioned[1]));
    for (epoch = 1; epoch <= 20; epoch++) {
        OK(MPI_Startall(2, partitioned));
        in_threads(MOST_THREADS, share_partitions);
        OK(MPI_Waitall(2, partitioned, statuses));
    }
    return finish();
}
