// A job that could still go on is left alone, and its waiting ranks use almost no CPU time.
// abis: standard
// idle: it waits for the deadlock detector
// transports: shm tcp
// case: slow_rank
// case: slow_thread
// case: slow_lock_holder
// case: slow_operation
// case: generalized_request
// stderr: MPI_Abort
// case: open_port
// stderr: MPI_Abort
// case: switched_off
// env: MUSTER_DEADLOCK=off
// stderr: MPI_Abort
#include "check.h"

#include <pthread.h>
#include <signal.h>
#include <time.h>

#define WORLD MPI_COMM_WORLD

/* A report would come in a third of this. */
enum { SECONDS = 3 };

static void slow_rank(void)
{
    if (rank == 1)
        sleep(SECONDS);
}

static void *send_late(void *unused)
{
    sleep(SECONDS);
    OK(MPI_Send(NULL, 0, MPI_INT, 1 - rank, 0, WORLD));
    return unused;
}

static void slow_thread(void)
{
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, send_late, NULL), 0);
    OK(MPI_Recv(NULL, 0, MPI_INT, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE));
    CHECK_EQ(pthread_join(thread, NULL), 0);
}

static void slow_lock_holder(void)
{
    int *cell;
    MPI_Win window;
    OK(MPI_Win_allocate(sizeof *cell, 1, MPI_INFO_NULL, WORLD, &cell, &window));
    if (rank == 0)
        OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window));
    OK(MPI_Barrier(WORLD));
    if (rank == 0)
        sleep(SECONDS);
    else
        OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window));
    OK(MPI_Put(&rank, 1, MPI_INT, 0, 0, 1, MPI_INT, window));
    OK(MPI_Win_unlock(0, window));
    OK(MPI_Win_free(&window));
}

static void combine_slowly(void *in, void *out, int *count, MPI_Datatype *type)
{
    (void)in, (void)out, (void)count, (void)type;
    sleep(SECONDS);
}

static void slow_operation(void)
{
    int result;
    MPI_Op slow;
    MPI_Request request;
    OK(MPI_Op_create(combine_slowly, 0, &slow));
    OK(MPI_Ireduce(&rank, &result, 1, MPI_INT, slow, 0, WORLD, &request));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    OK(MPI_Op_free(&slow));
}

static void leave(int signal)
{
    (void)signal;
    MPI_Abort(WORLD, 0);
}

static void switched_off(void)
{
    signal(SIGALRM, leave);
    alarm(rank == 0 ? SECONDS : 0);
    OK(MPI_Recv(NULL, 0, MPI_INT, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE));
}

static int query(void *state, MPI_Status *status)
{
    (void)state, (void)status;
    return MPI_SUCCESS;
}

static int release(void *state)
{
    return query(state, NULL);
}

static int cancel(void *state, int is_complete)
{
    (void)is_complete;
    return query(state, NULL);
}

static void generalized_request(void)
{
    MPI_Request request;
    if (rank == 1)
        OK(MPI_Grequest_start(query, release, cancel, NULL, &request));
    switched_off();
}

static void open_port(void)
{
    char port[MPI_MAX_PORT_NAME];
    if (rank == 1)
        OK(MPI_Open_port(MPI_INFO_NULL, port));
    switched_off();
}

int main(int argc, char **argv)
{
    CHECK_EQ(argc, 2);
    start_threads(strcmp(argv[1], "slow_thread") == 0 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    clock_t before = clock();
#define CASE(name) (strcmp(argv[1], #name) == 0 ? name() : (void)0)
    CASE(slow_rank);
    CASE(slow_thread);
    CASE(slow_lock_holder);
    CASE(slow_operation);
    CASE(generalized_request);
    CASE(open_port);
    CASE(switched_off);
    OK(MPI_Barrier(WORLD));
    CHECK(clock() - before < 0.05 * SECONDS * CLOCKS_PER_SEC);
    return finish();
}
