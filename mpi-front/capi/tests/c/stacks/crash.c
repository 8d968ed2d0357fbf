// The report of a crash has the stack, and the signal still ends the rank.
// ranks: 2
// abis: standard
// transports: shm
// env: ASAN_OPTIONS=detect_leaks=0:handle_segv=0
// except: no-credit, one case relies on buffering
// except: own-cores, the report does not depend on how ranks wait
// status: 139
// stderr: killed by signal 11
// case: null
// stderr: stack of rank 1 on
// stderr: <SIGSEGV, a null pointer>
// stderr: solve at /solver.c:4
// stderr: main at /solver.c:
// case: threads
// stderr: solve at /solver.c:4
// stderr: solve_together at
// case: overflow
// stderr: <SIGSEGV, a stack overflow>
// stderr: times)
// stderr: main at /solver.c:
// case: call
// stderr: <SIGSEGV, a call through a bad pointer>
// stderr: main at /solver.c:
// case: receive
// stderr: MPI_Recv in libmpi
// stderr: main at /solver.c:
// case: finalized
// stderr: muster: rank 1 on
// stderr: solve at /solver.c:4
// case: outlived
// stderr: solve at /solver.c:4
#include "check.h"
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>

static int *volatile nowhere;
static void (*volatile nothing)(void);
static _Atomic int absent;

#line 2 "/solver.c"
static void solve(void)
{
    *nowhere = 1;
}

static void *solve_together(void *unused)
{
    for (absent--; absent > 0;)
        sched_yield();
    solve();
    return unused;
}

static int descend(int depth)
{
    volatile char room[1000] = {0};
    return depth < 0 ? 0 : descend(depth + 1) + room[0];
}

int main(int argc, char **argv)
{
    pthread_t thread;
    CHECK_EQ(argc, 2);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    setrlimit(RLIMIT_STACK, &(struct rlimit){8 << 20, 8 << 20});
    start_threads(MPI_THREAD_FUNNELED);
    const char *how = rank == 1 ? argv[1] : "";
    if (strcmp(how, "null") == 0)
        solve();
    if (strcmp(how, "threads") == 0) {
        absent = 4;
        for (int i = 0; i < 4; i++)
            pthread_create(&thread, NULL, solve_together, NULL);
        pthread_join(thread, NULL);
    }
    if (strcmp(how, "overflow") == 0)
        descend(0);
    if (strcmp(how, "call") == 0)
        nothing();
    if (strcmp(how, "receive") == 0) {
        /* The crash comes while the thread holds the library's lock. */
        void *closed = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        MPI_Send(&size, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
        MPI_Recv(closed, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    OK(MPI_Finalize());
    if (strcmp(how, "finalized") == 0) {
        /* With no helper thread left, and a signal stack too small for the report. */
        char *guard = mmap(NULL, 96 << 10, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        mprotect(guard + (64 << 10), 32 << 10, PROT_READ | PROT_WRITE);
        sigaltstack(&(stack_t){.ss_sp = guard + (64 << 10), .ss_size = 32 << 10}, NULL);
        solve();
    }
    if (strcmp(how, "outlived") == 0) {
        /* This thread returns once the other's report has begun, which takes over every fault. */
        struct sigaction action = {.sa_handler = SIG_IGN};
        sigaction(SIGILL, &action, NULL);
        absent = 1;
        pthread_create(&thread, NULL, solve_together, NULL);
        while (action.sa_handler == SIG_IGN)
            sigaction(SIGILL, NULL, &action);
    }
    return 0;
}
