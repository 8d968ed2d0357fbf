// Each constructor gives the right ranks, and messages of their own.
// ranks: 2 5
#include "../info/value.h"

#define WORLD MPI_COMM_WORLD

/* Checks this process's place, and that traffic works, and frees the communicator. */
static void expect(MPI_Comm comm, int own, int members, int likeness)
{
    int value, inter;
    OK(MPI_Comm_rank(comm, &value));
    CHECK_EQ(value, own);
    OK(MPI_Comm_size(comm, &value));
    CHECK_EQ(value, members);
    OK(MPI_Comm_compare(comm, WORLD, &value));
    CHECK_EQ(value, likeness);
    OK(MPI_Comm_test_inter(comm, &inter));
    CHECK(!inter);
    OK(MPI_Allreduce(&own, &value, 1, MPI_INT, MPI_SUM, comm));
    CHECK_EQ(value, members * (members - 1) / 2);
    OK(MPI_Comm_free(&comm));
    CHECK(comm == MPI_COMM_NULL);
}

static void expect_overtaking(MPI_Comm comm, const char *value)
{
    MPI_Info used;
    OK(MPI_Comm_get_info(comm, &used));
    CHECK_STR(value_of(used, "mpi_assert_allow_overtaking"), value);
    OK(MPI_Info_free(&used));
}

static void copies(void)
{
    MPI_Info hints = info_with("mpi_assert_allow_overtaking", "true");
    MPI_Comm comms[4];
    MPI_Request requests[2];
    OK(MPI_Comm_dup_with_info(WORLD, hints, &comms[0]));
    OK(MPI_Comm_dup(comms[0], &comms[1]));
    OK(MPI_Comm_idup(WORLD, &comms[2], &requests[0]));
    OK(MPI_Comm_idup_with_info(WORLD, hints, &comms[3], &requests[1]));
    OK(MPI_Wait(&requests[1], MPI_STATUS_IGNORE));
    OK(MPI_Wait(&requests[0], MPI_STATUS_IGNORE));
    const int numbers[] = {0, 1, 2, 3};
    MPI_Request sends[4];
    for (int i = 0; i < 4; i++)
        OK(MPI_Isend(&numbers[i], 1, MPI_INT, (rank + 1) % size, 0, comms[i], &sends[i]));
    for (int i = 3, got; i >= 0; i--) {
        OK(MPI_Recv(&got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comms[i], MPI_STATUS_IGNORE));
        CHECK_EQ(got, i);
        OK(MPI_Wait(&sends[i], MPI_STATUS_IGNORE));
        expect_overtaking(comms[i], i % 3 == 0 ? "true" : "false");
        OK(MPI_Comm_set_info(comms[i], hints));
        expect_overtaking(comms[i], "true");
        expect(comms[i], rank, size, MPI_CONGRUENT);
    }
    OK(MPI_Info_free(&hints));
}

static void subsets(void)
{
    MPI_Group world, rest;
    MPI_Comm comm;
    OK(MPI_Comm_split(WORLD, 7, -rank, &comm));
    expect(comm, size - 1 - rank, size, MPI_SIMILAR);
    OK(MPI_Comm_group(WORLD, &world));
    OK(MPI_Group_excl(world, 1, (int[]){0}, &rest));
    for (int way = 0; way < 3; way++) {
        OK(way == 0   ? MPI_Comm_split(WORLD, rank ? 0 : MPI_UNDEFINED, 0, &comm)
           : way == 1 ? MPI_Comm_create(WORLD, rest, &comm)
                      : MPI_Comm_create_group(WORLD, rank ? rest : MPI_GROUP_EMPTY, 3, &comm));
        if (rank == 0)
            CHECK(comm == MPI_COMM_NULL);
        else
            expect(comm, rank - 1, size - 1, MPI_UNEQUAL);
    }
    OK(MPI_Group_free(&rest));
    OK(MPI_Group_free(&world));
}

static void two_sides(void)
{
    MPI_Comm side, inter, merged;
    MPI_Group remote;
    int odd = rank % 2, others = (size + odd) / 2, value;
    OK(MPI_Comm_split(WORLD, odd, 0, &side));
    OK(MPI_Intercomm_create(side, 0, WORLD, !odd, 9, &inter));
    OK(MPI_Comm_free(&side));
    OK(MPI_Comm_test_inter(inter, &value));
    CHECK(value);
    OK(MPI_Comm_remote_size(inter, &value));
    CHECK_EQ(value, others);
    OK(MPI_Comm_remote_group(inter, &remote));
    OK(MPI_Group_size(remote, &value));
    CHECK_EQ(value, others);
    OK(MPI_Group_free(&remote));
    OK(MPI_Intercomm_merge(inter, !odd, &merged));
    expect(merged, rank / 2 + (odd ? 0 : others), size, MPI_SIMILAR);
    OK(MPI_Comm_free(&inter));
}

int main(void)
{
    MPI_Comm comm = WORLD;
    start();
    copies();
    subsets();
    two_sides();
    return_errors();
    CHECK_CLASS(MPI_Comm_free(&comm), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Comm_remote_size(WORLD, &size), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Comm_split(WORLD, -5, 0, &comm), MPI_ERR_ARG);
    return finish();
}
