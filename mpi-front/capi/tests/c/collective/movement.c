// Every collective that moves data, in every form, in place and between groups.
// ranks: 1 2 5 11
#include "forms.h"

static int out[ROOM], in[ROOM], expected[ROOM];

static void reset(void)
{
    clear(out);
    clear(in);
    clear(expected);
}

static void broadcast(struct view v, int in_place)
{
    (void)in_place;
    OK(IN_THREE(MPI_Barrier, MPI_Ibarrier, MPI_Barrier_init, (v.comm)));
    complete();
    reset();
    put(in, v.is_root ? 3 : 0, 9, 9);
    put(expected, v.is_root || v.is_member ? 3 : 0, 9, 9);
    RUN(MPI_Bcast, MPI_Ibcast, MPI_Bcast_init, MPI_Bcast_c, MPI_Ibcast_c, MPI_Bcast_init_c,
        (in, 3, MPI_INT, v.root, v.comm));
    CHECK_SAME(in, expected);
}

/* Gathers, then scatters the same blocks back. */
static void gather_and_scatter(struct view v, int in_place)
{
    void *own = in_place && v.is_root ? MPI_IN_PLACE : out;
    reset();
    put(own == out ? out : in + 2 * v.me, 2, v.me, 0);
    for (int from = 0; v.is_root && from < v.peers; from++)
        put(expected + 2 * from, 2, from, 0);
    RUN(MPI_Gather, MPI_Igather, MPI_Gather_init, MPI_Gather_c, MPI_Igather_c, MPI_Gather_init_c,
        (own, 2, MPI_INT, in, 2, MPI_INT, v.root, v.comm));
    CHECK_SAME(in, expected);

    clear(out);
    clear(expected);
    put(expected, v.is_member && own == out ? 2 : 0, v.me, 0);
    RUN(MPI_Scatter, MPI_Iscatter, MPI_Scatter_init, MPI_Scatter_c, MPI_Iscatter_c,
        MPI_Scatter_init_c, (in, 2, MPI_INT, own, 2, MPI_INT, v.root, v.comm));
    CHECK_SAME(out, expected);
}

static void gather_and_scatter_ragged(struct view v, int in_place)
{
    void *own = in_place && v.is_root ? MPI_IN_PLACE : out;
    struct layout l = ragged(v.peers, 1);
    int count = (v.me + 1) % 3;
    reset();
    put(own == out ? out : in + l.places[v.me], count, v.me, 0);
    for (int from = 0; v.is_root && from < v.peers; from++)
        put(expected + l.places[from], l.counts[from], from, 0);
    RUN_EITHER(MPI_Gatherv, MPI_Igatherv, MPI_Gatherv_init, MPI_Gatherv_c, MPI_Igatherv_c,
               MPI_Gatherv_init_c,
               (own, count, MPI_INT, in, l.counts, l.places, MPI_INT, v.root, v.comm),
               (own, count, MPI_INT, in, l.large_counts, l.large_places, MPI_INT, v.root, v.comm));
    CHECK_SAME(in, expected);

    clear(out);
    clear(expected);
    put(expected, v.is_member && own == out ? count : 0, v.me, 0);
    RUN_EITHER(MPI_Scatterv, MPI_Iscatterv, MPI_Scatterv_init, MPI_Scatterv_c, MPI_Iscatterv_c,
               MPI_Scatterv_init_c,
               (in, l.counts, l.places, MPI_INT, own, count, MPI_INT, v.root, v.comm),
               (in, l.large_counts, l.large_places, MPI_INT, own, count, MPI_INT, v.root, v.comm));
    CHECK_SAME(out, expected);
}

