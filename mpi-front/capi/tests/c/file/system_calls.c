// What Muster asks of the system: large writes, resumed when they fall short, and no locks.
#define _GNU_SOURCE
#include "files.h"
#include <dlfcn.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum { COUNT = 1 << 17, SHORT = 1000 };

static _Atomic int calls, is_grudging;
static int out[COUNT], in[COUNT];

/* While the system is grudging, every other call is interrupted, and the rest are short. */
static ssize_t transfer(const char *name, int file, void *data, size_t length, off64_t offset)
{
    ssize_t (*real)(int, void *, size_t, off64_t) = dlsym(RTLD_NEXT, name);
    if (calls++ % 2 && is_grudging) {
        errno = EINTR;
        return -1;
    }
    return real(file, data, is_grudging && length > SHORT ? SHORT : length, offset);
}

ssize_t pwrite64(int file, const void *data, size_t length, off64_t offset)
{
    return transfer("pwrite64", file, (void *)data, length, offset);
}

ssize_t pread64(int file, void *data, size_t length, off64_t offset)
{
    return transfer("pread64", file, data, length, offset);
}

/* Returns how many system calls moved the data. */
static int round_trip(int block)
{
    MPI_File file = open_file("data", SCRATCH);
    MPI_Status status;
    set_hint(file, "muster_file_mapping", "false");
    interleave(file, MPI_INT, block, "native");
    for (int i = 0; i < COUNT; i++)
        out[i] = (i + block) * size + rank;
    calls = 0;
    OK(MPI_File_write_at_all(file, 0, out, COUNT, MPI_INT, &status));
    CHECK_EQ(count_of(&status, MPI_INT), COUNT);
    OK(MPI_File_read_at_all(file, 0, in, COUNT, MPI_INT, &status));
    CHECK_EQ(count_of(&status, MPI_INT), COUNT);
    CHECK(memcmp(in, out, sizeof in) == 0);
    OK(MPI_File_close(&file));
    OK(MPI_Allreduce((int[]){calls}, in, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD));
    return in[0];
}

#ifndef SYS_fcntl64
#define SYS_fcntl64 SYS_fcntl
#endif

static void make_locks_fail(void)
{
#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define IF(value, skip_if, skip_else) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, skip_if, skip_else)
#define REFUSE(value) IF(value, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOLCK)
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
    struct sock_filter rules[] = {
        LOAD(nr),
        REFUSE(SYS_flock),
        IF(SYS_fcntl, 2, 0),
        IF(SYS_fcntl64, 1, 0),
        ALLOW,
        LOAD(args[1]),
        REFUSE(F_SETLK),
        REFUSE(F_SETLKW),
        REFUSE(F_SETLK64),
        REFUSE(F_SETLKW64),
        REFUSE(F_OFD_SETLK),
        REFUSE(F_OFD_SETLKW),
        ALLOW,
    };
    struct sock_fprog program = {LENGTH(rules), rules};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program) == 0);
    CHECK(flock(-1, LOCK_EX) == -1 && errno == ENOLCK);
    CHECK(lockf(-1, F_TLOCK, 0) == -1 && errno == ENOLCK);
}

static void sequential(void)
{
    MPI_File file = open_file("tape", MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL);
    MPI_Datatype etype, filetype;
    MPI_Offset displacement;
    MPI_Status status;
    char datarep[MPI_MAX_DATAREP_STRING];
    OK(MPI_File_set_atomicity(file, 1));
    OK(MPI_File_write_shared(file, (int[]){rank + 1}, 1, MPI_INT, &status));
    CHECK_CLASS(MPI_File_write(file, out, 1, MPI_INT, &status), MPI_ERR_UNSUPPORTED_OPERATION);
    OK(MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_INT, MPI_INT, "native",
                         MPI_INFO_NULL));
    OK(MPI_File_get_view(file, &displacement, &etype, &filetype, datarep));
    CHECK_EQ(displacement, 8);
    OK(MPI_File_write_ordered(file, (int[]){rank + 3}, 1, MPI_INT, &status));
    OK(MPI_File_close(&file));
    CHECK_EQ(read_plainly("tape", in, sizeof in), 16);
    CHECK(in[0] * in[1] == 2 && in[2] == 3 && in[3] == 4);
}

int main(void)
{
    start();
    make_locks_fail();
    /* 65,536 pieces make one window, which is written once and read once. */
    CHECK_EQ(round_trip(4), 2);
    is_grudging = 1;
    CHECK(round_trip(8) > (int)sizeof out / SHORT);
    CHECK(round_trip(COUNT) > (int)sizeof out / SHORT);
    sequential();
    return finish();
}
