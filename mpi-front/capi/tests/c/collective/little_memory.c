// Long reductions need only a few temporaries of fixed size, and a call that finds no memory for
// its temporary says so.
// transports: shm
#include "address_space.h"
#include "check.h"
#include <sys/resource.h>

enum { COUNT = 5 << 20, SPARE = 32 << 20 };

static void leave_little_memory(void)
{
    rlim_t most = mapped_bytes() + SPARE;
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){most, most}) == 0);
}

static void check(const long long *values, int first, int count, int ranks)
{
    for (int i = 0; i < count; i += 4099)
        CHECK_EQ(values[i], ranks * (first + i));
}

int main(void)
{
    start();
    return_errors();
    long long *in = calloc(2 * COUNT, sizeof *in), *out = in + COUNT;
    CHECK(in);
    int share = COUNT / size;
    for (int i = 0; i < COUNT; i++)
        in[i] = i;
    OK(MPI_Barrier(MPI_COMM_WORLD));
    leave_little_memory();

    OK(MPI_Reduce_scatter_block(in, out, share, MPI_LONG_LONG, MPI_SUM, MPI_COMM_WORLD));
    check(out, rank * share, share, size);
    OK(MPI_Scan(in, out, COUNT, MPI_LONG_LONG, MPI_SUM, MPI_COMM_WORLD));
    check(out, 0, COUNT, rank + 1);
    /* In place, each block of 40 MiB is set aside before it is overwritten. */
    if (size == 2)
        CHECK_CLASS(MPI_Alltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, COUNT, MPI_LONG_LONG,
                                 MPI_COMM_WORLD),
                    MPI_ERR_NO_MEM);
    free(in);
    return finish();
}