static void all_gather(struct view v, int in_place)
{
    void *own = in_place ? MPI_IN_PLACE : out;
    reset();
    put(in_place ? in + 2 * v.me : out, 2, v.me, 0);
    for (int from = 0; from < v.peers; from++)
        put(expected + 2 * from, 2, from, 0);
    RUN(MPI_Allgather, MPI_Iallgather, MPI_Allgather_init, MPI_Allgather_c, MPI_Iallgather_c,
        MPI_Allgather_init_c, (own, 2, MPI_INT, in, 2, MPI_INT, v.comm));
    CHECK_SAME(in, expected);

    struct layout l = ragged(v.peers, 1);
    int count = (v.me + 1) % 3;
    reset();
    put(in_place ? in + l.places[v.me] : out, count, v.me, 0);
    for (int from = 0; from < v.peers; from++)
        put(expected + l.places[from], l.counts[from], from, 0);
    RUN_EITHER(MPI_Allgatherv, MPI_Iallgatherv, MPI_Allgatherv_init, MPI_Allgatherv_c,
               MPI_Iallgatherv_c, MPI_Allgatherv_init_c,
               (own, count, MPI_INT, in, l.counts, l.places, MPI_INT, v.comm),
               (own, count, MPI_INT, in, l.large_counts, l.large_places, MPI_INT, v.comm));
    CHECK_SAME(in, expected);
}

static void all_to_all(struct view v, int in_place)
{
    void *own = in_place ? MPI_IN_PLACE : out;
    reset();
    for (int peer = 0; peer < v.peers; peer++) {
        put((in_place ? in : out) + 2 * peer, 2, v.me, peer);
        put(expected + 2 * peer, 2, peer, v.me);
    }
    RUN(MPI_Alltoall, MPI_Ialltoall, MPI_Alltoall_init, MPI_Alltoall_c, MPI_Ialltoall_c,
        MPI_Alltoall_init_c, (own, 2, MPI_INT, in, 2, MPI_INT, v.comm));
    CHECK_SAME(in, expected);

    struct layout l = ragged(v.peers, v.me + 1);
    for (int typed = 0; typed < 2; typed++) {
        reset();
        for (int peer = 0; peer < v.peers; peer++) {
            put((in_place ? in : out) + l.places[peer], l.counts[peer], v.me, peer);
            put(expected + l.places[peer], l.counts[peer], peer, v.me);
        }
        if (typed)
            RUN_EITHER(MPI_Alltoallw, MPI_Ialltoallw, MPI_Alltoallw_init, MPI_Alltoallw_c,
                       MPI_Ialltoallw_c, MPI_Alltoallw_init_c,
                       (own, l.counts, l.bytes, l.types, in, l.counts, l.bytes, l.types, v.comm),
                       (own, l.large_counts, l.large_bytes, l.types, in, l.large_counts,
                        l.large_bytes, l.types, v.comm));
        else
            RUN_EITHER(MPI_Alltoallv, MPI_Ialltoallv, MPI_Alltoallv_init, MPI_Alltoallv_c,
                       MPI_Ialltoallv_c, MPI_Alltoallv_init_c,
                       (own, l.counts, l.places, MPI_INT, in, l.counts, l.places, MPI_INT, v.comm),
                       (own, l.large_counts, l.large_places, MPI_INT, in, l.large_counts,
                        l.large_places, MPI_INT, v.comm));
        CHECK_SAME(in, expected);
    }
}

/* Each rank's row arrives as a column. */
static void transpose(void)
{
    MPI_Datatype strided, column;
    OK(MPI_Type_vector(3, 1, size, MPI_INT, &strided));
    OK(MPI_Type_create_resized(strided, 0, sizeof(int), &column));
    OK(MPI_Type_commit(&column));
    reset();
    put(out, 3, rank, 0);
    OK(MPI_Iallgather(out, 3, MPI_INT, in, 1, column, MPI_COMM_WORLD, &pending));
    OK(MPI_Type_free(&column));
    OK(MPI_Type_free(&strided));
    OK(MPI_Wait(&pending, MPI_STATUS_IGNORE));
    for (int i = 0; i < 3 * size; i++)
        CHECK_EQ(in[i], word(i % size, 0, i / size));
}

int main(void)
{
    start();
    everywhere(broadcast);
    everywhere(gather_and_scatter);
    everywhere(gather_and_scatter_ragged);
    everywhere(all_gather);
    everywhere(all_to_all);
    transpose();
    return finish();
}
