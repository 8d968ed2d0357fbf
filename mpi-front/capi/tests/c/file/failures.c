// Each failure has its class, and a collective that fails on one rank leaves none waiting.
#include "files.h"
#include <signal.h>
#include <sys/resource.h>

enum { COUNT = 4096 };

static int data[COUNT];
static MPI_Status status;

static int try_open(const char *name, int amode)
{
    MPI_File file;
    int code = MPI_File_open(MPI_COMM_WORLD, name, amode, MPI_INFO_NULL, &file);
    CHECK(file == MPI_FILE_NULL);
    return code;
}

/* Views two ints, with these displacements. */
static int try_view(MPI_File file, int first, int second)
{
    MPI_Datatype type;
    OK(MPI_Type_create_indexed_block(2, 1, (int[]){first, second}, MPI_INT, &type));
    OK(MPI_Type_commit(&type));
    int code = MPI_File_set_view(file, 0, MPI_INT, type, "native", MPI_INFO_NULL);
    OK(MPI_Type_free(&type));
    return code;
}

static void opening(void)
{
    MPI_File file = open_file("present", MPI_MODE_CREATE | MPI_MODE_WRONLY);
    CHECK_CLASS(MPI_File_read(file, data, 1, MPI_INT, &status), MPI_ERR_ACCESS);
    CHECK_CLASS(try_view(file, 1, 1), MPI_ERR_IO);
    OK(MPI_File_close(&file));
    CHECK_CLASS(MPI_File_close(&file), MPI_ERR_FILE);
    file = open_file("present", MPI_MODE_RDONLY);
    CHECK_CLASS(MPI_File_write_all(file, data, 1, MPI_INT, &status), MPI_ERR_READ_ONLY);
    CHECK_CLASS(MPI_File_set_size(file, 1), MPI_ERR_READ_ONLY);
    OK(try_view(file, 1, 1));
    CHECK_CLASS(try_view(file, 1, 0), MPI_ERR_IO);
    CHECK_CLASS(try_view(file, -1, 0), MPI_ERR_IO);
    OK(MPI_File_close(&file));

    CHECK_CLASS(try_open("absent", MPI_MODE_RDONLY), MPI_ERR_NO_SUCH_FILE);
    CHECK_CLASS(try_open(rank ? "absent" : "present", MPI_MODE_RDONLY), MPI_ERR_NO_SUCH_FILE);
    CHECK_CLASS(MPI_File_delete("absent", MPI_INFO_NULL), MPI_ERR_NO_SUCH_FILE);
    CHECK_CLASS(try_open("present", SCRATCH | MPI_MODE_EXCL), MPI_ERR_FILE_EXISTS);
    CHECK_CLASS(try_open(".", MPI_MODE_RDONLY), MPI_ERR_BAD_FILE);
    CHECK_CLASS(try_open("present", MPI_MODE_RDONLY | MPI_MODE_RDWR), MPI_ERR_AMODE);
    CHECK_CLASS(try_open("present", MPI_MODE_RDONLY | MPI_MODE_CREATE), MPI_ERR_AMODE);
    CHECK_CLASS(try_open("present", MPI_MODE_RDONLY | 1 << 20), MPI_ERR_AMODE);
    CHECK_CLASS(try_open("present", rank ? MPI_MODE_RDONLY : MPI_MODE_RDWR), MPI_ERR_NOT_SAME);
}

static void arguments(void)
{
    MPI_File file = open_file("arguments", SCRATCH);
    MPI_Request request;
    CHECK_CLASS(MPI_File_write_at(file, -1, data, 1, MPI_INT, &status), MPI_ERR_ARG);
    CHECK_CLASS(MPI_File_iread(file, data, 1, MPI_DATATYPE_NULL, &request), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_File_seek(file, -1, MPI_SEEK_CUR), MPI_ERR_ARG);
    CHECK_CLASS(MPI_File_seek_shared(file, 0, rank ? -5 : MPI_SEEK_SET), MPI_ERR_ARG);
    CHECK_CLASS(MPI_File_set_size(file, -rank), MPI_ERR_ARG);
    CHECK_CLASS(MPI_File_set_size(file, rank), MPI_ERR_NOT_SAME);
    CHECK_CLASS(MPI_File_set_view(file, 0, MPI_INT, MPI_SHORT, "native", MPI_INFO_NULL),
                MPI_ERR_TYPE);
    CHECK_CLASS(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, rank ? "?" : "native", MPI_INFO_NULL),
                MPI_ERR_UNSUPPORTED_DATAREP);
    CHECK_CLASS(MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_INT, MPI_INT, "native",
                                  MPI_INFO_NULL),
                MPI_ERR_ARG);

    CHECK_CLASS(MPI_File_read_all_end(file, data, &status), MPI_ERR_IO);
    OK(MPI_File_read_all_begin(file, data, 1, MPI_INT));
    CHECK_CLASS(MPI_File_read_all_begin(file, data, 1, MPI_INT), MPI_ERR_IO);
    CHECK_CLASS(MPI_File_write_all_end(file, data, &status), MPI_ERR_IO);
    OK(MPI_File_read_all_end(file, data, &status));

    interleave(file, MPI_INT, 1, "native");
    CHECK_CLASS(MPI_File_write_all(file, data, rank ? -1 : COUNT, MPI_INT, &status),
                rank ? MPI_ERR_COUNT : MPI_SUCCESS);
    CHECK_CLASS(MPI_File_write_ordered(file, data, 4 + rank, MPI_BYTE, &status),
                rank ? MPI_ERR_TYPE : MPI_SUCCESS);
    CHECK_EQ(shared_position_of(file), 1);
    CHECK_EQ(size_of(file), 8 * COUNT - 4);
    OK(MPI_File_close(&file));
}

static void no_room(void)
{
    MPI_File file = open_file("/dev/full", MPI_MODE_WRONLY);
    MPI_Request request;
    CHECK_CLASS(MPI_File_write(file, data, 1, MPI_INT, &status), MPI_ERR_NO_SPACE);
    OK(MPI_File_iwrite_shared(file, data, 1, MPI_INT, &request));
    CHECK_CLASS(MPI_Wait(&request, &status), MPI_ERR_NO_SPACE);
    /* Only rank 0 writes here, but both must learn that their data is lost. */
    set_hint(file, "cb_nodes", "1");
    interleave(file, MPI_INT, 1, "native");
    CHECK_CLASS(MPI_File_write_all(file, data, COUNT, MPI_INT, &status), MPI_ERR_NO_SPACE);
    OK(MPI_File_close(&file));

    /* A write that stops half-way. */
    file = open_file("limited", SCRATCH);
    struct rlimit before, limit;
    CHECK(getrlimit(RLIMIT_FSIZE, &before) == 0);
    limit = (struct rlimit){sizeof data / 2, before.rlim_max};
    CHECK(signal(SIGXFSZ, SIG_IGN) != SIG_ERR && setrlimit(RLIMIT_FSIZE, &limit) == 0);
    CHECK_CLASS(MPI_File_write(file, data, COUNT, MPI_INT, &status), MPI_ERR_IO);
    CHECK(setrlimit(RLIMIT_FSIZE, &before) == 0);
    OK(MPI_File_close(&file));
}

int main(void)
{
    start();
    opening();
    arguments();
    no_room();
    return finish();
}
