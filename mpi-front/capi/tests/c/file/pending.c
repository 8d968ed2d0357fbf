// Pending accesses take time in proportion to their number, and closing a file waits for them.
// transports: shm
// seconds: 240
#include "files.h"
#include <time.h>

enum { FEW = 500, MANY = 16 * FEW };

static int data[MANY], found[2 * MANY];
static MPI_Request requests[MANY];

static double processor_seconds(void)
{
    struct timespec now;
    CHECK(clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now) == 0);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

/* The time that both ranks spend on each of `count` atomic writes. */
static double cost_of_each(int count)
{
    MPI_File file = open_file("data", SCRATCH);
    OK(MPI_File_set_atomicity(file, 1));
    double seconds = -processor_seconds();
    for (int i = 0; i < count; i++)
        OK(MPI_File_iwrite_at(file, 4 * data[i], &data[i], 1, MPI_INT, &requests[i]));
    OK(MPI_Waitall(count, requests, MPI_STATUSES_IGNORE));
    seconds += processor_seconds();
    CHECK_EQ(read_plainly("data", found, sizeof found), 8 * count);
    for (int i = 0; i < 2 * count; i++)
        CHECK_EQ(found[i], i);
    OK(MPI_File_close(&file));
    OK(MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD));
    return seconds / count;
}

static void close_early(void)
{
    enum { COUNT = 100 };
    MPI_File file = open_file("early", MPI_MODE_CREATE | MPI_MODE_WRONLY);
    OK(MPI_File_set_atomicity(file, 1));
    for (int i = 0; i < COUNT; i++)
        OK(MPI_File_iwrite_shared(file, &data[i], 1, MPI_INT, &requests[i]));
    OK(MPI_File_close(&file));
    CHECK_EQ(read_plainly("early", found, sizeof found), 8 * COUNT);
    OK(MPI_Waitall(COUNT, requests, MPI_STATUSES_IGNORE));
    int sum = 0;
    for (int i = 0; i < 2 * COUNT; i++)
        sum += found[i];
    CHECK_EQ(sum, COUNT * (2 * COUNT - 1));
}

int main(void)
{
    start();
    for (int i = 0; i < MANY; i++)
        data[i] = 2 * i + rank;
    close_early();
    /* Quadratic time would make it 16 times as much. */
    double few = cost_of_each(FEW), many = cost_of_each(MANY);
    if (many > 5 * few)
        FAIL("a write takes %g s among %d, but %g s among %d", few, FEW, many, MANY);
    return finish();
}
