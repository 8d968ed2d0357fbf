// Windows and files report a death, also that of a lock's holder, and can still be freed.
// ranks: 3
// env: MUSTER_FT=on
// stderr: was killed by signal 9
// case: 0
// case: 2
#include "ulfm.h"

enum { COUNT = 1 << 16, FLAVORS = 3 };

static MPI_Win make_window(int flavor)
{
    static long exposed[COUNT];
    MPI_Win win;
    void *base;
    if (flavor == 0)
        OK(MPI_Win_allocate(sizeof exposed, sizeof(long), MPI_INFO_NULL, MPI_COMM_WORLD, &base,
                            &win));
    else if (flavor == 1)
        OK(MPI_Win_create(exposed, sizeof exposed, sizeof(long), MPI_INFO_NULL, MPI_COMM_WORLD,
                          &win));
    else
        OK(MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win));
    OK(MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN));
    return win;
}

/* The first call that fails, in an epoch on rank 1, whose lock the victim holds. */
static int contend(MPI_Win win)
{
    int code = MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
    return code ? code : MPI_Win_unlock(1, win);
}

int main(int argc, char **argv)
{
    static long values[COUNT];
    MPI_Win locked[FLAVORS], fenced, exposing, reading;
    MPI_Group all, only_victim;
    MPI_Request request;
    MPI_File file;
    int victim = atoi(argv[argc - 1]);
    start();
    return_errors();
    for (int flavor = 0; flavor < FLAVORS; flavor++) {
        locked[flavor] = make_window(flavor);
        if (rank == victim)
            OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, locked[flavor]));
    }
    fenced = make_window(1), exposing = make_window(0), reading = make_window(1);
    OK(MPI_Comm_group(MPI_COMM_WORLD, &all));
    OK(MPI_Group_incl(all, 1, &victim, &only_victim));
    OK(MPI_Win_post(only_victim, 0, exposing));
    OK(MPI_Win_fence(0, fenced));
    OK(MPI_Win_lock_all(0, reading));
    OK(MPI_File_open(MPI_COMM_WORLD, "file", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL,
                     &file));
    OK(MPI_Barrier(MPI_COMM_WORLD));
    lose(victim);

    /* The first of these waits until the death is known. */
    for (int i = 0; i < FLAVORS; i++)
        FAILS(contend(locked[(i + rank) % FLAVORS]));
    FAILS(MPI_Win_wait(exposing));
    FAILS(MPI_Win_fence(0, fenced));
    FAILS(MPI_Rget(values, COUNT, MPI_LONG, victim, 0, COUNT, MPI_LONG, reading, &request));
    FAILS(MPI_Win_flush_all(reading));
    FAILS(MPI_Win_unlock_all(reading));
    MPI_Win windows[] = {locked[0], locked[1], locked[2], fenced, exposing, reading};
    for (int i = 0; i < LENGTH(windows); i++)
        OK(MPI_Win_free(&windows[i]));

    FAILS(MPI_File_write_shared(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE));
    FAILS(MPI_File_write_at_all(file, 0, &rank, 1, MPI_INT, MPI_STATUS_IGNORE));
    /* A survivor can still save its own data. */
    int saved = -1;
    OK(MPI_File_write_at(file, rank * sizeof rank, &rank, 1, MPI_INT, MPI_STATUS_IGNORE));
    OK(MPI_File_read_at(file, rank * sizeof rank, &saved, 1, MPI_INT, MPI_STATUS_IGNORE));
    CHECK_EQ(saved, rank);
    FAILS(MPI_File_close(&file));
    CHECK(file == MPI_FILE_NULL);
    return finish();
}
