/* Collectives, and what ranks do when they outnumber the cores. */
#include "exchanges.h"

enum { MOST_RANKS = 64 };

static MPI_Comm ring;
static MPI_Op own_sum;
static int counts[MOST_RANKS], offsets[MOST_RANKS];

static void fill_counts(void)
{
    for (int r = 0; r < size; r++) {
        counts[r] = n;
        offsets[r] = r * n;
        out[r * n] = stamp;
    }
}

static int moving_root(void)
{
    return (long)stamp % size;
}

static void bcast(void)
{
    if (rank == moving_root())
        in[0] = in[n - 1] = stamp;
    MPI_Bcast(in, n, MPI_DOUBLE, moving_root(), WORLD);
    CHECK(in[0] == stamp && in[n - 1] == stamp);
}

static void reduce(void)
{
    out[n - 1] = stamp;
    MPI_Reduce(out, in, n, MPI_DOUBLE, MPI_SUM, moving_root(), WORLD);
    CHECK(rank != moving_root() || in[n - 1] == stamp * size);
}

static void gather(void)
{
    out[0] = stamp;
    MPI_Gather(out, n, MPI_DOUBLE, in, n, MPI_DOUBLE, moving_root(), WORLD);
    CHECK(rank != moving_root() || in[up * n] == stamp);
}

static void allgatherv(void)
{
    fill_counts();
    MPI_Allgatherv(out, n, MPI_DOUBLE, in, counts, offsets, MPI_DOUBLE, WORLD);
    CHECK(in[up * n] == stamp);
}

static void alltoallv(void)
{
    fill_counts();
    MPI_Alltoallv(out, counts, offsets, MPI_DOUBLE, in, counts, offsets, MPI_DOUBLE, WORLD);
    CHECK(in[up * n] == stamp);
}

static void reduce_scatter(void)
{
    fill_counts();
    MPI_Reduce_scatter_block(out, in, n, MPI_DOUBLE, MPI_SUM, WORLD);
    CHECK(in[0] == stamp * size);
}

static void exscan(void)
{
    MPI_Exscan(&stamp, in, 1, MPI_DOUBLE, MPI_SUM, WORLD);
    CHECK(rank == 0 || in[0] == stamp * rank);
    MPI_Barrier(WORLD);
}

static void in_place(void)
{
    in[n - 1] = stamp;
    MPI_Allreduce(MPI_IN_PLACE, in, n, MPI_DOUBLE, MPI_MAX, WORLD);
    CHECK(in[n - 1] == stamp);
}

static void add(void *from, void *to, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int i = 0; i < *count; i++)
        ((double *)to)[i] += ((double *)from)[i];
}

static void user_op(void)
{
    out[0] = stamp;
    MPI_Allreduce(out, in, n, MPI_DOUBLE, own_sum, WORLD);
    CHECK(in[0] == stamp * size);
}

static void iallreduce(void)
{
    out[0] = stamp;
    MPI_Iallreduce(out, in, n, MPI_DOUBLE, MPI_SUM, WORLD, reqs);
    MPI_Wait(reqs, MPI_STATUS_IGNORE);
    CHECK(in[0] == stamp * size);
}

static void ibarrier(void)
{
    MPI_Ibarrier(WORLD, reqs);
    for (int done = 0; !done;)
        MPI_Test(reqs, &done, MPI_STATUS_IGNORE);
}

static void neighbors(void)
{
    out[0] = out[n] = stamp;
    MPI_Neighbor_alltoall(out, n, MPI_DOUBLE, in, n, MPI_DOUBLE, ring);
    CHECK(in[0] == stamp && in[n] == stamp);
}

static void comm_dup(void)
{
    MPI_Comm copy;
    MPI_Comm_dup(WORLD, &copy);
    MPI_Comm_free(&copy);
}

static void barrier(void)
{
    MPI_Barrier(WORLD);
}

