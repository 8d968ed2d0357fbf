// A file size limit gives an error class, not SIGXFSZ, and a file system may lack a feature.
// transports: shm
#define _GNU_SOURCE
#include "files.h"
#ifndef PORTABLE
#include "refuse.h"
#endif
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

enum { COUNT = 4096, LIMIT = 4 * COUNT };

static int data[COUNT];
static MPI_Status status;

static void size_limit(void)
{
    struct rlimit before;
    MPI_File file = open_file("limited", SCRATCH);
    CHECK(signal(SIGXFSZ, SIG_DFL) != SIG_ERR && getrlimit(RLIMIT_FSIZE, &before) == 0);
    OK(MPI_File_set_size(file, 3 * LIMIT));
    OK(MPI_File_write_at(file, 0, data, 1, MPI_INT, &status));
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){LIMIT, before.rlim_max}) == 0);
    CHECK_CLASS(MPI_File_write_at(file, LIMIT, data, 1, MPI_INT, &status), MPI_ERR_IO);
    OK(MPI_File_set_size(file, 2 * LIMIT));
    OK(MPI_File_set_size(file, 0));
    CHECK_CLASS(MPI_File_set_size(file, LIMIT + 1), MPI_ERR_IO);
    CHECK_CLASS(MPI_File_preallocate(file, LIMIT + 1), MPI_ERR_IO);
    OK(MPI_File_preallocate(file, LIMIT));
    OK(MPI_File_write_at(file, 0, data, COUNT, MPI_INT, &status));
    CHECK_CLASS(MPI_File_write_at(file, 1, data, COUNT, MPI_INT, &status), MPI_ERR_IO);
    interleave(file, MPI_INT, 1, "native");
    CHECK_CLASS(MPI_File_write_at(file, 0, data, COUNT, MPI_INT, &status), MPI_ERR_IO);
    CHECK_CLASS(MPI_File_write_at_all(file, 0, data, COUNT, MPI_INT, &status), MPI_ERR_IO);
    CHECK_EQ(size_of(file), LIMIT);
    CHECK(setrlimit(RLIMIT_FSIZE, &before) == 0);
    OK(MPI_File_close(&file));
}

static void without_fallocate(void)
{
    enum { MARK = (1 << 20) + 6, END = 3 << 20 };
    struct stat facts;
    int found = 0;
    MPI_File file = open_file("holes", SCRATCH);
#ifndef PORTABLE
    refuse(SYS_fallocate, 1, 0, EOPNOTSUPP);
#endif
    OK(MPI_File_write_at(file, MARK, (int[]){77}, 1, MPI_INT, &status));
    OK(MPI_File_preallocate(file, END));
    OK(MPI_File_sync(file));
    CHECK(stat("holes", &facts) == 0 && facts.st_size == END && facts.st_blocks >= END / 512);
    OK(MPI_File_read_at(file, MARK, &found, 1, MPI_INT, &status));
    CHECK_EQ(found, 77);
    OK(MPI_File_close(&file));
}

#ifndef PORTABLE
/* Nothing could keep a client from undoing another's writes. */
static void without_direct_io_or_locks(void)
{
    MPI_Info info;
    MPI_File file;
    refuse_direct_io();
    refuse_fcntl(F_SETLKW, ENOLCK);
    refuse_fcntl(F_SETLKW64, ENOLCK);
    OK(MPI_Info_create(&info));
    OK(MPI_Info_set(info, "muster_file_coherent", "false"));
    OK(MPI_File_open(MPI_COMM_WORLD, "unsafe", SCRATCH, info, &file));
    OK(MPI_Info_free(&info));
    CHECK_CLASS(MPI_File_write(file, data, 1, MPI_INT, &status), MPI_ERR_IO);
    OK(MPI_File_read(file, data, 1, MPI_INT, &status));
    CHECK_EQ(count_of(&status, MPI_INT), 0);
    OK(MPI_File_close(&file));
}
#endif

int main(void)
{
    start();
    size_limit();
    without_fallocate();
#ifndef PORTABLE
    without_direct_io_or_locks();
#endif
    return finish();
}
