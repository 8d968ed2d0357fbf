// Put, get and accumulate of many sizes and layouts, in their plain, request and large-count forms.
// ranks: 1 3 5
#include "flavors.h"

enum { MOST = 40000 };
static int out[2 * MOST], in[3 * MOST];

static void fill(int count, int stride)
{
    for (int i = 0; i < count; i++)
        out[i * stride] = 1000 * i + rank;
}

/* The origin's elements are `near` apart, and the target's `far`. */
static void round_trip(int count, int near, int far)
{
    MPI_Datatype origin, target;
    int *cells = part;
    OK(MPI_Type_vector(count, 1, near, MPI_INT, &origin));
    OK(MPI_Type_vector(count, 1, far, MPI_INT, &target));
    OK(MPI_Type_commit(&origin));
    OK(MPI_Type_commit(&target));
    fill(count, near);
    memset(cells, 0, (count * far + 2) * sizeof(int));
    MPI_Aint start = at(next, sizeof(int));

    OK(MPI_Win_fence(MPI_MODE_NOPRECEDE, win));
    OK(MPI_Put(out, 1, origin, next, start, 1, target, win));
    OK(MPI_Win_fence(0, win));
    OK(MPI_Accumulate(out, 1, origin, next, start, 1, target, MPI_SUM, win));
    OK(MPI_Get_accumulate(out, 1, origin, in, count, MPI_INT, next, start, 1, target, MPI_SUM,
                          win));
    OK(MPI_Win_fence(0, win));
    for (int i = 0; i < count; i++)
        CHECK_EQ(in[i], 2 * (1000 * i + rank));
    OK(MPI_Get(in, 1, origin, next, start, 1, target, win));
    /* An operation keeps its types alive. */
    OK(MPI_Type_free(&origin));
    OK(MPI_Type_free(&target));
    OK(MPI_Win_fence(MPI_MODE_NOSUCCEED, win));

    for (int i = 0; i < count; i++)
        CHECK_EQ(in[i * near], 3 * (1000 * i + rank));
    for (int i = 0; i < count * far; i++)
        CHECK_EQ(cells[1 + i], i % far ? 0 : 3 * (1000 * (i / far) + previous));
    CHECK(cells[0] == 0 && cells[count * far + 1] == 0);
}

static void layouts(void)
{
    const int counts[] = {0, 1, 1024, 1025, 15000};
    for (int i = 0; i < LENGTH(counts); i++) {
        round_trip(counts[i], 1, 1);
        round_trip(counts[i], 2, 3);
    }
}

static void finished(MPI_Request *request)
{
    OK(MPI_Wait(request, MPI_STATUS_IGNORE));
}

static void requests(void)
{
    MPI_Request request;
    MPI_Aint start = at(next, 0);
    OK(MPI_Win_lock_all(0, win));
    for (int n = 4; n <= MOST; n *= 100) {
        fill(n, 1);
        OK(MPI_Rput(out, n, MPI_INT, next, start, n, MPI_INT, win, &request));
        finished(&request);
        memset(out, 0, n * sizeof(int));
        OK(MPI_Win_flush(next, win));
        fill(n, 1);
        OK(MPI_Raccumulate(out, n, MPI_INT, next, start, n, MPI_INT, MPI_SUM, win, &request));
        finished(&request);
        OK(MPI_Rget_accumulate(out, n, MPI_INT, in, n, MPI_INT, next, start, n, MPI_INT,
                               MPI_REPLACE, win, &request));
        finished(&request);
        CHECK_EQ(in[n - 1], 2 * out[n - 1]);
        OK(MPI_Win_flush(next, win));
        OK(MPI_Rget(in, n, MPI_INT, next, start, n, MPI_INT, win, &request));
        finished(&request);
        CHECK(memcmp(in, out, n * sizeof(int)) == 0);
    }
    OK(MPI_Rput(out, 1, MPI_INT, MPI_PROC_NULL, 0, 1, MPI_INT, win, &request));
    finished(&request);
    OK(MPI_Win_unlock_all(win));
}

