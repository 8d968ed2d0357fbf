// Threads exchange messages at once, over direct and persistent requests, while making handles.
#include "pattern.h"
#include <pthread.h>

enum { THREADS = 4, ROUNDS = 300 };

static void *exchange(void *argument)
{
    int tag = (int)(size_t)argument, out[3], in[3];
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Datatype triple;
        MPI_Request requests[2];
        MPI_Status statuses[2];
        OK(MPI_Type_contiguous(3, MPI_INT, &triple));
        OK(MPI_Type_commit(&triple));
        OK(MPI_Recv_init(in, 1, triple, !rank, tag, WORLD, &requests[0]));
        OK(MPI_Start(&requests[0]));
        OK(MPI_Issend(fill(out, 3, round + tag), 1, triple, !rank, tag, WORLD, &requests[1]));
        OK(MPI_Type_free(&triple));
        OK(MPI_Waitall(2, requests, statuses));
        expect_status(&statuses[0], !rank, tag, 3);
        expect_data(in, 3, round + tag);
        OK(MPI_Request_free(&requests[0]));
    }
    return NULL;
}

int main(void)
{
    pthread_t threads[THREADS];
    start_threads(MPI_THREAD_MULTIPLE);
    for (size_t i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, exchange, (void *)i);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return finish();
}
