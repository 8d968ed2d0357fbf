// With threads, a report is never false, names each thread's call, and comes once all are blocked.
// abis: standard
// transports: shm
// seconds: 30
// idle: its threads sleep until the detector has looked at them
// case: two_sessions
// case: late_session
// case: passing_call
// status: 1
// stderr: rank 0 waits in MPI_Recv for a message from rank 1 with tag 1
// case: two_calls
// status: 1
// stderr: MPI_Probe for a message from rank 1 with tag 2
// stderr: another thread in MPI_Recv for a message from rank 1 with tag 1
// case: main_thread_gone
// status: 1
// stderr: rank 1 waits in MPI_Probe for a message from rank 0 with tag 2
// case: two_locks
// status: 1
// stderr: rank 1 waits in MPI_Win_
#include "../threads/team.h"

#define WORLD MPI_COMM_WORLD

/* A report would come in a third of this. */
enum { SECONDS = 3 };

static MPI_Session sessions[2];
static MPI_Comm comms[2];

static void open_session(int index)
{
    MPI_Info info;
    MPI_Group group;
    OK(MPI_Info_create(&info));
    OK(MPI_Info_set(info, "thread_level", "MPI_THREAD_SERIALIZED"));
    OK(MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &sessions[index]));
    OK(MPI_Info_free(&info));
    OK(MPI_Group_from_session_pset(sessions[index], "mpi://WORLD", &group));
    OK(MPI_Comm_create_from_group(group, index ? "b" : "a", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL,
                                  &comms[index]));
    OK(MPI_Group_free(&group));
    OK(MPI_Comm_rank(comms[index], &rank));
}

static void close_session(int index)
{
    OK(MPI_Comm_free(&comms[index]));
    OK(MPI_Session_finalize(&sessions[index]));
}

static void meet_on_own_session(int thread)
{
    sleep(thread * SECONDS);
    OK(MPI_Barrier(comms[thread]));
}

static void two_sessions(void)
{
    open_session(0);
    open_session(1);
    if (rank == 0) {
        in_threads(2, meet_on_own_session);
    } else {
        OK(MPI_Barrier(comms[1]));
        OK(MPI_Barrier(comms[0]));
    }
    close_session(0);
    close_session(1);
    exit(0);
}

static void meet_or_open_late(int thread)
{
    sleep(thread * SECONDS);
    if (thread == 0)
        OK(MPI_Barrier(WORLD));
    else
        open_session(0);
}

static void late_session(void)
{
    start_threads(MPI_THREAD_FUNNELED);
    if (rank == 0) {
        in_threads(2, meet_or_open_late);
    } else {
        open_session(0);
        OK(MPI_Barrier(WORLD));
    }
    close_session(0);
}

static void receive(void)
{
    OK(MPI_Recv(NULL, 0, MPI_INT, !rank, 1, WORLD, MPI_STATUS_IGNORE));
}

static void *probe(void *unused)
{
    OK(MPI_Probe(!rank, 2, WORLD, MPI_STATUS_IGNORE));
    return unused;
}

static void *ask_size(void *unused)
{
    int bytes;
    usleep(200000);
    OK(MPI_Type_size(MPI_INT, &bytes));
    return unused;
}

static void start_beside(void *(*work)(void *))
{
    pthread_t thread;
    start_threads(MPI_THREAD_MULTIPLE);
    CHECK_EQ(pthread_create(&thread, NULL, work, NULL), 0);
}

static void passing_call(void)
{
    start_beside(ask_size);
    receive();
}

static void two_calls(void)
{
    start_beside(probe);
    receive();
}

static void main_thread_gone(void)
{
    start_beside(probe);
    pthread_exit(NULL);
}

static MPI_Win windows[2];

static void lock(int index)
{
    OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, windows[index]));
    OK(MPI_Put(&rank, 1, MPI_INT, 0, 0, 1, MPI_INT, windows[index]));
    OK(MPI_Win_flush(0, windows[index]));
}

static void two_locks(void)
{
    int *cell;
    start_threads(MPI_THREAD_MULTIPLE);
    for (int index = 0; index < 2; index++) {
        OK(MPI_Win_allocate(sizeof *cell, 1, MPI_INFO_NULL, WORLD, &cell, &windows[index]));
        if (rank == 0)
            lock(index);
    }
    OK(MPI_Barrier(WORLD));
    if (rank == 0)
        receive();
    in_threads(2, lock);
}

int main(int argc, char **argv)
{
    CHECK_EQ(argc, 2);
#define CASE(name) (strcmp(argv[1], #name) == 0 ? name() : (void)0)
    CASE(two_sessions);
    CASE(late_session);
    CASE(passing_call);
    CASE(two_calls);
    CASE(main_thread_gone);
    CASE(two_locks);
    return finish();
}
