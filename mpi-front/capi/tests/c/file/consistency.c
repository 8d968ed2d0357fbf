// MPI's consistency rules hold for data, sizes and names. The `guest` suite runs this on NFS: two
// more arguments name the folder as the even and the odd ranks' clients have mounted it.
// ranks: 3
// transports: shm
// seconds: 180
// case: default
// case: incoherent
#include "files.h"
#ifndef PORTABLE
#include "refuse.h"
#endif
#include <fcntl.h>
#include <sys/stat.h>

/* Pieces are far smaller than a page, and start anywhere in it. */
enum { PIECE = 25, PIECES = 12, SHARE = PIECE * PIECES, MOST_RANKS = 8, ROUNDS = 3, GUARD = -7 };
enum { CREATE = MPI_MODE_CREATE | MPI_MODE_RDWR };

static MPI_Info hints = MPI_INFO_NULL;
static MPI_Status status;

static MPI_File open_on(MPI_Comm comm, const char *name, int amode)
{
    MPI_File file;
    OK(MPI_File_open(comm, name, amode, hints, &file));
    return file;
}

static void barrier(void)
{
    OK(MPI_Barrier(MPI_COMM_WORLD));
}

static void synchronize(MPI_File file)
{
    OK(MPI_File_sync(file));
    barrier();
    OK(MPI_File_sync(file));
}

static int value(int round, int index)
{
    return (round + 1) * 100000 + index;
}

static void write_share(MPI_File file, int round, int is_collective)
{
    int data[SHARE];
    for (int i = 0; i < SHARE; i++)
        data[i] = value(round, (i / PIECE * size + rank) * PIECE + i % PIECE);
    interleave(file, MPI_INT, PIECE, "native");
    OK((is_collective ? MPI_File_write_all : MPI_File_write)(file, data, SHARE, MPI_INT, &status));
    OK(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL));
}

/* Asks for more than there is, which must leave the rest of the buffer alone. */
static void expect_shares(MPI_File file, int round)
{
    int data[SHARE * MOST_RANKS + 1];
    for (int i = 0; i < LENGTH(data); i++)
        data[i] = GUARD;
    OK(MPI_File_read_at(file, 0, data, LENGTH(data), MPI_INT, &status));
    CHECK_EQ(count_of(&status, MPI_INT), SHARE * size);
    for (int i = 0; i < LENGTH(data); i++)
        CHECK_EQ(data[i], i < SHARE * size ? value(round, i) : GUARD);
}

/* Each round reads the whole file, so that a client has stale pages in the next. */
static void neighbours_in_a_page(MPI_Comm comm, int is_collective)
{
    MPI_File file = open_on(comm, "pieces", CREATE);
    MPI_File reader = open_on(MPI_COMM_SELF, "pieces", MPI_MODE_RDONLY);
    for (int round = 0; round < ROUNDS; round++) {
        write_share(file, round, is_collective);
        synchronize(file);
        OK(MPI_File_sync(reader));
        expect_shares(file, round);
        expect_shares(reader, round);
        synchronize(file);
    }
    OK(MPI_File_close(&reader));
    write_share(file, ROUNDS, is_collective);
    OK(MPI_File_close(&file));
    barrier();
    file = open_on(MPI_COMM_WORLD, "pieces", MPI_MODE_RDONLY | MPI_MODE_DELETE_ON_CLOSE);
    expect_shares(file, ROUNDS);
    OK(MPI_File_close(&file));
}

/* A direct read of whole blocks succeeds where others are refused, and fills the last with zeros.
 */
static void aligned_read_past_the_end(void)
{
    static _Alignas(4096) int data[2048];
    MPI_File file = open_on(MPI_COMM_WORLD, "short", SCRATCH);
    write_share(file, 0, 0);
    synchronize(file);
    MPI_File reader = open_on(MPI_COMM_WORLD, "short", MPI_MODE_RDONLY);
    data[SHARE] = GUARD;
    OK(MPI_File_set_size(file, 4 * SHARE));
    OK(MPI_File_sync(reader));
    OK(MPI_File_read_at(reader, 0, data, LENGTH(data), MPI_INT, &status));
    CHECK_EQ(count_of(&status, MPI_INT), SHARE);
    CHECK_EQ(data[SHARE], GUARD);
    OK(MPI_File_close(&reader));
    OK(MPI_File_close(&file));
}

static void atomic_counter(void)
{
    MPI_File file = open_on(MPI_COMM_WORLD, "counter", SCRATCH);
    OK(MPI_File_set_atomicity(file, 1));
    for (int turn = 0; turn < ROUNDS * size; turn++) {
        int count = 0;
        OK(MPI_File_read_at(file, 0, &count, 1, MPI_INT, &status));
        CHECK_EQ(count, turn);
        barrier();
        if (turn % size == rank)
            OK(MPI_File_write_at(file, 0, (int[]){count + 1}, 1, MPI_INT, &status));
        barrier();
    }
    OK(MPI_File_close(&file));
}

