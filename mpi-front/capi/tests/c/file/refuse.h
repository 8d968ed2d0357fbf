/* Makes system calls fail in every thread, as they do on other kernels and file systems. */
#include "check.h"
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* From now on, `call` fails with `error` if its argument of this index has this value. */
static inline void refuse(int call, int index, unsigned value, int error)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args) + 8 * index),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {LENGTH(rules), rules};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program) == 0);
}

static inline void refuse_fcntl(unsigned command, int error)
{
    refuse(SYS_fcntl, 1, command, error);
#ifdef SYS_fcntl64
    refuse(SYS_fcntl64, 1, command, error);
#endif
}

static inline void refuse_direct_io(void)
{
    refuse_fcntl(F_SETFL, EINVAL);
}

/* As Linux before 5.14 does. */
static inline void refuse_populating(void)
{
    enum { POPULATE_READ = 22, POPULATE_WRITE };
    refuse(SYS_madvise, 2, POPULATE_READ, EINVAL);
    refuse(SYS_madvise, 2, POPULATE_WRITE, EINVAL);
}
