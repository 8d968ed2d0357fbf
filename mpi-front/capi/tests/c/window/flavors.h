/* Runs a test on a zeroed window of each flavour that the job can have. */
#ifndef MUSTER_FLAVORS_H
#define MUSTER_FLAVORS_H

#include "placement.h"

/* The window under test, this rank's part of it, and this rank's neighbours. */
static MPI_Win win;
static void *part;
static int next, previous;
static MPI_Aint *starts;

/* The displacement of a byte in a rank's part. */
static inline MPI_Aint at(int target, MPI_Aint offset)
{
    return starts[target] + offset;
}

static inline void open_window(int flavor, MPI_Aint bytes)
{
    MPI_Aint start = 0;
    if (flavor == MPI_WIN_FLAVOR_ALLOCATE) {
        OK(MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &part, &win));
    } else if (flavor == MPI_WIN_FLAVOR_SHARED) {
        OK(MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &part, &win));
    } else if (flavor == MPI_WIN_FLAVOR_CREATE) {
        OK(MPI_Alloc_mem(bytes, MPI_INFO_NULL, &part));
        OK(MPI_Win_create(part, bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win));
    } else {
        OK(MPI_Alloc_mem(bytes, MPI_INFO_NULL, &part));
        OK(MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win));
        OK(MPI_Win_attach(win, part, bytes));
        OK(MPI_Get_address(part, &start));
    }
    memset(part, 0, bytes);
    OK(MPI_Allgather(&start, 1, MPI_AINT, starts, 1, MPI_AINT, MPI_COMM_WORLD));
}

static inline void on_each_flavor(MPI_Aint bytes, void (*test)(void))
{
    const int flavors[] = {MPI_WIN_FLAVOR_ALLOCATE, MPI_WIN_FLAVOR_SHARED, MPI_WIN_FLAVOR_CREATE,
                           MPI_WIN_FLAVOR_DYNAMIC};
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
    starts = calloc(size, sizeof *starts);
    for (int i = 0; i < LENGTH(flavors); i++) {
        if (flavors[i] == MPI_WIN_FLAVOR_SHARED && job_spans_nodes())
            continue;
        open_window(flavors[i], bytes);
        test();
        OK(MPI_Win_free(&win));
        CHECK(win == MPI_WIN_NULL);
        if (flavors[i] == MPI_WIN_FLAVOR_CREATE || flavors[i] == MPI_WIN_FLAVOR_DYNAMIC)
            OK(MPI_Free_mem(part));
    }
    free(starts);
}

/* Makes every rank's flushed operations visible to loads. It needs a passive-target epoch. */
static inline void meet(void)
{
    OK(MPI_Win_flush_all(win));
    OK(MPI_Barrier(MPI_COMM_WORLD));
    OK(MPI_Win_sync(win));
}

#endif
