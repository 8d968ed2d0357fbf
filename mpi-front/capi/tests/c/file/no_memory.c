// An access whose buffers cannot be allocated gives MPI_ERR_NO_MEM, and leaves no rank waiting.
// transports: shm
#include "address_space.h"
#include "files.h"
#include <sys/resource.h>

/* Larger than the address space that malloc keeps in reserve for a thread. */
enum { BYTES = 96 << 20, PIECE = 16 << 10, SPARE = 8 << 20 };

static struct rlimit before;

static void limit_rank(int limited)
{
    struct rlimit limit = {mapped_bytes() + SPARE, before.rlim_max};
    CHECK(setrlimit(RLIMIT_AS, rank == limited ? &limit : &before) == 0);
}

int main(void)
{
    MPI_Status status;
    char *data = calloc(BYTES, 1);
    start();
    CHECK(data && getrlimit(RLIMIT_AS, &before) == 0);
    MPI_File file = open_file("data", SCRATCH);
    set_hint(file, "muster_file_mapping", "false");
    set_hint(file, "cb_nodes", "1");
    set_hint(file, "cb_buffer_size", "1073741824");
    OK(MPI_File_set_size(file, 2 * BYTES));
    interleave(file, MPI_BYTE, PIECE, "native");
    int mostly_rank_one = rank == 1 ? BYTES : 2 * PIECE;

    /* The sender has no room for its list; then the aggregator none to receive it, or to read. */
    limit_rank(1);
    CHECK_CLASS(MPI_File_write_at_all(file, 0, data, mostly_rank_one, MPI_BYTE, &status),
                MPI_ERR_NO_MEM);
    limit_rank(0);
    CHECK_CLASS(MPI_File_write_at_all(file, 0, data, mostly_rank_one, MPI_BYTE, &status),
                MPI_ERR_NO_MEM);
    CHECK_CLASS(MPI_File_read_at_all(file, 0, data, mostly_rank_one, MPI_BYTE, &status),
                MPI_ERR_NO_MEM);
    interleave(file, MPI_BYTE, PIECE, "external32");
    CHECK_CLASS(MPI_File_write_at_all(file, 0, data, rank ? 0 : BYTES, MPI_BYTE, &status),
                rank ? MPI_SUCCESS : MPI_ERR_NO_MEM);

    /* The file still works. */
    memset(data, rank + 1, 2 * PIECE);
    OK(MPI_File_write_at_all(file, 0, data, 2 * PIECE, MPI_BYTE, &status));
    OK(MPI_File_read_at_all(file, 0, data + 2 * PIECE, 2 * PIECE, MPI_BYTE, &status));
    CHECK(memcmp(data, data + 2 * PIECE, 2 * PIECE) == 0);
    limit_rank(-1);
    OK(MPI_File_close(&file));
    free(data);
    return finish();
}
