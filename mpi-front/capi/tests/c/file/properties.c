// A file's mode, group, hints, size, view and pointers.
#define _FILE_OFFSET_BITS 64
#include "files.h"
#include <sys/stat.h>

static void check_hint(MPI_File file, const char *key, const char *expected)
{
    MPI_Info info;
    char value[64];
    int found;
    OK(MPI_File_get_info(file, &info));
    OK(MPI_Info_get(info, key, sizeof value - 1, value, &found));
    CHECK_STR(found ? value : "absent", expected);
    OK(MPI_Info_free(&info));
}

static void opening(void)
{
    MPI_Info info;
    MPI_File file;
    MPI_Group group, world;
    struct stat facts;
    int amode, comparison;
    OK(MPI_Info_create(&info));
    OK(MPI_Info_set(info, "file_perm", "0600"));
    OK(MPI_Info_set(info, "unknown", "ignored"));
    OK(MPI_File_open(MPI_COMM_WORLD, "ufs:made", SCRATCH | MPI_MODE_EXCL, info, &file));
    OK(MPI_Info_free(&info));
    CHECK(stat("made", &facts) == 0 && (facts.st_mode & 0777) == 0600);
    OK(MPI_File_get_amode(file, &amode));
    CHECK_EQ(amode, SCRATCH | MPI_MODE_EXCL);
    OK(MPI_File_get_group(file, &group));
    OK(MPI_Comm_group(MPI_COMM_WORLD, &world));
    OK(MPI_Group_compare(group, world, &comparison));
    CHECK_EQ(comparison, MPI_IDENT);
    set_hint(file, "cb_buffer_size", "65536");
    check_hint(file, "cb_buffer_size", "65536");
    check_hint(file, "filename", "ufs:made");
    check_hint(file, "unknown", "absent");
    OK(MPI_File_close(&file));
    CHECK(file == MPI_FILE_NULL && access("made", F_OK) != 0);
}

static void sizes(void)
{
    const MPI_Offset far = (MPI_Offset)5 << 30;
    MPI_File file = open_file("sizes", SCRATCH);
    MPI_Status status;
    int values[4] = {0};
    OK(MPI_File_preallocate(file, 100));
    OK(MPI_File_preallocate(file, 50));
    CHECK_EQ(size_of(file), 100);
    OK(MPI_File_set_size(file, 10));
    CHECK_EQ(size_of(file), 10);
    OK(MPI_Barrier(MPI_COMM_WORLD));
    OK(MPI_File_write_at_all(file, far + 4 * rank, (int[]){rank + 7}, 1, MPI_INT, &status));
    OK(MPI_File_sync(file));
    CHECK_EQ(size_of(file), far + 8);
    OK(MPI_File_read_at(file, far, values, 4, MPI_INT, &status));
    CHECK(count_of(&status, MPI_INT) == 2 && values[0] == 7 && values[1] == 8);
    OK(MPI_File_close(&file));
}

static void views(void)
{
    MPI_File file = open_file("views", SCRATCH);
    MPI_Datatype vector, etype, filetype;
    MPI_Offset offset;
    MPI_Aint lower, extent;
    MPI_Status status;
    char datarep[MPI_MAX_DATAREP_STRING];
    OK(MPI_File_get_view(file, &offset, &etype, &filetype, datarep));
    CHECK(offset == 0 && etype == MPI_BYTE && filetype == MPI_BYTE);
    CHECK_STR(datarep, "native");

    /* Ints 0, 1, 4 and 5 of every six. */
    OK(MPI_Type_vector(2, 2, 4, MPI_INT, &vector));
    OK(MPI_Type_commit(&vector));
    OK(MPI_File_set_view(file, 100, MPI_INT, vector, "internal", MPI_INFO_NULL));
    OK(MPI_Type_free(&vector));
    OK(MPI_File_get_view(file, &offset, &etype, &filetype, datarep));
    OK(MPI_Type_get_extent(filetype, &lower, &extent));
    CHECK(offset == 100 && etype == MPI_INT && extent == 24);
    CHECK_STR(datarep, "internal");
    OK(MPI_File_get_byte_offset(file, 6, &offset));
    CHECK_EQ(offset, 140);

    /* Holes in memory too, and a read that meets the end of the file. */
    int found[12] = {0};
    OK(MPI_File_write_all(file, (int[]){1, 2, 3, 4, 5}, rank == 0 ? 5 : 0, MPI_INT, &status));
    OK(MPI_File_sync(file));
    OK(MPI_File_read_at_all(file, 0, found, 2, filetype, &status));
    CHECK(memcmp(found, (int[12]){1, 2, 0, 0, 3, 4, 5}, sizeof found) == 0);
    OK(MPI_Get_elements(&status, filetype, found));
    CHECK_EQ(found[0], 5);
    OK(MPI_Type_free(&filetype));

    OK(MPI_File_seek(file, -2, MPI_SEEK_END));
    OK(MPI_File_seek(file, 1, MPI_SEEK_CUR));
    CHECK_EQ(position_of(file), 4);
    OK(MPI_File_seek_shared(file, -1, MPI_SEEK_END));
    OK(MPI_File_seek_shared(file, -3, MPI_SEEK_CUR));
    CHECK_EQ(shared_position_of(file), 1);
    OK(MPI_File_close(&file));
}

static void appending(void)
{
    char text[16] = "";
    MPI_File file = open_file("log", MPI_MODE_CREATE | MPI_MODE_WRONLY);
    OK(MPI_File_write_ordered(file, &"0123456789"[5 * rank], 5, MPI_CHAR, MPI_STATUS_IGNORE));
    OK(MPI_File_close(&file));
    file = open_file("log", MPI_MODE_WRONLY | MPI_MODE_APPEND);
    CHECK_EQ(position_of(file), 10);
    CHECK_EQ(shared_position_of(file), 10);
    OK(MPI_File_write_ordered(file, &(char){'a' + rank}, 1, MPI_CHAR, MPI_STATUS_IGNORE));
    OK(MPI_File_close(&file));
    read_plainly("log", text, sizeof text - 1);
    CHECK_STR(text, "0123456789ab");
    if (rank == 0) {
        OK(MPI_File_delete("log", MPI_INFO_NULL));
        CHECK(access("log", F_OK) != 0);
    }
}

int main(void)
{
    start();
    opening();
    sizes();
    views();
    appending();
    /* A file that the program forgets does not hold up the end. */
    open_file("forgotten", MPI_MODE_CREATE | MPI_MODE_WRONLY);
    return finish();
}
