// Each algorithm can be forced, shows in the log, and gives the right results in every form.
// ranks: 4
// abis: standard
// transports: shm
// env: MUSTER_LOG=debug
// case: shared-tree
// env: MUSTER_ALGORITHM=shared-tree
// stderr: ranks: shared-tree
// case: shared-exchange
// env: MUSTER_ALGORITHM=shared-exchange
// stderr: ranks: shared-exchange
// case: shared-direct
// env: MUSTER_ALGORITHM=shared-direct
// stderr: ranks: shared-direct
// case: linear
// env: MUSTER_ALGORITHM=linear
// stderr: ranks: linear
// case: pairwise
// env: MUSTER_ALGORITHM=pairwise
// stderr: ranks: pairwise
// case: binomial
// env: MUSTER_ALGORITHM=binomial
// stderr: ranks: binomial
// case: pipelined-tree
// env: MUSTER_ALGORITHM=pipelined-tree
// stderr: ranks: pipelined-tree
// case: scatter-allgather
// env: MUSTER_ALGORITHM=scatter-allgather
// stderr: ranks: scatter-allgather
// case: recursive-doubling
// env: MUSTER_ALGORITHM=recursive-doubling
// stderr: ranks: recursive-doubling
// case: rabenseifner
// env: MUSTER_ALGORITHM=rabenseifner
// stderr: ranks: rabenseifner
// case: bruck
// env: MUSTER_ALGORITHM=bruck
// stderr: ranks: bruck
// case: ring
// env: MUSTER_ALGORITHM=ring
// stderr: ranks: ring
// case: chain
// env: MUSTER_ALGORITHM=chain
// stderr: ranks: chain
#include "forms.h"

/* More than a slot holds, and enough calls for every form to have set up its slots. */
enum { LONG = 9000, CALLS = 10 };

static int *out, *in;

static void fill(int count, int call)
{
    for (int i = 0; i < count * size; i++)
        out[i] = call + rank + i, in[i] = -1;
}

static int sum_of(int ranks, int call, int index)
{
    return ranks * (call + index) + ranks * (ranks - 1) / 2;
}

#define CALL(now, later, kept, ...)                                                                \
    (fill(n, call), CHECK(IN_THREE(now, later, kept, (__VA_ARGS__)) == MPI_SUCCESS), complete())
#define EXPECT(count, value)                                                                       \
    for (int i = 0; i < (count); i++)                                                              \
    CHECK_EQ(in[i], value)

static void each_collective(int n, int call)
{
    MPI_Comm all = MPI_COMM_WORLD;
    int root = call % size, is_root = rank == root;
    CALL(MPI_Barrier, MPI_Ibarrier, MPI_Barrier_init, all);
    CALL(MPI_Bcast, MPI_Ibcast, MPI_Bcast_init, is_root ? out : in, n, MPI_INT, root, all);
    EXPECT(is_root ? 0 : n, call + root + i);
    CALL(MPI_Gather, MPI_Igather, MPI_Gather_init, out, n, MPI_INT, in, n, MPI_INT, root, all);
    EXPECT(is_root ? n * size : 0, call + i / n + i % n);
    CALL(MPI_Scatter, MPI_Iscatter, MPI_Scatter_init, out, n, MPI_INT, in, n, MPI_INT, root, all);
    EXPECT(n, call + root + rank * n + i);
    CALL(MPI_Allgather, MPI_Iallgather, MPI_Allgather_init, out, n, MPI_INT, in, n, MPI_INT, all);
    EXPECT(n * size, call + i / n + i % n);
    CALL(MPI_Alltoall, MPI_Ialltoall, MPI_Alltoall_init, out, n, MPI_INT, in, n, MPI_INT, all);
    EXPECT(n * size, call + i / n + rank * n + i % n);
    CALL(MPI_Reduce, MPI_Ireduce, MPI_Reduce_init, out, in, n, MPI_INT, MPI_SUM, root, all);
    EXPECT(is_root ? n : 0, sum_of(size, call, i));
    CALL(MPI_Allreduce, MPI_Iallreduce, MPI_Allreduce_init, out, in, n, MPI_INT, MPI_SUM, all);
    EXPECT(n, sum_of(size, call, i));
    CALL(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, MPI_Reduce_scatter_block_init, out,
         in, n, MPI_INT, MPI_SUM, all);
    EXPECT(n, sum_of(size, call, rank * n + i));
    CALL(MPI_Scan, MPI_Iscan, MPI_Scan_init, out, in, n, MPI_INT, MPI_SUM, all);
    EXPECT(n, sum_of(rank + 1, call, i));
}

/* Ranks start two persistent operations in different orders, also once those have slots. */
static void restart(void)
{
    MPI_Request kept[2];
    for (int i = 0; i < 2; i++)
        OK(MPI_Allreduce_init(out + i, in + i, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL,
                              kept + i));
    for (int call = 0; call < CALLS; call++) {
        fill(2, call);
        OK(MPI_Start(kept + rank % 2));
        OK(MPI_Start(kept + 1 - rank % 2));
        for (int i = 0; i < 2; i++)
            OK(MPI_Wait(kept + i, MPI_STATUS_IGNORE));
        EXPECT(2, sum_of(size, call, i));
    }
    for (int i = 0; i < 2; i++)
        OK(MPI_Request_free(kept + i));
}

int main(void)
{
    start();
    out = calloc(2 * LONG * size, sizeof *out);
    CHECK(out);
    in = out + LONG * size;
    for (form = 0; form < 3; form++)
        for (int call = 0; call < 4; call++)
            each_collective(call == 3 ? LONG : 1 + 7 * call, call);
    restart();
    free(out);
    return finish();
}
