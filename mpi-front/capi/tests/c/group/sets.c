// Groups are ordered sets of processes.
// ranks: 4
// transports: shm
#include "check.h"

static MPI_Group world;

/* Checks the members, as a string of world ranks, and frees the group. */
static void expect(MPI_Group group, const char *members)
{
    int count, own, ranks[] = {0, 1, 2, 3};
    char found[5] = "";
    OK(MPI_Group_size(group, &count));
    OK(MPI_Group_translate_ranks(group, count, (int[]){0, 1, 2, 3}, world, ranks));
    for (int i = 0; i < count; i++)
        found[i] = (char)('0' + ranks[i]);
    CHECK_STR(found, members);
    OK(MPI_Group_rank(group, &own));
    const char *place = strchr(members, '0' + rank);
    CHECK_EQ(own, place ? place - members : MPI_UNDEFINED);
    CHECK((count == 0) == (group == MPI_GROUP_EMPTY));
    OK(MPI_Group_free(&group));
    CHECK(group == MPI_GROUP_NULL);
}

static int compare(MPI_Group first, MPI_Group second)
{
    int result;
    OK(MPI_Group_compare(first, second, &result));
    return result;
}

int main(void)
{
    MPI_Group odd, low, made;
    int translated[2];
    start();
    return_errors();
    OK(MPI_Comm_group(MPI_COMM_WORLD, &world));
    OK(MPI_Group_incl(world, 2, (int[]){3, 1}, &odd));
    OK(MPI_Group_excl(world, 1, (int[]){3}, &low));
    OK(MPI_Group_union(odd, low, &made));
    CHECK_EQ(compare(made, world), MPI_SIMILAR);
    CHECK_EQ(compare(made, made), MPI_IDENT);
    CHECK_EQ(compare(low, world), MPI_UNEQUAL);
    expect(made, "3102");
    OK(MPI_Group_intersection(low, odd, &made));
    expect(made, "1");
    OK(MPI_Group_difference(low, odd, &made));
    expect(made, "02");
    OK(MPI_Group_difference(low, world, &made));
    expect(made, "");
    OK(MPI_Group_range_incl(world, 2, (int[][3]){{3, 0, -2}, {0, 0, 5}}, &made));
    expect(made, "310");
    OK(MPI_Group_range_excl(world, 1, (int[][3]){{0, 3, 2}}, &made));
    expect(made, "13");
    OK(MPI_Group_translate_ranks(world, 2, (int[]){MPI_PROC_NULL, 0}, odd, translated));
    CHECK(translated[0] == MPI_PROC_NULL && translated[1] == MPI_UNDEFINED);

    CHECK_CLASS(MPI_Group_incl(world, 2, (int[]){1, 1}, &made), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Group_excl(world, 1, (int[]){4}, &made), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Group_range_incl(world, 1, (int[][3]){{0, 3, 0}}, &made), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Group_range_incl(world, 1, (int[][3]){{0, 1 << 30, 1}}, &made), MPI_ERR_RANK);
    expect(odd, "31");
    expect(low, "012");
    return finish();
}
