// As many ranks as `cb_nodes` says touch the file, and collective accesses in progress do not mix.
// ranks: 5
#define _GNU_SOURCE
#include "files.h"
#include <dlfcn.h>

enum { COUNT = 900, ACCESSES = 4, UNTOUCHED = -1 };

static _Atomic int has_written;
static int out[ACCESSES][COUNT], in[ACCESSES][COUNT];

ssize_t pwrite64(int file, const void *data, size_t length, off64_t offset)
{
    ssize_t (*real)(int, const void *, size_t, off64_t) = dlsym(RTLD_NEXT, "pwrite64");
    has_written = 1;
    return real(file, data, length, offset);
}

static int count_of_rank(int access, int who)
{
    return who == access ? 0 : COUNT - 100 * who;
}

/* Ranks have different amounts, and in each access one has none. Returns how many wrote. */
static int round_trip(const char *aggregators)
{
    MPI_Request requests[ACCESSES];
    MPI_File file = open_file("data", SCRATCH);
    set_hint(file, "muster_file_mapping", "false");
    set_hint(file, "cb_buffer_size", "2051");
    if (aggregators)
        set_hint(file, "cb_nodes", aggregators);
    interleave(file, MPI_INT, 3, "native");
    memset(in, UNTOUCHED, sizeof in);
    OK(MPI_File_write_at_all(file, 0, in, ACCESSES * COUNT, MPI_INT, MPI_STATUS_IGNORE));
    has_written = 0;
    for (int i = 0; i < ACCESSES; i++)
        OK(MPI_File_iwrite_at_all(file, i * COUNT, out[i], count_of_rank(i, rank), MPI_INT,
                                  &requests[i]));
    OK(MPI_Waitall(ACCESSES, requests, MPI_STATUSES_IGNORE));
    memset(in, 0, sizeof in);
    for (int i = 0; i < ACCESSES; i++)
        OK(MPI_File_iread_at_all(file, i * COUNT, in[i], COUNT, MPI_INT, &requests[i]));
    OK(MPI_Waitall(ACCESSES, requests, MPI_STATUSES_IGNORE));
    for (int i = 0; i < ACCESSES; i++)
        for (int j = 0; j < COUNT; j++)
            CHECK_EQ(in[i][j], j < count_of_rank(i, rank) ? out[i][j] : UNTOUCHED);
    OK(MPI_File_close(&file));
    int writers = has_written;
    OK(MPI_Allreduce(MPI_IN_PLACE, &writers, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD));
    return writers;
}

int main(void)
{
    start();
    for (int i = 0; i < ACCESSES; i++)
        for (int j = 0; j < COUNT; j++)
            out[i][j] = (i * COUNT + j) * size + rank;
    CHECK_EQ(round_trip("1"), 1);
    CHECK_EQ(round_trip("3"), 3);
    CHECK_EQ(round_trip(NULL), size);
    return finish();
}
