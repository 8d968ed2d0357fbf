// What a window says of itself, how shared parts lie, attached memory, and windows made at once.
// ranks: 1 4
#include "placement.h"
#include <stdint.h>

static void *attribute(MPI_Win win, int key)
{
    void *value;
    int found;
    OK(MPI_Win_get_attr(win, key, &value, &found));
    CHECK(found);
    return value;
}

static void describes(MPI_Win win, int flavor, void *base, MPI_Aint bytes, int unit)
{
    CHECK(attribute(win, MPI_WIN_BASE) == base);
    CHECK_EQ(*(MPI_Aint *)attribute(win, MPI_WIN_SIZE), bytes);
    CHECK_EQ(*(int *)attribute(win, MPI_WIN_DISP_UNIT), unit);
    CHECK_EQ(*(int *)attribute(win, MPI_WIN_CREATE_FLAVOR), flavor);
    CHECK_EQ(*(int *)attribute(win, MPI_WIN_MODEL), MPI_WIN_UNIFIED);
}

static MPI_Info info_with(const char *key, const char *value)
{
    MPI_Info info;
    OK(MPI_Info_create(&info));
    OK(MPI_Info_set(info, key, value));
    return info;
}

static void hint_is(MPI_Win win, const char *key, const char *expected)
{
    MPI_Info info;
    char value[64];
    int found, length = sizeof value;
    OK(MPI_Win_get_info(win, &info));
    OK(MPI_Info_get_string(info, key, &length, value, &found));
    CHECK(found);
    CHECK_STR(value, expected);
    OK(MPI_Info_free(&info));
}

static void hints(void)
{
    MPI_Win win;
    void *base;
    MPI_Info aligned = info_with("mpi_minimum_memory_alignment", "65536");
    MPI_Info unordered = info_with("accumulate_ordering", "none");
    OK(MPI_Alloc_mem(10, aligned, &base));
    CHECK_EQ((uintptr_t)base % 65536, 0);
    OK(MPI_Free_mem(base));
    OK(MPI_Win_allocate(24, 8, aligned, MPI_COMM_WORLD, &base, &win));
    CHECK_EQ((uintptr_t)base % 65536, 0);
    describes(win, MPI_WIN_FLAVOR_ALLOCATE, base, 24, 8);
    hint_is(win, "accumulate_ordering", "rar,raw,war,waw");
    OK(MPI_Win_set_info(win, unordered));
    hint_is(win, "accumulate_ordering", "none");
    hint_is(win, "no_locks", "false");
    OK(MPI_Win_free(&win));
    OK(MPI_Info_free(&aligned));
    OK(MPI_Info_free(&unordered));
}

/* Rank r has r ints, and the parts follow each other. */
static void contiguous_parts(MPI_Comm node)
{
    MPI_Win win;
    MPI_Aint bytes;
    int *mine, *first, *theirs, unit;
    int me, members;
    OK(MPI_Comm_rank(node, &me));
    OK(MPI_Comm_size(node, &members));
    OK(MPI_Win_allocate_shared(me * sizeof(int), sizeof(int), MPI_INFO_NULL, node, &mine, &win));
    describes(win, MPI_WIN_FLAVOR_SHARED, mine, me * sizeof(int), sizeof(int));
    for (int i = 0; i < me; i++)
        mine[i] = me;
    OK(MPI_Win_fence(0, win));
    OK(MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &unit, &first));
    CHECK_EQ(bytes, members > 1 ? sizeof(int) : 0);
    for (int other = 1; other < members; other++) {
        OK(MPI_Win_shared_query(win, other, &bytes, &unit, &theirs));
        CHECK(bytes == other * 4 && unit == 4 && theirs == first + other * (other - 1) / 2);
        CHECK_EQ(theirs[other - 1], other);
    }
    OK(MPI_Win_free(&win));
}

/* Where parts need not follow each other, an empty one has no address. */
static void scattered_parts(MPI_Comm node)
{
    MPI_Win win;
    MPI_Aint bytes;
    MPI_Info info = info_with("alloc_shared_noncontig", "true");
    void *base;
    int unit;
    int me, members;
    OK(MPI_Comm_rank(node, &me));
    OK(MPI_Comm_size(node, &members));
    OK(MPI_Win_allocate_shared(me % 2 ? 0 : 8, 1, info, node, &base, &win));
    for (int other = 0; other < members; other++) {
        OK(MPI_Win_shared_query(win, other, &bytes, &unit, &base));
        CHECK(other % 2 ? bytes == 0 && base == NULL : bytes == 8 && base != NULL);
    }
    OK(MPI_Win_free(&win));
    OK(MPI_Info_free(&info));
}

