// A job that cannot go on is ended, with a report of who waits for what.
// abis: standard
// idle: it waits for the deadlock detector
// transports: shm tcp
// seconds: 20
// case: wrong_tag
// except: no-credit, its subject is a buffered message whose sender has gone on to MPI_Finalize
// status: 1
// stderr: rank 0 waits in MPI_Recv for a message from rank 1 with tag 41 on MPI_COMM_WORLD
// stderr: it holds an unmatched message from rank 1 with tag 14 on MPI_COMM_WORLD
// stderr: rank 1 waits in MPI_Finalize
// case: wrong_communicator
// status: 1
// stderr: waits in MPI_Probe for a message from any rank with tag 5 on solver
// stderr: it holds an unmatched message from rank 1 with tag 5 on MPI_COMM_WORLD
// case: both_send
// status: 1
// stderr: rank 1 waits in MPI_Send for rank 0 to receive its message with tag 3 on MPI_COMM_WORLD
// stderr: wait cycle: rank 0 -> rank 1 -> rank 0
// case: buffered
// status: 1
// stderr: rank 0 waits in MPI_Buffer_detach for rank 1 to receive its message with tag 4
// case: exposure
// status: 1
// stderr: rank 0 waits in MPI_Win_wait for rank 1
// case: requests
// status: 1
// stderr: waits in MPI_Waitall for a message from its rank 0 (rank 1 of the job) with tag 8
// case: collectives
// status: 1
// stderr: rank 0 waits in MPI_Barrier for rank 1 to join the same collective on MPI_COMM_WORLD
// stderr: rank 1 waits in MPI_Allreduce
// stderr: has begun another collective
// case: lock
// status: 1
// stderr: rank 0 waits in MPI_Recv
// stderr: rank 1 waits in MPI_Win_
// case: threads
// status: 1
// stderr: with tag 1 on MPI_COMM_WORLD
// stderr: with tag 2 on MPI_COMM_WORLD
#include "check.h"

#include <pthread.h>

#define WORLD MPI_COMM_WORLD

static void receive(int tag)
{
    OK(MPI_Recv(NULL, 0, MPI_INT, 1 - rank, tag, WORLD, MPI_STATUS_IGNORE));
}

static void wrong_tag(void)
{
    if (rank == 0)
        receive(41);
    else
        OK(MPI_Send(NULL, 0, MPI_INT, 0, 14, WORLD));
}

static void wrong_communicator(void)
{
    MPI_Comm solver;
    OK(MPI_Comm_dup(WORLD, &solver));
    OK(MPI_Comm_set_name(solver, "solver"));
    if (rank == 0)
        OK(MPI_Probe(MPI_ANY_SOURCE, 5, solver, MPI_STATUS_IGNORE));
    else
        OK(MPI_Send(NULL, 0, MPI_INT, 0, 5, WORLD));
}

static void both_send(void)
{
    static char data[16 << 20];
    OK(MPI_Send(data, sizeof data, MPI_BYTE, 1 - rank, 3, WORLD));
}

static void buffered(void)
{
    static char data[1 << 20], room[2 << 20];
    void *address;
    int length;
    OK(MPI_Buffer_attach(room, sizeof room));
    OK(MPI_Bsend(data, sizeof data, MPI_BYTE, 1 - rank, 4, WORLD));
    OK(MPI_Buffer_detach(&address, &length));
}

static void exposure(void)
{
    MPI_Group all, other;
    MPI_Win window;
    OK(MPI_Comm_group(WORLD, &all));
    OK(MPI_Group_excl(all, 1, &rank, &other));
    OK(MPI_Win_create(NULL, 0, 1, MPI_INFO_NULL, WORLD, &window));
    OK(MPI_Win_post(other, 0, window));
    OK(MPI_Win_wait(window));
}

static void requests(void)
{
    MPI_Comm reversed;
    MPI_Request pending[2];
    MPI_Status statuses[2];
    OK(MPI_Comm_split(WORLD, 0, -rank, &reversed));
    OK(MPI_Irecv(NULL, 0, MPI_INT, rank, 8, reversed, &pending[0]));
    OK(MPI_Isend(NULL, 0, MPI_INT, rank, 9, reversed, &pending[1]));
    OK(MPI_Waitall(2, pending, statuses));
}

static void collectives(void)
{
    int sum;
    OK(rank == 0 ? MPI_Barrier(WORLD) : MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, WORLD));
}

/* Rank 0 holds the lock until it hears from rank 1, which needs the lock first. */
static void lock(void)
{
    int *cell;
    MPI_Win window;
    OK(MPI_Win_allocate(sizeof *cell, 1, MPI_INFO_NULL, WORLD, &cell, &window));
    if (rank == 0)
        OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window));
    OK(MPI_Barrier(WORLD));
    if (rank == 0)
        receive(0);
    OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window));
    OK(MPI_Put(&rank, 1, MPI_INT, 0, 0, 1, MPI_INT, window));
    OK(MPI_Win_unlock(0, window));
}

static void *receive_too(void *unused)
{
    receive(2);
    return unused;
}

static void threads(void)
{
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, receive_too, NULL), 0);
    receive(1);
}

int main(int argc, char **argv)
{
    CHECK_EQ(argc, 2);
    start_threads(strcmp(argv[1], "threads") == 0 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
#define CASE(name) (strcmp(argv[1], #name) == 0 ? name() : (void)0)
    CASE(wrong_tag);
    CASE(wrong_communicator);
    CASE(both_send);
    CASE(buffered);
    CASE(exposure);
    CASE(requests);
    CASE(collectives);
    CASE(lock);
    CASE(threads);
    return finish();
}
