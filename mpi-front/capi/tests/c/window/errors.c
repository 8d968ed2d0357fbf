// Misuse of a window gives the standard's error class, and the window goes on working.
#include "flavors.h"
#include <stdint.h>
#ifndef PORTABLE
#include <sys/sysinfo.h>
#endif

static int value = 7;

static int put(int target, MPI_Aint displacement, int count)
{
    static int values[2000];
    return MPI_Put(values, count, MPI_INT, target, displacement, count, MPI_INT, win);
}

static void out_of_order(void)
{
    int flag;
    OK(MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN));
    CHECK_CLASS(put(next, at(next, 0), 1), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_unlock(next, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_unlock_all(win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_flush(next, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_complete(win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_wait(win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_test(win, &flag), MPI_ERR_RMA_SYNC);

    OK(MPI_Win_lock(MPI_LOCK_SHARED, next, 0, win));
    CHECK_CLASS(put(rank, at(rank, 0), 1), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_lock(MPI_LOCK_SHARED, next, 0, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_lock_all(0, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_fence(0, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_free(&win), MPI_ERR_RMA_SYNC);
    OK(MPI_Win_unlock(next, win));

    OK(MPI_Win_fence(0, win));
    OK(put(next, at(next, 0), 1));
    CHECK_CLASS(MPI_Win_lock(MPI_LOCK_SHARED, next, 0, win), MPI_ERR_RMA_SYNC);
    OK(MPI_Win_fence(0, win));

    /* A fence that a lock follows has opened no epoch. */
    OK(MPI_Win_lock(MPI_LOCK_SHARED, next, 0, win));
    OK(MPI_Win_unlock(next, win));
    CHECK_CLASS(put(next, at(next, 0), 1), MPI_ERR_RMA_SYNC);
}

static void bad_arguments(void)
{
    double real = 1;
    MPI_Aint start = at(next, 0);
    OK(MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN));
    CHECK_CLASS(MPI_Win_lock(12345, next, 0, win), MPI_ERR_LOCKTYPE);
    CHECK_CLASS(MPI_Win_lock(MPI_LOCK_SHARED, size, 0, win), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Win_fence(MPI_MODE_NOCHECK, win), MPI_ERR_ASSERT);
    OK(MPI_Win_lock_all(0, win));
    CHECK_CLASS(put(size, 0, 1), MPI_ERR_RANK);
    CHECK_CLASS(put(next, start, -1), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Put(&real, 1, MPI_DOUBLE, next, start, 1, MPI_INT, win), MPI_ERR_TRUNCATE);
    CHECK_CLASS(MPI_Accumulate(&real, 1, MPI_DOUBLE, next, start, 1, MPI_DOUBLE, MPI_BAND, win),
                MPI_ERR_OP);
    CHECK_CLASS(MPI_Accumulate(&value, 1, MPI_INT, next, start, 1, MPI_INT, MPI_NO_OP, win),
                MPI_ERR_OP);
    CHECK_CLASS(MPI_Accumulate(&real, 1, MPI_DOUBLE, next, start, 2, MPI_INT, MPI_SUM, win),
                MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Compare_and_swap(&real, &real, &real, MPI_DOUBLE, next, start, win),
                MPI_ERR_TYPE);
    OK(MPI_Accumulate(&real, 0, MPI_DOUBLE, next, start, 0, MPI_INT, MPI_SUM, win));

    /* A dynamic window's target finds the fault, so the flush reports it. */
    for (int count = 3; count <= 2000; count += 1997) {
        int code = put(next, start, count), flushed = MPI_Win_flush(next, win);
        CHECK_CLASS(code == MPI_SUCCESS ? flushed : code, MPI_ERR_RMA_RANGE);
    }
    CHECK_CLASS(put(rank, at(rank, 5), 1), MPI_ERR_RMA_RANGE);
    OK(MPI_Put(&value, 1, MPI_INT, next, at(next, 4), 1, MPI_INT, win));
    meet();
    CHECK_EQ(((int *)part)[1], value);
    OK(MPI_Win_unlock_all(win));
}

static void bad_windows(void)
{
    const MPI_Aint vast = (MPI_Aint)(sizeof(MPI_Aint) == 8 ? INT64_C(1) << 42 : INT32_MAX);
    void *base;
    CHECK_CLASS(MPI_Win_create(&value, -1, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win), MPI_ERR_SIZE);
    CHECK_CLASS(MPI_Win_create(&value, 4, 0, MPI_INFO_NULL, MPI_COMM_WORLD, &win), MPI_ERR_DISP);
    CHECK_CLASS(MPI_Win_allocate(rank ? vast : 8, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win),
                MPI_ERR_NO_MEM);
    CHECK_CLASS(
        MPI_Win_allocate_shared(rank ? vast : 8, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win),
        job_spans_nodes() ? MPI_ERR_RMA_SHARED : MPI_ERR_NO_MEM);
    if (sizeof(MPI_Aint) == 8 && !job_spans_nodes()) {
        /* Each part might fit, but not both. */
#ifdef PORTABLE
        MPI_Aint most = (MPI_Aint)(0.55 * sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
#else
        struct sysinfo machine;
        CHECK_EQ(sysinfo(&machine), 0);
        MPI_Aint most =
            (MPI_Aint)(0.55 * (machine.totalram + machine.totalswap) * machine.mem_unit);
#endif
        CHECK_CLASS(MPI_Win_allocate(most, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win),
                    MPI_ERR_NO_MEM);
    }
    CHECK_CLASS(MPI_Alloc_mem(vast, MPI_INFO_NULL, &base), MPI_ERR_NO_MEM);
    CHECK_CLASS(MPI_Free_mem(&value), MPI_ERR_BASE);

    OK(MPI_Win_create(&value, 4, 4, MPI_INFO_NULL, MPI_COMM_WORLD, &win));
    OK(MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN));
    CHECK_CLASS(MPI_Win_attach(win, &base, 1), MPI_ERR_RMA_FLAVOR);
    OK(MPI_Win_fence(0, win));
    CHECK_CLASS(put(0, -1, 1), MPI_ERR_DISP);
    OK(MPI_Win_fence(0, win));
    OK(MPI_Win_free(&win));
}

int main(void)
{
    start();
    return_errors();
    bad_windows();
    on_each_flavor(8, out_of_order);
    on_each_flavor(8, bad_arguments);
    return finish();
}
