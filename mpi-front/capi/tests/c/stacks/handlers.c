// Only the signals of a crash are handled, and only if the program has left them at their default.
// ranks: 1
// abis: standard
// transports: shm ofi
// env: ASAN_OPTIONS=detect_leaks=0:handle_segv=0:handle_sigbus=0:handle_sigfpe=0
// case: on
// case: off
// env: MUSTER_STACKS=off
#include "check.h"
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

typedef void (*Handler)(int);

static void own(int number)
{
    _exit(number);
}

static Handler handler(int number)
{
    struct sigaction action = {0};
    sigaction(number, NULL, &action);
    return action.sa_handler;
}

int main(int argc, char **argv)
{
    Handler before[32];
    int status;
    CHECK_EQ(argc, 2);
    signal(SIGFPE, own);
    signal(SIGBUS, SIG_IGN);
    for (int number = 1; number < LENGTH(before); number++)
        before[number] = handler(number);
    start();
    for (int number = 1; number < LENGTH(before); number++) {
        int is_left = number == SIGSEGV || number == SIGILL || number == SIGABRT;
        CHECK_EQ(handler(number) != before[number], is_left && strcmp(argv[1], "on") == 0);
    }

    /* A child's crash is not the rank's, and draws no report. */
    if (fork() == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        /* qemu-user announces a crash. */
        close(STDERR_FILENO);
        raise(SIGSEGV);
        _exit(0);
    }
    CHECK(wait(&status) > 0 && WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
    return finish();
}
