// The checker compares the arguments of collectives among the ranks.
// abis: standard
// transports: shm
// ranks: 3
// env: MUSTER_CHECK=on
// case: right
// case: order
// status: 1
// stderr: check: ranks call different collectives on MPI_COMM_WORLD
// stderr: rank 0: MPI_Barrier at collectives.c:100
// stderr: rank 2: MPI_Comm_dup at collectives.c:200
// case: root
// status: 1
// stderr: rank 0: MPI_Bcast at collectives.c:300 has root 0
// stderr: rank 2: MPI_Bcast at collectives.c:300 has root 1
// case: operation
// status: 1
// stderr: rank 0: MPI_Iallreduce at collectives.c:400 has MPI_SUM
// stderr: rank 1: MPI_Iallreduce at collectives.c:400 has MPI_MAX
// case: counts
// status: 1
// stderr: check: the counts or types of a collective differ
// stderr: rank 1: MPI_Gatherv at collectives.c:500 expects 3 x int32
// stderr: rank 2: MPI_Gatherv at collectives.c:500 sends 2 x int32
// case: types
// status: 1
// stderr: expects 1 x int32
// stderr: sends 1 x float32
// case: two_groups
// status: 1
// stderr: check: the roots of a collective differ
#include "twins.h"

static void order(bool wrong)
{
    MPI_Comm copy;
    if (rank < 2 || !wrong)
#line 100
        OK(MPI_Barrier(WORLD));
#line 200
    OK(MPI_Comm_dup(WORLD, &copy));
    OK(MPI_Comm_free(&copy));
}

static void root(bool wrong)
{
    int value = 0;
#line 300
    OK(MPI_Bcast(&value, 1, MPI_INT, wrong && rank == 2, WORLD));
}

static void operation(bool wrong)
{
    int sum;
    MPI_Request request;
    MPI_Op op = wrong && rank == 1 ? MPI_MAX : MPI_SUM;
#line 400
    OK(MPI_Iallreduce(&rank, &sum, 1, MPI_INT, op, WORLD, &request));
    complete(&request);
}

static void counts(bool wrong)
{
    int own[3] = {0}, all[6] = {0}, lengths[] = {1, 2, 3}, starts[] = {0, 1, 3};
    int length = lengths[rank] - (wrong && rank == 2);
    void *from = rank == 1 ? MPI_IN_PLACE : own;
#line 500
    OK(MPI_Gatherv(from, length, MPI_INT, all, lengths, starts, MPI_INT, 1, WORLD));
}

/* One rank's packed data is no mistake. */
static void types(bool wrong)
{
    int own[3] = {0}, all[3];
    MPI_Datatype type = rank != 2 ? MPI_INT : wrong ? MPI_FLOAT : MPI_PACKED;
    OK(MPI_Alltoall(own, type == MPI_PACKED ? 4 : 1, type, all, 1, MPI_INT, WORLD));
}

static void two_groups(bool wrong)
{
    int value = 0, roots[] = {MPI_PROC_NULL, MPI_ROOT, wrong ? 0 : 1};
    MPI_Comm group, both;
    OK(MPI_Comm_split(WORLD, rank / 2, rank, &group));
    OK(MPI_Intercomm_create(group, 0, WORLD, rank < 2 ? 2 : 0, 0, &both));
    OK(MPI_Bcast(&value, 1, MPI_INT, roots[rank], both));
}

MAIN(TWIN(order), TWIN(root), TWIN(operation), TWIN(counts), TWIN(types), TWIN(two_groups))
