// A filter that denies system calls, before or after MPI_Init, gives the right result or an error.
// abis: standard
// transports: shm tcp
// case: before membarrier
// case: after membarrier
// case: after ppoll sched_yield getrusage sched_setaffinity
// case: before clone clone3
// status: 16
// stderr: cannot start a thread
#include "traffic.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static int number_of(const char *name)
{
#define CALL(call)                                                                                 \
    if (strcmp(name, #call) == 0)                                                                  \
    return SYS_##call
    CALL(membarrier);
    CALL(ppoll);
    CALL(sched_yield);
    CALL(getrusage);
    CALL(sched_setaffinity);
    CALL(clone);
    CALL(clone3);
    FAIL("%s is no known system call", name);
}

/* In all threads. */
static void deny(char **names)
{
    CHECK_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    for (; *names; names++) {
        struct sock_filter steps[] = {
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number_of(*names), 0, 1),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        };
        struct sock_fprog filter = {LENGTH(steps), steps};
        CHECK_EQ(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter),
                 0);
    }
}

int main(int argc, char **argv)
{
    CHECK(argc > 2);
    if (strcmp(argv[1], "before") == 0)
        deny(argv + 2);
    start();
    if (strcmp(argv[1], "after") == 0)
        deny(argv + 2);
    exchange_in_the_background();
    return finish();
}