/* Small flushed batches, among ones that are large, scattered or not flushed, keep their order. */
static void mixed_batches(void)
{
    MPI_Datatype gapped;
    MPI_Aint start = at(next, 0);
    int expected = 0, old[3];
    OK(MPI_Type_vector(2, 1, 2, MPI_INT, &gapped));
    OK(MPI_Type_commit(&gapped));
    for (int i = 0; i < MOST; i++)
        out[i] = 1;
    OK(MPI_Win_lock_all(0, win));
    for (int round = 0; round < 40; round++) {
        if (round % 5 == 2)
            OK(MPI_Accumulate(out, 5000, MPI_INT, next, start, 5000, MPI_INT, MPI_SUM, win));
        else if (round % 5 == 4)
            OK(MPI_Accumulate(out, 2, MPI_INT, next, start, 1, gapped, MPI_SUM, win));
        else
            OK(MPI_Accumulate(out, 1, MPI_INT, next, start, 1, MPI_INT, MPI_SUM, win));
        if (round % 3 == 0)
            OK(MPI_Win_flush_local(next, win));
        for (int i = 0; i < 3; i++)
            OK(MPI_Fetch_and_op(out, &old[i], MPI_INT, next, start, MPI_SUM, win));
        OK(round % 2 ? MPI_Win_flush(next, win) : MPI_Win_flush_local(next, win));
        for (int i = 0; i < 3; i++)
            CHECK_EQ(old[i], ++expected);
        expected++;
    }
    meet();
    CHECK_EQ(*(int *)part, expected);
    OK(MPI_Win_unlock_all(win));
    OK(MPI_Type_free(&gapped));
}

/* More than an origin may have under way, with no synchronisation in between. */
static void flood(void)
{
    int *cells = part;
    for (int i = 0; i < MOST; i++)
        out[i] = 1;
    OK(MPI_Win_lock_all(0, win));
    for (int round = 0; round < 10; round++)
        OK(MPI_Accumulate(out, MOST, MPI_INT, 0, at(0, 0), MOST, MPI_INT, MPI_SUM, win));
    meet();
    CHECK_EQ(cells[MOST - 1], rank == 0 ? 10 * size : 0);
    OK(MPI_Win_unlock_all(win));
}

#if MPI_VERSION >= 4
static void large_counts(void)
{
    MPI_Request request;
    MPI_Aint start = at(next, 0);
    int five = 5, old;
    OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, win));
    OK(MPI_Put_c(&five, 1, MPI_INT, next, start, 1, MPI_INT, win));
    OK(MPI_Win_flush(next, win));
    OK(MPI_Accumulate_c(&five, 1, MPI_INT, next, start, 1, MPI_INT, MPI_PROD, win));
    OK(MPI_Get_accumulate_c(&five, 1, MPI_INT, &old, 1, MPI_INT, next, start, 1, MPI_INT, MPI_SUM,
                            win));
    OK(MPI_Win_flush(next, win));
    CHECK_EQ(old, 25);
    OK(MPI_Get_c(&old, 1, MPI_INT, next, start, 1, MPI_INT, win));
    OK(MPI_Win_flush_local(next, win));
    CHECK_EQ(old, 30);

    OK(MPI_Rput_c(&five, 1, MPI_INT, next, start, 1, MPI_INT, win, &request));
    finished(&request);
    OK(MPI_Win_flush(next, win));
    OK(MPI_Raccumulate_c(&five, 1, MPI_INT, next, start, 1, MPI_INT, MPI_SUM, win, &request));
    finished(&request);
    OK(MPI_Rget_accumulate_c(&five, 1, MPI_INT, &old, 1, MPI_INT, next, start, 1, MPI_INT, MPI_SUM,
                             win, &request));
    finished(&request);
    CHECK_EQ(old, 10);
    OK(MPI_Win_flush(next, win));
    OK(MPI_Rget_c(&old, 1, MPI_INT, next, start, 1, MPI_INT, win, &request));
    finished(&request);
    CHECK_EQ(old, 15);
    OK(MPI_Win_unlock(next, win));
}
#endif

int main(void)
{
    start();
    on_each_flavor(sizeof in, layouts);
    on_each_flavor(sizeof in, requests);
    on_each_flavor(sizeof in, mixed_batches);
    on_each_flavor(sizeof in, flood);
#if MPI_VERSION >= 4
    on_each_flavor(sizeof(int), large_counts);
#endif
    return finish();
}
