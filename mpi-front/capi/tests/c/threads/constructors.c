// Threads make, use and free communicators at once, each from a parent of its own.
// ranks: 2 3
#include "team.h"
#include <stdatomic.h>

enum { THREADS = 4, ROUNDS = 60 };

static MPI_Comm parents[THREADS];
static MPI_Group everyone;
static atomic_int deletions;

static int count_deletion(MPI_Comm comm, int key, void *value, void *extra)
{
    (void)comm, (void)key, (void)value, (void)extra;
    deletions++;
    return MPI_SUCCESS;
}

static MPI_Comm make(int thread, int way)
{
    MPI_Comm comm;
    MPI_Request request = MPI_REQUEST_NULL;
    char tag[] = {(char)('a' + thread), 0};
    OK(way == 0   ? MPI_Comm_dup(parents[thread], &comm)
       : way == 1 ? MPI_Comm_idup(parents[thread], &comm, &request)
       : way == 2 ? MPI_Comm_split(parents[thread], 0, -rank, &comm)
       : way == 3
           ? MPI_Comm_create_group(MPI_COMM_WORLD, everyone, thread, &comm)
           : MPI_Comm_create_from_group(everyone, tag, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    return comm;
}

static void churn(int thread)
{
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Comm comm = make(thread, round < ROUNDS / 2 ? 0 : round % 5);
        int value = 1000 * thread + round, sum, key;
        OK(MPI_Comm_create_keyval(MPI_COMM_DUP_FN, count_deletion, &key, NULL));
        OK(MPI_Comm_set_attr(comm, key, NULL));
        OK(MPI_Comm_free_keyval(&key));
        OK(MPI_Allreduce(&value, &sum, 1, MPI_INT, MPI_SUM, comm));
        CHECK_EQ(sum, value * size);
        OK(MPI_Comm_free(&comm));
    }
}

int main(void)
{
    start_threads(MPI_THREAD_MULTIPLE);
    OK(MPI_Comm_group(MPI_COMM_WORLD, &everyone));
    for (int i = 0; i < THREADS; i++)
        OK(MPI_Comm_dup(MPI_COMM_WORLD, &parents[i]));
    in_threads(THREADS, churn);
    CHECK_EQ(deletions, THREADS * ROUNDS);
    return finish();
}
