/* Runs one collective in each of its forms: blocking, nonblocking and persistent, and each of
 * those with large counts where the header has them. */
#ifndef MUSTER_FORMS_H
#define MUSTER_FORMS_H

#include "check.h"

#if MPI_VERSION >= 4
#define FORMS 6
#define IF_LARGE(call) (call)
#else
#define FORMS 3
#define IF_LARGE(call) MPI_ERR_OTHER
#endif

static int form;
static MPI_Request pending;

static inline void complete(void)
{
    if (form % 3 == 2)
        OK(MPI_Start(&pending));
    if (form % 3 != 0)
        OK(MPI_Wait(&pending, MPI_STATUS_IGNORE));
    if (form % 3 == 2)
        OK(MPI_Request_free(&pending));
}

#define SPREAD(...) __VA_ARGS__
#define IN_THREE(now, later, kept, arguments)                                                      \
    (form % 3 == 0   ? now(SPREAD arguments)                                                       \
     : form % 3 == 1 ? later(SPREAD arguments, &pending)                                           \
                     : kept(SPREAD arguments, MPI_INFO_NULL, &pending))

/* `small` and `large` are the argument lists, in brackets. */
#define RUN_EITHER(now, later, kept, now_c, later_c, kept_c, small, large)                         \
    do {                                                                                           \
        OK(form < 3 ? IN_THREE(now, later, kept, small)                                            \
                    : IF_LARGE(IN_THREE(now_c, later_c, kept_c, large)));                          \
        complete();                                                                                \
    } while (0)
#define RUN(now, later, kept, now_c, later_c, kept_c, arguments)                                   \
    RUN_EITHER(now, later, kept, now_c, later_c, kept_c, arguments, arguments)

/* The longest buffer has an int for each pair of ranks from the two sides. */
enum { MOST = 65, ROOM = (MOST / 2 + 1) * (MOST / 2 + 1), UNTOUCHED = -1 };

/* Counts and displacements at both widths. */
struct layout {
    int counts[MOST], places[MOST], bytes[MOST];
    MPI_Count large_counts[MOST];
    MPI_Aint large_places[MOST], large_bytes[MOST];
    MPI_Datatype types[MOST];
};

/* Block i has (i + shift) % 3 ints. The blocks lie backwards, with gaps. */
static inline struct layout ragged(int blocks, int shift)
{
    struct layout made = {0};
    for (int i = 0; i < blocks; i++) {
        made.large_counts[i] = made.counts[i] = (i + shift) % 3;
        made.large_places[i] = made.places[i] = 4 * (blocks - 1 - i);
        made.large_bytes[i] = made.bytes[i] = made.places[i] * (int)sizeof(int);
        made.types[i] = MPI_INT;
    }
    return made;
}

static inline void clear(int *values)
{
    for (int i = 0; i < ROOM; i++)
        values[i] = UNTOUCHED;
}

/* What one rank sends another. */
static inline int word(int from, int to, int index)
{
    return ((form * 100 + from) * 100 + to) * 10 + index;
}

static inline void put(int *block, int count, int from, int to)
{
    for (int i = 0; i < count; i++)
        block[i] = word(from, to, i);
}

#define CHECK_SAME(actual, expected)                                                               \
    for (int at = 0; at < ROOM; at++)                                                              \
    CHECK_EQ((actual)[at], (expected)[at])

/* The even ranks on one side, the odd ones on the other. */
static inline MPI_Comm two_sides(void)
{
    MPI_Comm half, both;
    OK(MPI_Comm_split(MPI_COMM_WORLD, rank % 2, 0, &half));
    OK(MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - rank % 2, 7, &both));
    OK(MPI_Comm_free(&half));
    return both;
}

/* A communicator as one rank sees it, with the root at the last rank (of the even side). */
struct view {
    MPI_Comm comm;
    int inter, me, ours, peers, root, is_root, is_member;
};

static inline struct view view_of(MPI_Comm comm)
{
    struct view v = {.comm = comm};
    OK(MPI_Comm_test_inter(comm, &v.inter));
    OK(MPI_Comm_rank(comm, &v.me));
    OK(MPI_Comm_size(comm, &v.ours));
    OK((v.inter ? MPI_Comm_remote_size : MPI_Comm_size)(comm, &v.peers));
    v.is_member = !v.inter || rank % 2 == 1;
    v.is_root = (!v.inter || rank % 2 == 0) && v.me == v.ours - 1;
    v.root = v.is_member ? v.peers - 1 : v.is_root ? MPI_ROOT : MPI_PROC_NULL;
    return v;
}

/* Runs `test` in every form on the world, then in place, then between two groups. */
static inline void everywhere(void (*test)(struct view, int in_place))
{
    CHECK(size <= MOST);
    MPI_Comm both = size > 1 ? two_sides() : MPI_COMM_NULL;
    /* Large counts only change the arguments, and many ranks take long. */
    for (form = 0; form < (size > 32 ? 3 : FORMS); form++) {
        test(view_of(MPI_COMM_WORLD), 0);
        test(view_of(MPI_COMM_WORLD), 1);
        if (size > 1)
            test(view_of(both), 0);
    }
    if (size > 1)
        OK(MPI_Comm_free(&both));
}

#endif