static void alltoall(void)
{
    for (int r = 0; r < size; r++)
        out[r * n] = stamp + rank;
    MPI_Alltoall(out, n, MPI_DOUBLE, in, n, MPI_DOUBLE, WORLD);
    for (int r = 0; r < size; r++)
        CHECK(in[r * n] == stamp + r);
}

static void comm_split(void)
{
    MPI_Comm comm;
    int members;
    MPI_Comm_split(WORLD, 0, -rank, &comm);
    MPI_Comm_size(comm, &members);
    CHECK(members == size);
    MPI_Comm_free(&comm);
}

static void halo(void)
{
    out[0] = stamp + rank;
    MPI_Irecv(in, n, MPI_DOUBLE, down, 0, WORLD, reqs);
    MPI_Irecv(in + n, n, MPI_DOUBLE, up, 1, WORLD, reqs + 1);
    MPI_Isend(out, n, MPI_DOUBLE, up, 0, WORLD, reqs + 2);
    MPI_Isend(out, n, MPI_DOUBLE, down, 1, WORLD, reqs + 3);
    MPI_Waitall(4, reqs, MPI_STATUSES_IGNORE);
    CHECK(in[0] == stamp + down && in[n] == stamp + up);
}

/* Rank 0 computes while the others wait for it: waiting must not take its core. */
static void uneven_work(void)
{
    compute(rank == 0 ? n : 0);
    MPI_Barrier(WORLD);
}

static void group_coll(void)
{
    measure("barrier", barrier, 0, 1);
    measure("allreduce_8B", allreduce, 1, 1);
    measure("allreduce_64KiB", allreduce, 8192, 1);
    measure("allreduce_4MiB", allreduce, 1 << 19, 1);
    measure("iallreduce_8B", iallreduce, 1, 1);
    measure("bcast_1MiB", bcast, 1 << 17, 1);
    measure("alltoall_64KiB", alltoall, 8192, 1);
    measure("comm_split", comm_split, 0, 1);
}

static void group_crowd(void)
{
    measure("barrier", barrier, 0, 1);
    measure("allreduce_8B", allreduce, 1, 1);
    measure("halo_4KiB", halo, 512, 1);
    measure("alltoall_1KiB", alltoall, 128, 1);
    measure("uneven_work", uneven_work, 300000, 1);
}

static void group_collectives(void)
{
    CHECK(size <= MOST_RANKS);
    MPI_Op_create(add, 1, &own_sum);
    MPI_Cart_create(WORLD, 1, &size, (int[]){1}, 0, &ring);
    measure("bcast_8B", bcast, 1, 1);
    measure("bcast_256KiB", bcast, 1 << 15, 1);
    measure("reduce_8B", reduce, 1, 1);
    measure("reduce_1MiB", reduce, 1 << 17, 1);
    measure("gather_1KiB", gather, 128, 1);
    measure("allgatherv_16KiB", allgatherv, 2048, 1);
    measure("alltoallv_256B", alltoallv, 32, 1);
    measure("alltoallv_128KiB", alltoallv, 1 << 14, 1);
    measure("reduce_scatter_64KiB", reduce_scatter, 8192, 1);
    measure("exscan_8B", exscan, 1, 1);
    measure("in_place_512KiB", in_place, 1 << 16, 1);
    measure("user_op_1KiB", user_op, 128, 1);
    measure("iallreduce_16KiB", iallreduce, 2048, 1);
    measure("ibarrier_tested", ibarrier, 0, 1);
    measure("neighbors_2KiB", neighbors, 256, 1);
    measure("comm_dup", comm_dup, 0, 1);
}

int main(int argc, char **argv)
{
    static const struct group groups[] = {
        {"coll", group_coll}, {"crowd", group_crowd}, {"collectives", group_collectives}};
    return run(argc, argv, MPI_THREAD_SINGLE, groups, sizeof groups / sizeof *groups);
}
