// Bad arguments are refused with their class, and those that a rank does not use are ignored.
#include "check.h"

int main(void)
{
    start();
    return_errors();
    MPI_Comm world = MPI_COMM_WORLD;
    int out[4] = {1, 2, 3, 4}, in[4] = {0}, places[] = {0, 1};
    double real = 1, result;

    CHECK_CLASS(MPI_Barrier(MPI_COMM_NULL), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Bcast(out, 1, MPI_INT, size, world), MPI_ERR_ROOT);
    CHECK_CLASS(MPI_Bcast(out, 1, MPI_INT, MPI_ROOT, world), MPI_ERR_ROOT);
    CHECK_CLASS(MPI_Bcast(out, -1, MPI_INT, 0, world), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Bcast(out, 1, MPI_DATATYPE_NULL, 0, world), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Allreduce(&real, &result, 1, MPI_DOUBLE, MPI_BAND, world), MPI_ERR_OP);
    CHECK_CLASS(MPI_Allreduce(out, in, 1, MPI_INT, MPI_REPLACE, world), MPI_ERR_OP);
    CHECK_CLASS(MPI_Allreduce(out, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, world), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Allgatherv(out, 1, MPI_INT, in, (int[]){1, -1}, places, MPI_INT, world),
                MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Allgatherv(out, 1, MPI_INT, NULL, (int[]){0, 1}, places, MPI_INT, world),
                MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Neighbor_allgather(out, 1, MPI_INT, in, 1, MPI_INT, world), MPI_ERR_TOPOLOGY);
#ifdef ABI_OPENMPI
    OK(MPI_Allreduce(out + 3, out + 3, 1, MPI_INT, MPI_SUM, world));
    CHECK_EQ(out[3], 8);
#else
    CHECK_CLASS(MPI_Allreduce(out, out, 1, MPI_INT, MPI_SUM, world), MPI_ERR_BUFFER);
#endif

    /* Lengths that differ fail where it shows, and leave nobody waiting. */
    CHECK_CLASS(MPI_Bcast(out, 2 - rank, MPI_INT, 0, world), rank ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    CHECK_CLASS(MPI_Bcast(out, 1 + rank, MPI_INT, 0, world), rank ? MPI_ERR_OTHER : MPI_SUCCESS);
    CHECK_CLASS(MPI_Allgather(out, 2, MPI_INT, in, 1, MPI_INT, world), MPI_ERR_TRUNCATE);
    CHECK_EQ(in[2], 0);
    CHECK_CLASS(MPI_Allreduce(out, in, 1 + rank, MPI_INT, MPI_SUM, world),
                rank ? MPI_ERR_OTHER : MPI_ERR_TRUNCATE);
    CHECK_CLASS(MPI_Reduce(out, in, 2 - rank, MPI_INT, MPI_SUM, 0, world),
                rank ? MPI_SUCCESS : MPI_ERR_OTHER);

    if (rank == 0)
        OK(MPI_Gatherv(MPI_IN_PLACE, -1, MPI_DATATYPE_NULL, in, (int[]){1, 1}, places, MPI_INT, 0,
                       world));
    else
        OK(MPI_Gatherv(out + 2, 1, MPI_INT, NULL, NULL, NULL, MPI_DATATYPE_NULL, 0, world));
    OK(MPI_Exscan(in + 1, rank == 0 ? NULL : in, 1, MPI_INT, MPI_SUM, world));
    CHECK_EQ(in[1 - rank], 3);
    return finish();
}
