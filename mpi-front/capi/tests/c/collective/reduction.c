// Every reduction, in every form, in place and between groups.
// ranks: 1 2 5 11
#include "forms.h"

static int out[ROOM], in[ROOM], expected[ROOM];

/* Fills the input with `count` ints, and returns the send buffer. */
static void *prepare(struct view v, int in_place, int count)
{
    clear(in);
    clear(expected);
    put(in_place ? in : out, count, v.me, 0);
    return in_place ? MPI_IN_PLACE : out;
}

static void expect_sums(int ranks, int first, int count)
{
    for (int i = 0; i < count; i++) {
        expected[i] = 0;
        for (int from = 0; from < ranks; from++)
            expected[i] += word(from, 0, first + i);
    }
}

static void totals(struct view v, int in_place)
{
    void *own = prepare(v, in_place && v.is_root, 3);
    expect_sums(v.peers, 0, v.is_root ? 3 : 0);
    RUN(MPI_Reduce, MPI_Ireduce, MPI_Reduce_init, MPI_Reduce_c, MPI_Ireduce_c, MPI_Reduce_init_c,
        (own, in, 3, MPI_INT, MPI_SUM, v.root, v.comm));
    CHECK_SAME(in, expected);

    own = prepare(v, in_place, 3);
    expect_sums(v.peers, 0, 3);
    RUN(MPI_Allreduce, MPI_Iallreduce, MPI_Allreduce_init, MPI_Allreduce_c, MPI_Iallreduce_c,
        MPI_Allreduce_init_c, (own, in, 3, MPI_INT, MPI_SUM, v.comm));
    CHECK_SAME(in, expected);
}

static void scans(struct view v, int in_place)
{
    if (v.inter)
        return;
    void *own = prepare(v, in_place, 3);
    expect_sums(v.me + 1, 0, 3);
    RUN(MPI_Scan, MPI_Iscan, MPI_Scan_init, MPI_Scan_c, MPI_Iscan_c, MPI_Scan_init_c,
        (own, in, 3, MPI_INT, MPI_SUM, v.comm));
    CHECK_SAME(in, expected);

    own = prepare(v, in_place, 3);
    if (v.me == 0)
        memcpy(expected, in, sizeof in);
    expect_sums(v.me, 0, v.me > 0 ? 3 : 0);
    RUN(MPI_Exscan, MPI_Iexscan, MPI_Exscan_init, MPI_Exscan_c, MPI_Iexscan_c, MPI_Exscan_init_c,
        (own, in, 3, MPI_INT, MPI_SUM, v.comm));
    CHECK_SAME(in, expected);
}

static void shares(struct view v, int in_place)
{
    int each = v.inter ? v.peers : 2, total = each * v.ours;
    void *own = prepare(v, in_place, total);
    expect_sums(v.peers, each * v.me, each);
    RUN(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, MPI_Reduce_scatter_block_init,
        MPI_Reduce_scatter_block_c, MPI_Ireduce_scatter_block_c, MPI_Reduce_scatter_block_init_c,
        (own, in, each, MPI_INT, MPI_SUM, v.comm));
    CHECK(memcmp(in, expected, each * sizeof(int)) == 0);

    struct layout l = ragged(v.ours, 0);
    int first = 0, rest = total;
    for (int i = 0; i < v.ours - 1; i++) {
        rest -= l.counts[i];
        first += i < v.me ? l.counts[i] : 0;
    }
    l.large_counts[v.ours - 1] = l.counts[v.ours - 1] = rest;
    own = prepare(v, in_place, total);
    expect_sums(v.peers, first, l.counts[v.me]);
    RUN_EITHER(MPI_Reduce_scatter, MPI_Ireduce_scatter, MPI_Reduce_scatter_init,
               MPI_Reduce_scatter_c, MPI_Ireduce_scatter_c, MPI_Reduce_scatter_init_c,
               (own, in, l.counts, MPI_INT, MPI_SUM, v.comm),
               (own, in, l.large_counts, MPI_INT, MPI_SUM, v.comm));
    CHECK(memcmp(in, expected, l.counts[v.me] * sizeof(int)) == 0);
}

/* Persistent collectives may be started in a different order on each rank, again and again. */
static void restarts(void)
{
    int value = 0, sum, most;
    MPI_Request requests[2];
    OK(MPI_Allreduce_init(&value, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL,
                          requests));
    OK(MPI_Allreduce_init(&rank, &most, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD, MPI_INFO_NULL,
                          requests + 1));
    for (int round = 0; round < 20; round++) {
        value = round;
        OK(MPI_Start(requests + rank % 2));
        OK(MPI_Start(requests + 1 - rank % 2));
        OK(MPI_Wait(requests, MPI_STATUS_IGNORE));
        OK(MPI_Wait(requests + 1, MPI_STATUS_IGNORE));
        CHECK_EQ(sum, round * size);
        CHECK_EQ(most, size - 1);
    }
    OK(MPI_Request_free(requests));
    OK(MPI_Request_free(requests + 1));
}

int main(void)
{
    start();
    everywhere(totals);
    everywhere(scans);
    everywhere(shares);
    restarts();
    return finish();
}
