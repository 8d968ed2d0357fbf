/* MPI_THREAD_MULTIPLE: what the level alone costs, and threads that each talk to a twin on the
 * other rank, over a communicator of their own. */
#include "exchanges.h"
#include <pthread.h>

enum { MOST_THREADS = 4, ROUNDS = 200, BURST = 32 };

static MPI_Comm own_comm[MOST_THREADS];

static void *bursts(void *comm)
{
    double sent = stamp, got[BURST];
    MPI_Request requests[2 * BURST];
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < BURST; i++)
            MPI_Irecv(got + i, 1, MPI_DOUBLE, peer, 0, *(MPI_Comm *)comm, requests + i);
        for (int i = 0; i < BURST; i++)
            MPI_Isend(&sent, 1, MPI_DOUBLE, peer, 0, *(MPI_Comm *)comm, requests + BURST + i);
        MPI_Waitall(2 * BURST, requests, MPI_STATUSES_IGNORE);
        CHECK(got[BURST - 1] == sent);
    }
    return NULL;
}

static void threaded_bursts(void)
{
    pthread_t threads[MOST_THREADS];
    for (int t = 0; t < n; t++)
        pthread_create(threads + t, NULL, bursts, own_comm + t);
    for (int t = 0; t < n; t++)
        pthread_join(threads[t], NULL);
}

static void *listener(void *comm)
{
    MPI_Recv(NULL, 0, MPI_BYTE, peer, 0, *(MPI_Comm *)comm, MPI_STATUS_IGNORE);
    return NULL;
}

static void group_threaded(void)
{
    pthread_t listening;
    for (int t = 0; t < MOST_THREADS; t++)
        MPI_Comm_dup(WORLD, own_comm + t);
    measure("bursts_1_thread", threaded_bursts, 1, ROUNDS * BURST);
    measure("bursts_4_threads", threaded_bursts, 4, 4 * ROUNDS * BURST);
    measure("sendrecv_after_threads", sendrecv, 1, 1);
    pthread_create(&listening, NULL, listener, own_comm);
    measure("sendrecv_beside_listener", sendrecv, 1, 1);
    MPI_Send(NULL, 0, MPI_BYTE, peer, 0, own_comm[0]);
    pthread_join(listening, NULL);
}

static void group_thread_level(void)
{
    measure("multiple_pingpong_8B", pingpong, 1, 2);
    measure("multiple_stream_8B", stream, 1, WINDOW);
}

int main(int argc, char **argv)
{
    static const struct group groups[] = {{"threaded", group_threaded},
                                          {"thread-level", group_thread_level}};
    return run(argc, argv, MPI_THREAD_MULTIPLE, groups, sizeof groups / sizeof *groups);
}
