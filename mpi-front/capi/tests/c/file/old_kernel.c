// Without MADV_POPULATE_*, as before Linux 5.14, a strided access still takes few reads and writes.
// transports: shm
#define _GNU_SOURCE
#include "files.h"
#include "refuse.h"
#include <dlfcn.h>

enum { COUNT = 1 << 15, FEW = 32 };

static _Atomic int calls;
static int out[COUNT], in[COUNT];

ssize_t pwrite64(int file, const void *data, size_t length, off64_t offset)
{
    ssize_t (*real)(int, const void *, size_t, off64_t) = dlsym(RTLD_NEXT, "pwrite64");
    calls++;
    return real(file, data, length, offset);
}

ssize_t pread64(int file, void *data, size_t length, off64_t offset)
{
    ssize_t (*real)(int, void *, size_t, off64_t) = dlsym(RTLD_NEXT, "pread64");
    calls++;
    return real(file, data, length, offset);
}

static void rewrite(int is_collective)
{
    /* The test's own folder may be on a file system that is never mapped. */
    char name[64];
    int job = getpid();
    OK(MPI_Bcast(&job, 1, MPI_INT, 0, MPI_COMM_WORLD));
    snprintf(name, sizeof name, "/dev/shm/old_kernel.%d", job);
    MPI_File file = open_file(name, SCRATCH);
    interleave(file, MPI_INT, 1, "native");
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < COUNT; i++)
            out[i] = (round * COUNT + i) * size + rank;
        calls = 0;
        OK((is_collective ? MPI_File_write_at_all : MPI_File_write_at)(file, 0, out, COUNT, MPI_INT,
                                                                       MPI_STATUS_IGNORE));
        OK(MPI_Barrier(MPI_COMM_WORLD));
        OK((is_collective ? MPI_File_read_at_all : MPI_File_read_at)(file, 0, in, COUNT, MPI_INT,
                                                                     MPI_STATUS_IGNORE));
        CHECK(calls > 0 && calls < FEW);
        CHECK(memcmp(in, out, sizeof in) == 0);
    }
    OK(MPI_File_close(&file));
}

int main(void)
{
    start();
    refuse_populating();
    rewrite(0);
    rewrite(1);
    return finish();
}
