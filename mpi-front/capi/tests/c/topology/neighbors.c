// Neighbourhood collectives in every form, on rings, open lines and a graph with a double edge.
// ranks: 1 2 5
#include "../collective/forms.h"

static int out[ROOM], in[ROOM], expected[ROOM];

/* Block i comes from sources[i], which sent it as its block sent_as[i]. */
static void exchange(MPI_Comm comm, const int sources[2], const int sent_as[2])
{
    struct layout l = ragged(2, 0);
    for (int i = 0; i < 2; i++)
        l.large_counts[i] = l.counts[i] = 2;
    for (int call = 0; call < 5; call++) {
        int gathers = call < 2, even = call == 0 || call == 2;
        clear(in);
        clear(expected);
        for (int i = 0; i < 2; i++) {
            int place = even ? 2 * i : l.places[i];
            put(gathers ? out : out + place, 2, rank, gathers ? 0 : i);
            put(expected + place, sources[i] == MPI_PROC_NULL ? 0 : 2, sources[i],
                gathers ? 0 : sent_as[i]);
        }
        if (call == 0)
            RUN(MPI_Neighbor_allgather, MPI_Ineighbor_allgather, MPI_Neighbor_allgather_init,
                MPI_Neighbor_allgather_c, MPI_Ineighbor_allgather_c, MPI_Neighbor_allgather_init_c,
                (out, 2, MPI_INT, in, 2, MPI_INT, comm));
        if (call == 1)
            RUN_EITHER(MPI_Neighbor_allgatherv, MPI_Ineighbor_allgatherv,
                       MPI_Neighbor_allgatherv_init, MPI_Neighbor_allgatherv_c,
                       MPI_Ineighbor_allgatherv_c, MPI_Neighbor_allgatherv_init_c,
                       (out, 2, MPI_INT, in, l.counts, l.places, MPI_INT, comm),
                       (out, 2, MPI_INT, in, l.large_counts, l.large_places, MPI_INT, comm));
        if (call == 2)
            RUN(MPI_Neighbor_alltoall, MPI_Ineighbor_alltoall, MPI_Neighbor_alltoall_init,
                MPI_Neighbor_alltoall_c, MPI_Ineighbor_alltoall_c, MPI_Neighbor_alltoall_init_c,
                (out, 2, MPI_INT, in, 2, MPI_INT, comm));
        if (call == 3)
            RUN_EITHER(MPI_Neighbor_alltoallv, MPI_Ineighbor_alltoallv, MPI_Neighbor_alltoallv_init,
                       MPI_Neighbor_alltoallv_c, MPI_Ineighbor_alltoallv_c,
                       MPI_Neighbor_alltoallv_init_c,
                       (out, l.counts, l.places, MPI_INT, in, l.counts, l.places, MPI_INT, comm),
                       (out, l.large_counts, l.large_places, MPI_INT, in, l.large_counts,
                        l.large_places, MPI_INT, comm));
        if (call == 4)
            RUN_EITHER(
                MPI_Neighbor_alltoallw, MPI_Ineighbor_alltoallw, MPI_Neighbor_alltoallw_init,
                MPI_Neighbor_alltoallw_c, MPI_Ineighbor_alltoallw_c, MPI_Neighbor_alltoallw_init_c,
                (out, l.counts, l.large_bytes, l.types, in, l.counts, l.large_bytes, l.types, comm),
                (out, l.large_counts, l.large_bytes, l.types, in, l.large_counts, l.large_bytes,
                 l.types, comm));
        CHECK_SAME(in, expected);
    }
}

int main(void)
{
    start();
    MPI_Comm comm;
    int below = (rank + size - 1) % size, above = (rank + 1) % size;
    for (int periodic = 0; periodic < 2; periodic++) {
        int sources[] = {periodic || rank > 0 ? below : MPI_PROC_NULL,
                         periodic || above > 0 ? above : MPI_PROC_NULL};
        OK(MPI_Cart_create(MPI_COMM_WORLD, 1, &size, &periodic, 0, &comm));
        for (form = 0; form < FORMS; form++)
            exchange(comm, sources, (int[]){1, 0});
        OK(MPI_Comm_free(&comm));
    }
    int sources[] = {below, below}, destinations[] = {above, above}, weights[] = {1, 1};
    OK(MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 2, sources, weights, 2, destinations, weights,
                                      MPI_INFO_NULL, 0, &comm));
    for (form = 0; form < FORMS; form++)
        exchange(comm, sources, (int[]){0, 1});
    OK(MPI_Comm_free(&comm));
    return finish();
}
