/* One-sided communication, in windows that MPI allocates and in those over the program's memory. */
#include "harness.h"

static MPI_Win win;
static MPI_Group other;
static double *exposed;
static long fetched;

static void put_get(void)
{
    out[0] = stamp;
    MPI_Put(out, 1, MPI_DOUBLE, peer, 0, 1, MPI_DOUBLE, win);
    MPI_Win_flush(peer, win);
    MPI_Get(in, 1, MPI_DOUBLE, peer, 0, 1, MPI_DOUBLE, win);
    MPI_Win_flush(peer, win);
    CHECK(in[0] == stamp);
}

static void fetch_add(void)
{
    long one = 1, old;
    MPI_Fetch_and_op(&one, &old, MPI_LONG, peer, 64, MPI_SUM, win);
    MPI_Win_flush(peer, win);
    CHECK(old == fetched++);
}

static void measure_passive(const char *put_name, const char *add_name)
{
    fetched = 0;
    MPI_Barrier(WORLD);
    MPI_Win_lock_all(0, win);
    measure(put_name, put_get, 1, 2);
    measure(add_name, fetch_add, 1, 1);
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
}

static void group_rma(void)
{
    void *base;
    MPI_Win_allocate(4096, 8, MPI_INFO_NULL, WORLD, &base, &win);
    memset(base, 0, 4096);
    measure_passive("allocated_put_get", "allocated_fetch_add");
    base = calloc(1, 4096);
    MPI_Win_create(base, 4096, 8, MPI_INFO_NULL, WORLD, &win);
    measure_passive("created_put_get", "created_fetch_add");
    free(base);
}

static void fence_put(void)
{
    out[n - 1] = stamp;
    MPI_Put(out, n, MPI_DOUBLE, peer, 0, n, MPI_DOUBLE, win);
    MPI_Win_fence(0, win);
    CHECK(exposed[n - 1] == stamp);
    MPI_Win_fence(0, win);
}

static void pscw(void)
{
    MPI_Win_post(other, 0, win);
    MPI_Win_start(other, 0, win);
    MPI_Put(&stamp, 1, MPI_DOUBLE, peer, 0, 1, MPI_DOUBLE, win);
    MPI_Win_complete(win);
    MPI_Win_wait(win);
    CHECK(exposed[0] == stamp);
}

static void locked_get(void)
{
    MPI_Win_lock(MPI_LOCK_SHARED, peer, 0, win);
    MPI_Get(in, n, MPI_DOUBLE, peer, 1 << 18, n, MPI_DOUBLE, win);
    MPI_Win_unlock(peer, win);
    CHECK(in[n - 1] == 7);
}

static void accumulate(void)
{
    MPI_Win_lock(MPI_LOCK_SHARED, peer, 0, win);
    MPI_Accumulate(out, n, MPI_DOUBLE, peer, 0, n, MPI_DOUBLE, MPI_SUM, win);
    MPI_Win_unlock(peer, win);
}

/* The target computes: the origin reads a counter meanwhile, and computes afterwards. */
static void busy_target(void)
{
    if (rank == 0)
        locked_get();
    compute(100000);
    MPI_Barrier(WORLD);
}

static void measure_window(const char *flavor)
{
    prefix = flavor;
    for (long i = 0; i < 1 << 19; i++)
        exposed[i] = 7;
    MPI_Win_fence(0, win);
    measure("fence_8B", fence_put, 1, 1);
    measure("fence_512KiB", fence_put, 1 << 16, 1);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    measure("pscw_8B", pscw, 1, 1);
    measure("get_1MiB", locked_get, 1 << 17, 1);
    measure("accumulate_32KiB", accumulate, 4096, 1);
    measure("busy_target", busy_target, 1, 1);
    MPI_Win_free(&win);
    prefix = "";
}

static void make_window(void)
{
    MPI_Win_allocate(4096, 8, MPI_INFO_NULL, WORLD, &exposed, &win);
    MPI_Win_free(&win);
}

static void group_windows(void)
{
    MPI_Group all;
    MPI_Comm_group(WORLD, &all);
    MPI_Group_incl(all, 1, &peer, &other);
    MPI_Win_allocate(4 << 20, 8, MPI_INFO_NULL, WORLD, &exposed, &win);
    measure_window("shared_");
    exposed = malloc(4 << 20);
    MPI_Win_create(exposed, 4 << 20, 8, MPI_INFO_NULL, WORLD, &win);
    measure_window("private_");
    measure("window_allocate", make_window, 0, 1);
}

int main(int argc, char **argv)
{
    static const struct group groups[] = {{"rma", group_rma}, {"windows", group_windows}};
    return run(argc, argv, MPI_THREAD_SINGLE, groups, sizeof groups / sizeof *groups);
}