static void shared_pointer(void)
{
    int data[2 * ROUNDS * MOST_RANKS], sum = 0, count = ROUNDS * size;
    MPI_File file = open_on(MPI_COMM_WORLD, "log", CREATE | MPI_MODE_EXCL);
    for (int round = 0; round < ROUNDS; round++)
        OK(MPI_File_write_ordered(file, (int[]){round * size + rank}, 1, MPI_INT, &status));
    OK(MPI_File_close(&file));
    file = open_on(MPI_COMM_WORLD, "log", SCRATCH | MPI_MODE_APPEND);
    CHECK_EQ(position_of(file), 4 * count);
    for (int round = 0; round < ROUNDS; round++)
        OK(MPI_File_write_shared(file, (int[]){1 << (round * size + rank)}, 1, MPI_INT, &status));
    synchronize(file);
    OK(MPI_File_read_at(file, 0, data, 2 * count, MPI_INT, &status));
    for (int i = 0; i < count; i++) {
        CHECK_EQ(data[i], i);
        sum += data[count + i];
    }
    CHECK_EQ(sum, (1 << count) - 1);
    OK(MPI_File_close(&file));
}

static void append_at_rank_one(MPI_File file, MPI_Offset offset)
{
    synchronize(file);
    if (rank == 1)
        OK(MPI_File_write_at(file, offset, (int[]){77}, 1, MPI_INT, &status));
    synchronize(file);
}

static void sizes(void)
{
    int found = 0;
    MPI_File file = open_on(MPI_COMM_WORLD, "sizes", SCRATCH);
    OK(MPI_File_set_size(file, 1000));
    CHECK_EQ(size_of(file), 1000);
    /* Back to the size that rank 0's client has cached. */
    append_at_rank_one(file, 5000);
    OK(MPI_File_set_size(file, 1000));
    CHECK_EQ(size_of(file), 1000);
    /* Over data that rank 0's client has not seen. */
    append_at_rank_one(file, 8188);
    OK(MPI_File_preallocate(file, 20000));
    CHECK_EQ(size_of(file), 20000);
    OK(MPI_File_read_at(file, 8188, &found, 1, MPI_INT, &status));
    CHECK_EQ(found, 77);
    append_at_rank_one(file, 30000);
    OK(MPI_File_seek(file, 0, MPI_SEEK_END));
    CHECK_EQ(position_of(file), 30004);
    OK(MPI_File_close(&file));
}

/* Makes a file on rank 0 alone, after the others have seen that it is missing. */
static void create_unseen(const char *folder, const char *name)
{
    CHECK(access(name, F_OK) != 0);
    barrier();
    if (rank == 0) {
        CHECK(!folder || mkdir(folder, 0700) == 0);
        CHECK(close(creat(name, 0600)) == 0);
    }
    barrier();
}

static void delete_at_rank_one(const char *name)
{
    barrier();
    if (rank == 1)
        OK(MPI_File_delete(name, MPI_INFO_NULL));
    barrier();
}

static void names(void)
{
    create_unseen(NULL, "unseen");
    delete_at_rank_one("unseen");

    create_unseen("folder", "folder/data");
    MPI_File file = open_on(MPI_COMM_WORLD, "folder/data", MPI_MODE_RDWR);
    write_share(file, 0, 1);
    OK(MPI_File_close(&file));

    /* A checkpoint is kept under another name, and a new one takes its place. */
    CHECK(rank != 0 || rename("folder/data", "folder/old") == 0);
    file = open_on(MPI_COMM_WORLD, "folder/data", SCRATCH | MPI_MODE_EXCL);
    write_share(file, 1, 0);
    synchronize(file);
    expect_shares(file, 1);
    OK(MPI_File_close(&file));
    file = open_on(MPI_COMM_WORLD, "folder/old", MPI_MODE_RDONLY | MPI_MODE_DELETE_ON_CLOSE);
    expect_shares(file, 0);
    OK(MPI_File_close(&file));
    CHECK_CLASS(MPI_File_open(MPI_COMM_WORLD, "folder/old", MPI_MODE_RDONLY, hints, &file),
                MPI_ERR_NO_SUCH_FILE);
    /* Deleting has left nothing behind. */
    CHECK(rank != 0 || rmdir("folder") == 0);
}

int main(int argc, char **argv)
{
    start();
    CHECK(size >= 2 && size <= MOST_RANKS);
    const char *how = argc > 1 ? argv[1] : "default";
    if (argc > 3)
        CHECK(chdir(argv[2 + rank % 2]) == 0);
#ifndef PORTABLE
    if (strcmp(how, "locks") == 0)
        refuse_direct_io();
#endif
    if (strcmp(how, "incoherent") == 0) {
        OK(MPI_Info_create(&hints));
        OK(MPI_Info_set(hints, "muster_file_coherent", "false"));
    }
    neighbours_in_a_page(MPI_COMM_WORLD, 0);
    neighbours_in_a_page(MPI_COMM_WORLD, 1);
    neighbours_in_a_page(MPI_COMM_SELF, 0);
    aligned_read_past_the_end();
    atomic_counter();
    shared_pointer();
    sizes();
    names();
    if (hints != MPI_INFO_NULL)
        OK(MPI_Info_free(&hints));
    return finish();
}
