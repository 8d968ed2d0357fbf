// Closed streams, signal settings and low limits give the right result or a clear error.
// abis: standard
// transports: shm tcp
// case: streams_closed_before
// case: streams_closed_after
// case: signals
// case: no_more_descriptors
// case: few_descriptors
// status: 16
// stderr: Too many open files
#include "traffic.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/time.h>

static void close_streams(void)
{
    CHECK(close(STDIN_FILENO) == 0 && close(STDOUT_FILENO) == 0);
}

static void limit_descriptors(int count)
{
    struct rlimit limit;
    CHECK_EQ(getrlimit(RLIMIT_NOFILE, &limit), 0);
    limit.rlim_cur = count;
    CHECK_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
}

static void do_nothing(int signal)
{
    (void)signal;
}

/* Blocks all signals but a timer's, which interrupts every wait. */
static void disturb_signals(void)
{
    sigset_t most;
    sigfillset(&most);
    sigdelset(&most, SIGALRM);
    CHECK_EQ(sigprocmask(SIG_SETMASK, &most, NULL), 0);
    CHECK(signal(SIGCHLD, SIG_IGN) != SIG_ERR);
    CHECK_EQ(sigaction(SIGALRM, &(struct sigaction){.sa_handler = do_nothing}, NULL), 0);
    CHECK_EQ(setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL), 0);
}

int main(int argc, char **argv)
{
    CHECK_EQ(argc, 2);
#define IS(name) (strcmp(argv[1], name) == 0)
    if (IS("streams_closed_before"))
        close_streams();
    if (IS("signals"))
        disturb_signals();
    if (IS("few_descriptors")) {
        int first_free = open("/", O_RDONLY);
        CHECK_EQ(close(first_free), 0);
        // The library would raise a soft limit.
        CHECK_EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){first_free + 2, first_free + 2}), 0);
    }
    start();
    if (IS("streams_closed_after"))
        close_streams();
    OK(MPI_Barrier(MPI_COMM_WORLD));
    if (IS("streams_closed_before") || IS("streams_closed_after"))
        CHECK(write(STDIN_FILENO, "x", 1) < 0 && write(STDOUT_FILENO, "x", 1) < 0);
    struct rlimit usual;
    CHECK_EQ(getrlimit(RLIMIT_NOFILE, &usual), 0);
    if (IS("no_more_descriptors"))
        limit_descriptors(1);
    exchange_in_the_background();
    finish();
    CHECK_EQ(setrlimit(RLIMIT_NOFILE, &usual), 0);
    return 0;
}
