// Grids and graphs: making them, asking about them, and refusing bad ones.
// ranks: 7
#include "check.h"

#define CHECK_INTS(actual, ...)                                                                    \
    CHECK(memcmp(actual, (int[]){__VA_ARGS__}, sizeof((int[]){__VA_ARGS__})) == 0)

static int kind_of(MPI_Comm comm)
{
    int kind;
    OK(MPI_Topo_test(comm, &kind));
    return kind;
}

static void grid(void)
{
    int dims[] = {0, 3}, periods[] = {0, 1}, got[3][2], number, source, destination;
    MPI_Comm made, comm, row;
    OK(MPI_Dims_create(6, 2, dims));
    CHECK_INTS(dims, 2, 3);
    CHECK_CLASS(MPI_Dims_create(7, 2, (int[]){0, 3}), MPI_ERR_DIMS);
    CHECK_CLASS(MPI_Cart_create(MPI_COMM_WORLD, 2, (int[]){3, 3}, periods, 0, &made), MPI_ERR_ARG);
    CHECK(made == MPI_COMM_NULL);
    CHECK_CLASS(MPI_Cartdim_get(MPI_COMM_WORLD, &number), MPI_ERR_TOPOLOGY);
    OK(MPI_Cart_map(MPI_COMM_WORLD, 2, dims, periods, &number));
    CHECK_EQ(number, rank < 6 ? rank : MPI_UNDEFINED);
    OK(MPI_Cart_create(MPI_COMM_WORLD, 2, dims, periods, 1, &made));
    CHECK_EQ(made == MPI_COMM_NULL, rank == 6);
    if (rank == 6)
        return;

    OK(MPI_Comm_dup(made, &comm));
    OK(MPI_Comm_free(&made));
    CHECK_EQ(kind_of(comm), MPI_CART);
    OK(MPI_Cart_get(comm, 2, got[0], got[1], got[2]));
    CHECK_INTS(got, 2, 3, 0, 1, rank / 3, rank % 3);
    OK(MPI_Cart_coords(comm, 5, 2, got[0]));
    CHECK_INTS(got, 1, 2);
    OK(MPI_Cart_rank(comm, (int[]){1, -2}, &number));
    CHECK_EQ(number, 4);
    CHECK_CLASS(MPI_Cart_rank(comm, (int[]){2, 0}, &number), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Cart_coords(comm, 6, 2, got[0]), MPI_ERR_RANK);
    OK(MPI_Cart_shift(comm, 0, 1, &source, &destination));
    CHECK_EQ(source, rank < 3 ? MPI_PROC_NULL : rank - 3);
    CHECK_EQ(destination, rank < 3 ? rank + 3 : MPI_PROC_NULL);

    for (int kept = 0; kept < 2; kept++) {
        OK(MPI_Cart_sub(comm, (int[]){0, kept}, &row));
        OK(MPI_Cartdim_get(row, &number));
        CHECK_EQ(number, kept);
        OK(MPI_Allreduce(&rank, &number, 1, MPI_INT, MPI_SUM, row));
        CHECK_EQ(number, kept ? 3 + rank / 3 * 9 : rank);
        OK(MPI_Comm_free(&row));
    }
    OK(MPI_Comm_free(&comm));
}

static void graph(void)
{
    int index[] = {2, 3, 4, 6}, edges[] = {1, 3, 0, 3, 0, 2}, got[10], number;
    MPI_Comm comm;
    CHECK_CLASS(MPI_Graph_create(MPI_COMM_WORLD, 3, index, edges, 0, &comm), MPI_ERR_ARG);
    OK(MPI_Graph_map(MPI_COMM_WORLD, 4, index, edges, &number));
    CHECK_EQ(number, rank < 4 ? rank : MPI_UNDEFINED);
    OK(MPI_Graph_create(MPI_COMM_WORLD, 4, index, edges, 0, &comm));
    CHECK_EQ(comm == MPI_COMM_NULL, rank >= 4);
    if (rank >= 4)
        return;
    CHECK_EQ(kind_of(comm), MPI_GRAPH);
    OK(MPI_Graphdims_get(comm, got, got + 1));
    CHECK_INTS(got, 4, 6);
    OK(MPI_Graph_get(comm, 4, 6, got, got + 4));
    CHECK_INTS(got, 2, 3, 4, 6, 1, 3, 0, 3, 0, 2);
    OK(MPI_Graph_neighbors_count(comm, 3, got));
    OK(MPI_Graph_neighbors(comm, 3, 2, got + 1));
    CHECK_INTS(got, 2, 0, 2);
    OK(MPI_Neighbor_allgather(&rank, 1, MPI_INT, got, 1, MPI_INT, comm));
    CHECK_EQ(got[0], edges[rank ? index[rank - 1] : 0]);
    OK(MPI_Comm_free(&comm));
}

/* Each rank names an edge of a ring that is not its own. */
static void distributed_graph(void)
{
    int source = (rank + 3) % size, destination = (source + 1) % size, weight = 10 + source;
    int below = (rank + size - 1) % size, one = 1, got[4];
    MPI_Comm comm;
    for (int weighted = 0; weighted < 2; weighted++) {
        OK(MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &source, &one, &destination,
                                 weighted ? &weight : MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &comm));
        CHECK_EQ(kind_of(comm), MPI_DIST_GRAPH);
        OK(MPI_Dist_graph_neighbors_count(comm, got, got + 1, got + 2));
        CHECK_INTS(got, 1, 1, weighted);
        got[1] = got[3] = 0;
        OK(MPI_Dist_graph_neighbors(comm, 1, got, got + 1, 1, got + 2, got + 3));
        CHECK_INTS(got, below, weighted * (10 + below), (rank + 1) % size, weighted * (10 + rank));
        OK(MPI_Comm_free(&comm));
    }
    CHECK_CLASS(MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, &size, &one, 1, &rank, &one,
                                               MPI_INFO_NULL, 0, &comm),
                MPI_ERR_RANK);
}

int main(void)
{
    start();
    return_errors();
    CHECK_EQ(kind_of(MPI_COMM_WORLD), MPI_UNDEFINED);
    grid();
    graph();
    distributed_graph();
    return finish();
}
