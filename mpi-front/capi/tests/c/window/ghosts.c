// A profiling layer with its own progress engine: it hides a ghost rank, which exposes the others'
// shared memory in a window of its own and takes their accumulates.
// ranks: 3
// except: nodes, a ghost serves the ranks of one node
#include "check.h"

enum { GHOST = 0, CELLS = 100 };

/* The layer. */

static MPI_Comm users;
static MPI_Win shared, through_ghost;
static MPI_Aint part_bytes;
static int part_unit, redirected;

static MPI_Comm visible(MPI_Comm comm)
{
    return comm == MPI_COMM_WORLD ? users : comm;
}

/* Users and the ghost run this together. The ghost's window overlaps every user's. */
static void *expose(MPI_Aint bytes)
{
    MPI_Aint first_bytes;
    void *base, *first;
    int unit, everyone;
    OK(PMPI_Comm_size(MPI_COMM_WORLD, &everyone));
    OK(PMPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &shared));
    OK(PMPI_Win_shared_query(shared, MPI_PROC_NULL, &first_bytes, &unit, &first));
    OK(PMPI_Win_create(bytes ? base : first, bytes ? bytes : (everyone - 1) * first_bytes, 1,
                       MPI_INFO_NULL, MPI_COMM_WORLD, &through_ghost));
    return base;
}

static void withdraw(void)
{
    OK(PMPI_Win_free(&through_ghost));
    OK(PMPI_Win_free(&shared));
}

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided)
{
    int me;
    OK(PMPI_Init_thread(argc, argv, required, provided));
    OK(PMPI_Comm_rank(MPI_COMM_WORLD, &me));
    OK(PMPI_Comm_split(MPI_COMM_WORLD, me == GHOST ? MPI_UNDEFINED : 0, 0, &users));
    if (me != GHOST)
        return MPI_SUCCESS;
    expose(0);
    withdraw();
    exit(PMPI_Finalize());
}

int MPI_Comm_rank(MPI_Comm comm, int *out)
{
    return PMPI_Comm_rank(visible(comm), out);
}

int MPI_Comm_size(MPI_Comm comm, int *out)
{
    return PMPI_Comm_size(visible(comm), out);
}

int MPI_Barrier(MPI_Comm comm)
{
    return PMPI_Barrier(visible(comm));
}

int MPI_Win_allocate(MPI_Aint bytes, int unit, MPI_Info info, MPI_Comm comm, void *out,
                     MPI_Win *win)
{
    part_bytes = bytes;
    part_unit = unit;
    *(void **)out = expose(bytes);
    return PMPI_Win_create(*(void **)out, bytes, unit, info, visible(comm), win);
}

int MPI_Win_lock_all(int promises, MPI_Win win)
{
    OK(PMPI_Win_lock(MPI_LOCK_SHARED, GHOST, promises, through_ghost));
    return PMPI_Win_lock_all(promises, win);
}

int MPI_Accumulate(const void *origin, int count, MPI_Datatype type, int target,
                   MPI_Aint displacement, int target_count, MPI_Datatype target_type, MPI_Op op,
                   MPI_Win win)
{
    (void)win;
    redirected++;
    return PMPI_Accumulate(origin, count, type, GHOST,
                           target * part_bytes + displacement * part_unit, target_count,
                           target_type, op, through_ghost);
}

int MPI_Win_unlock_all(MPI_Win win)
{
    OK(PMPI_Win_unlock(GHOST, through_ghost));
    return PMPI_Win_unlock_all(win);
}

int MPI_Win_free(MPI_Win *win)
{
    OK(PMPI_Win_free(win));
    withdraw();
    return MPI_SUCCESS;
}

/* The application, which knows nothing of the layer. */

int main(void)
{
    MPI_Win win;
    double *cells, seen[CELLS];
    start();
    CHECK_EQ(size, 2);
    OK(MPI_Win_allocate(sizeof seen, sizeof *cells, MPI_INFO_NULL, MPI_COMM_WORLD, &cells, &win));
    memset(cells, 0, sizeof seen);
    OK(MPI_Barrier(MPI_COMM_WORLD));

    OK(MPI_Win_lock_all(0, win));
    for (int i = 0; i < CELLS; i++) {
        seen[i] = i * (rank + 1);
        for (int target = 0; target < size; target++)
            OK(MPI_Accumulate(&seen[i], 1, MPI_DOUBLE, target, i, 1, MPI_DOUBLE, MPI_SUM, win));
    }
    OK(MPI_Win_unlock_all(win));
    OK(MPI_Barrier(MPI_COMM_WORLD));

    OK(MPI_Win_lock_all(0, win));
    OK(MPI_Get(seen, CELLS, MPI_DOUBLE, 1 - rank, 0, CELLS, MPI_DOUBLE, win));
    OK(MPI_Win_unlock_all(win));
    for (int i = 0; i < CELLS; i++)
        CHECK(cells[i] == 3 * i && seen[i] == 3 * i);
    CHECK_EQ(redirected, CELLS * size);
    OK(MPI_Win_free(&win));
    return finish();
}