/* One type of absolute addresses reaches two attached variables. */
static void attached_variables(void)
{
    static int far;
    int near = 0, values[2] = {rank + 1, rank + 2}, next = (rank + 1) % size,
        previous = (rank + size - 1) % size;
    MPI_Aint mine[2], theirs[2];
    MPI_Datatype both;
    MPI_Win win;
    OK(MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win));
    describes(win, MPI_WIN_FLAVOR_DYNAMIC, MPI_BOTTOM, 0, 1);
    OK(MPI_Win_attach(win, &near, sizeof near));
    OK(MPI_Win_attach(win, &far, sizeof far));
    OK(MPI_Get_address(&near, &mine[0]));
    OK(MPI_Get_address(&far, &mine[1]));
    OK(MPI_Sendrecv(mine, 2, MPI_AINT, previous, 0, theirs, 2, MPI_AINT, next, 0, MPI_COMM_WORLD,
                    MPI_STATUS_IGNORE));
    OK(MPI_Type_create_hindexed_block(2, 1, theirs, MPI_INT, &both));
    OK(MPI_Type_commit(&both));
    OK(MPI_Win_fence(0, win));
    OK(MPI_Put(values, 2, MPI_INT, next, 0, 1, both, win));
    OK(MPI_Win_fence(0, win));
    CHECK(near == previous + 1 && far == previous + 2);
    OK(MPI_Win_detach(win, &near));
    OK(MPI_Win_detach(win, &far));
    OK(MPI_Type_free(&both));
    OK(MPI_Win_free(&win));
}

static void split_communicators(void)
{
    MPI_Comm half;
    MPI_Win win;
    int *cell, me, members;
    OK(MPI_Comm_split(MPI_COMM_WORLD, rank % 2, 0, &half));
    OK(MPI_Comm_rank(half, &me));
    OK(MPI_Comm_size(half, &members));
    for (int round = 0; round < 5; round++) {
        int mark = 2 * round + rank % 2;
        OK(MPI_Win_allocate(sizeof mark, 1, MPI_INFO_NULL, half, &cell, &win));
        OK(MPI_Win_fence(0, win));
        OK(MPI_Put(&mark, 1, MPI_INT, (me + 1) % members, 0, 1, MPI_INT, win));
        OK(MPI_Win_fence(0, win));
        CHECK_EQ(*cell, mark);
        OK(MPI_Win_free(&win));
    }
    OK(MPI_Comm_free(&half));
}

#if MPI_VERSION >= 4
static void large_units(MPI_Comm node)
{
    MPI_Win win;
    MPI_Aint bytes, unit;
    void *base, *found;
    int me;
    OK(MPI_Comm_rank(node, &me));
    OK(MPI_Win_allocate_shared_c(16, 2, MPI_INFO_NULL, node, &base, &win));
    OK(MPI_Win_shared_query_c(win, me, &bytes, &unit, &found));
    CHECK(bytes == 16 && unit == 2 && found == base);
    OK(MPI_Win_free(&win));
    OK(MPI_Win_allocate_c(16, 4, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win));
    describes(win, MPI_WIN_FLAVOR_ALLOCATE, base, 16, 4);
    OK(MPI_Win_free(&win));
    OK(MPI_Win_create_c(&bytes, sizeof bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win));
    describes(win, MPI_WIN_FLAVOR_CREATE, &bytes, sizeof bytes, 1);
    OK(MPI_Win_shared_query_c(win, (rank + 1) % size, &bytes, &unit, &found));
    CHECK_EQ(bytes, size == 1 ? sizeof bytes : 0);
    OK(MPI_Win_shared_query_c(win, MPI_PROC_NULL, &bytes, &unit, &found));
    CHECK_EQ(bytes, rank == 0 ? sizeof bytes : 0);
    OK(MPI_Win_free(&win));
}
#endif

int main(void)
{
    start();
    hints();
    MPI_Comm node = split_by_node();
    contiguous_parts(node);
    scattered_parts(node);
    attached_variables();
    split_communicators();
#if MPI_VERSION >= 4
    large_units(node);
#endif
    OK(MPI_Comm_free(&node));
    return finish();
}
