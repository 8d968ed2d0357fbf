/* Jobs that go wrong, or only seem to. The argument names the scenario. Rank 0
 * prints "ready" before the fault, and "done SIZE" if the job completes. */
#include "scenarios.h"

#include <signal.h>
#include <sys/resource.h>
#include <time.h>

/* The rank that misbehaves: on a cluster, one that is far from mpiexec. */
#define CULPRIT (size - 1)

static void wait_forever(void)
{
    int nothing;
    OK(MPI_Recv(&nothing, 1, MPI_INT, MPI_ANY_SOURCE, 99, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
}

static void *abort_now(void *unused)
{
    MPI_Abort(MPI_COMM_WORLD, 7);
    return unused;
}

/* Only the culprit returns, once everyone else waits. */
static void single_out(void)
{
    announce();
    if (rank != CULPRIT)
        wait_forever();
    usleep(300000);
}

static void abort_one(void)
{
    single_out();
    printf("last words");
    abort_now(NULL);
}

static void abort_all(void)
{
    announce();
    abort_now(NULL);
}

static void threaded_abort(void)
{
    single_out();
    in_four_threads(abort_now);
}

/* The other ranks print, and never call MPI again. */
static void abort_in_flood(void)
{
    announce();
    while (rank != CULPRIT)
        printf("%0200d\n", rank);
    usleep(300000);
    abort_now(NULL);
}

static void bad_rank(void)
{
    announce();
    MPI_Send(&rank, 1, MPI_INT, 32, 0, MPI_COMM_WORLD);
}

static void killed(void)
{
    single_out();
    raise(SIGKILL);
}

static void crashed(void)
{
    single_out();
    CHECK_EQ(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}), 0);
    raise(SIGSEGV);
}

static void abort_on_signal(int signal)
{
    (void)signal;
    abort_now(NULL);
}

/* The signal finds the culprit inside MPI, as a rule with the library's lock held. */
static void abort_in_handler(void)
{
    single_out();
    signal(SIGALRM, abort_on_signal);
    ualarm(10000, 0);
    for (;;)
        OK(MPI_Sendrecv(NULL, 0, MPI_INT, rank, 0, NULL, 0, MPI_INT, rank, 0, MPI_COMM_WORLD,
                        MPI_STATUS_IGNORE));
}

static void no_finalize(void)
{
    single_out();
    exit(0);
}

static void all_exit(void)
{
    announce();
    _exit(3);
}

static void deadlock(void)
{
    int nothing;
    announce();
    MPI_Recv(&nothing, 1, MPI_INT, (rank + 1) % size, 41, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void mismatched_collectives(void)
{
    int sum = 0;
    announce();
    if (rank == CULPRIT)
        MPI_Barrier(MPI_COMM_WORLD);
    else
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

static void stuck_outside(void)
{
    single_out();
    pause();
}

/* Holds a window and keeps talking, until a file named "stop" appears. */
static void linger(void)
{
    void *base;
    MPI_Win window;
    OK(MPI_Win_allocate(1 << 20, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &window));
    announce();
    for (int stop = 0; !stop; usleep(50000)) {
        stop = access("stop", F_OK) == 0;
        OK(MPI_Allreduce(MPI_IN_PLACE, &stop, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD));
    }
    OK(MPI_Win_free(&window));
}

/* Longer than it takes to report a deadlock. */
enum { LONG_WAIT = 7 };

static void slow_rank(void)
{
    announce();
    clock_t before = clock();
    if (rank == CULPRIT)
        sleep(LONG_WAIT);
    OK(MPI_Barrier(MPI_COMM_WORLD));
    CHECK(clock() - before < 0.05 * LONG_WAIT * CLOCKS_PER_SEC);
}

static void *send_late(void *unused)
{
    sleep(LONG_WAIT);
    OK(MPI_Send(&rank, 1, MPI_INT, (rank + 1) % size, 99, MPI_COMM_WORLD));
    return unused;
}

static void threaded_slow_sender(void)
{
    pthread_t sender;
    CHECK_EQ(pthread_create(&sender, NULL, send_late, NULL), 0);
    wait_forever();
    CHECK_EQ(pthread_join(sender, NULL), 0);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        SCENARIO(abort_one),      SCENARIO(abort_all),
        SCENARIO(threaded_abort), SCENARIO(abort_in_flood),
        SCENARIO(bad_rank),       SCENARIO(killed),
        SCENARIO(no_finalize),    SCENARIO(all_exit),
        SCENARIO(deadlock),       SCENARIO(mismatched_collectives),
        SCENARIO(stuck_outside),  SCENARIO(linger),
        SCENARIO(slow_rank),      SCENARIO(threaded_slow_sender),
        SCENARIO(crashed),        SCENARIO(abort_in_handler),
    };
    CHECK(argc > 1);
    return play(scenarios, LENGTH(scenarios), argv[1]);
}
