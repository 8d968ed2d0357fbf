/* Opening files, and looking at them without MPI. */
#include "check.h"
#include <fcntl.h>

enum { SCRATCH = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE };

static inline MPI_File open_file(const char *name, int amode)
{
    MPI_File file;
    OK(MPI_File_open(MPI_COMM_WORLD, name, amode, MPI_INFO_NULL, &file));
    return file;
}

static inline void set_hint(MPI_File file, const char *key, const char *value)
{
    MPI_Info info;
    OK(MPI_Info_create(&info));
    OK(MPI_Info_set(info, key, value));
    OK(MPI_File_set_info(file, info));
    OK(MPI_Info_free(&info));
}

/* The ranks take turns in the file, with `block` elements each. */
static inline void interleave(MPI_File file, MPI_Datatype type, int block, const char *datarep)
{
    MPI_Datatype tile;
    OK(MPI_Type_create_subarray(1, (int[]){block * size}, &block, (int[]){block * rank},
                                MPI_ORDER_C, type, &tile));
    OK(MPI_Type_commit(&tile));
    OK(MPI_File_set_view(file, 0, type, tile, datarep, MPI_INFO_NULL));
    OK(MPI_Type_free(&tile));
}

/* Collective: what the file holds once every rank has come here. Returns the length. */
static inline long read_plainly(const char *name, void *bytes, size_t room)
{
    OK(MPI_Barrier(MPI_COMM_WORLD));
    int descriptor = open(name, O_RDONLY);
    long length = read(descriptor, bytes, room);
    close(descriptor);
    OK(MPI_Barrier(MPI_COMM_WORLD));
    return length;
}

static inline int count_of(const MPI_Status *status, MPI_Datatype type)
{
    int count;
    OK(MPI_Get_count(status, type, &count));
    return count;
}

static inline MPI_Offset size_of(MPI_File file)
{
    MPI_Offset bytes;
    OK(MPI_File_get_size(file, &bytes));
    return bytes;
}

static inline MPI_Offset position_of(MPI_File file)
{
    MPI_Offset position;
    OK(MPI_File_get_position(file, &position));
    return position;
}

/* Collective. */
static inline MPI_Offset shared_position_of(MPI_File file)
{
    MPI_Offset position;
    OK(MPI_Barrier(MPI_COMM_WORLD));
    OK(MPI_File_get_position_shared(file, &position));
    OK(MPI_Barrier(MPI_COMM_WORLD));
    return position;
}
