// Time is linear in the number of attachments, windows and pending operations.
// transports: shm
// seconds: 120
#include "check.h"
#include <time.h>

enum { REGION = 16, FACTOR = 16 };

static double cpu_seconds(void)
{
    struct timespec now;
    CHECK_EQ(clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now), 0);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* One accumulate reaches all regions. Each has an empty one inside, and a gap behind it. */
static void attachments(int count)
{
    MPI_Win win;
    MPI_Datatype regions;
    MPI_Aint base;
    double (*memory)[2 * REGION] = calloc(count, sizeof *memory);
    double *ones = calloc(count, REGION * sizeof *ones);
    CHECK(memory && ones);
    for (int i = 0; i < count * REGION; i++)
        ones[i] = 1;
    OK(MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win));
    for (int i = 0; i < count; i++)
        OK(MPI_Win_attach(win, &memory[i][1], 0));
    for (int i = count; i-- > 0;)
        OK(MPI_Win_attach(win, memory[i], REGION * sizeof(double)));
    OK(MPI_Get_address(memory, &base));
    OK(MPI_Bcast(&base, 1, MPI_AINT, 1, MPI_COMM_WORLD));
    OK(MPI_Type_vector(count, REGION, 2 * REGION, MPI_DOUBLE, &regions));
    OK(MPI_Type_commit(&regions));
    OK(MPI_Win_fence(0, win));
    OK(MPI_Accumulate(ones, count * REGION, MPI_DOUBLE, 1, base, 1, regions, MPI_SUM, win));
    OK(MPI_Win_fence(0, win));
    for (int i = 0; i < count; i++) {
        CHECK(memory[i][REGION - 1] == rank * size && memory[i][REGION] == 0);
        OK(MPI_Win_detach(win, memory[i]));
    }
    OK(MPI_Type_free(&regions));
    OK(MPI_Win_free(&win));
    free(memory);
    free(ones);
}

/* All are open and locked at once. */
static void windows(int count)
{
    int cell = 0, one = 1;
    MPI_Win *wins = calloc(count, sizeof(MPI_Win));
    for (int i = 0; i < count; i++) {
        OK(MPI_Win_create(&cell, sizeof cell, 1, MPI_INFO_NULL, MPI_COMM_SELF, &wins[i]));
        OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, wins[i]));
        OK(MPI_Accumulate(&one, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, wins[i]));
    }
    for (int i = count; i-- > 0;) {
        OK(MPI_Win_unlock(0, wins[i]));
        OK(MPI_Win_free(&wins[i]));
    }
    CHECK_EQ(cell, count);
    free(wins);
}

static void operations(int count)
{
    MPI_Win win;
    int cell = 0, one = 1, *olds = calloc(count, sizeof *olds);
    OK(MPI_Win_create(&cell, sizeof cell, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win));
    OK(MPI_Win_fence(0, win));
    for (int i = 0; i < count; i++)
        OK(MPI_Fetch_and_op(&one, &olds[i], MPI_INT, 1 - rank, 0, MPI_SUM, win));
    OK(MPI_Win_fence(0, win));
    for (int i = 0; i < count; i++)
        CHECK_EQ(olds[i], i);
    OK(MPI_Win_free(&win));
    free(olds);
}

static double cost(void (*work)(int), int count)
{
    double seconds = -cpu_seconds();
    work(count);
    seconds += cpu_seconds();
    OK(MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD));
    return seconds;
}

/* Quadratic time would grow by the factor's square. */
static void is_linear(const char *name, void (*work)(int), int count)
{
    double small = cost(work, count), large = cost(work, FACTOR * count);
    if (large > 4 * FACTOR * small)
        FAIL("%d %s take %.3f s, but %d take %.3f s", count, name, small, FACTOR * count, large);
}

int main(void)
{
    start();
    is_linear("attachments", attachments, 4000);
    is_linear("windows", windows, 300);
    is_linear("operations", operations, 8000);
    return finish();
}
