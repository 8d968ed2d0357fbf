// The profile names the rank and the line of each planted delay, and its time to within 10%.
// ranks: 4
// alone: a rank must keep its core between its own reading of the clock and the profiler's
// except: no-credit, its sends must not wait for their receives
// except: own-cores, it measures waiting, however ranks do that
// env: MUSTER_PROFILE=figures.json
// stderr: ranks 0-1 and 3 waited
// stderr: for rank 2 in MPI_Allreduce at delays.c:
#include "profile.h"
#include <time.h>

#define WORLD MPI_COMM_WORLD
#define STEPS 8
#define DELAY_MICROSECONDS 250000

static struct step {
    const char *call;
    int line, late;
    /* When this rank came to it, and whether it must wait there. */
    double entry;
    int waits;
} steps[STEPS], *step = steps;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

/* The late rank sleeps only once the others are about to wait, however loaded the machine is. */
static void arrive(const char *call, int line, int late, int waits)
{
    int nothing = 0;
    for (int other = 0; other < size; other++) {
        if (rank == late && other != late)
            OK(MPI_Recv(&nothing, 1, MPI_INT, other, 99, WORLD, MPI_STATUS_IGNORE));
        else if (rank == other && other != late)
            OK(MPI_Send(&nothing, 1, MPI_INT, late, 99, WORLD));
    }
    if (rank == late)
        usleep(DELAY_MICROSECONDS);
    *step++ = (struct step){call, line, late, now(), waits && rank != late};
}

/* All ranks come here. Those that take part then make the call on the next line. */
#define PLANT(call, late, takes_part) arrive(call, __LINE__ + 1, late, takes_part)
#define WHEN(takes_part, call) CHECK(!(takes_part) || (call) == MPI_SUCCESS)

static void plant_delays(void)
{
    int data = 0, other;
    MPI_Comm half;
    MPI_Request requests[2];
    OK(MPI_Comm_split(WORLD, rank % 2, -rank, &half));

    PLANT("MPI_Allreduce", 2, 1);
    OK(MPI_Allreduce(&data, &other, 1, MPI_INT, MPI_SUM, WORLD));

    PLANT("MPI_Bcast", 3, rank == 1);
    WHEN(rank % 2, MPI_Bcast(&data, 1, MPI_INT, 0, half));
    OK(MPI_Barrier(WORLD));

    PLANT("MPI_Recv", 1, rank == 0);
    WHEN(rank == 0, MPI_Recv(&data, 1, MPI_INT, MPI_ANY_SOURCE, 5, WORLD, MPI_STATUS_IGNORE));
    WHEN(rank == 1, MPI_Send(&data, 1, MPI_INT, 0, 5, WORLD));
    OK(MPI_Barrier(WORLD));

    PLANT("MPI_Ssend", 0, rank == 3);
    WHEN(rank == 3, MPI_Ssend(&data, 1, MPI_INT, 0, 6, WORLD));
    WHEN(rank == 0, MPI_Recv(&data, 1, MPI_INT, 3, 6, WORLD, MPI_STATUS_IGNORE));
    OK(MPI_Barrier(WORLD));

    WHEN(rank == 2, MPI_Irecv(&data, 1, MPI_INT, 0, 7, WORLD, &requests[0]));
    WHEN(rank == 2, MPI_Irecv(&other, 1, MPI_INT, 3, 7, WORLD, &requests[1]));
    WHEN(rank == 0, MPI_Send(&data, 1, MPI_INT, 2, 7, WORLD));
    PLANT("MPI_Waitall", 3, rank == 2);
    WHEN(rank == 2, MPI_Waitall(2, requests, (MPI_Status[2]){0}));
    WHEN(rank == 3, MPI_Send(&data, 1, MPI_INT, 2, 7, WORLD));
    OK(MPI_Barrier(WORLD));

    MPI_Win window;
    MPI_Group world, partner;
    OK(MPI_Win_create(&data, sizeof data, 1, MPI_INFO_NULL, WORLD, &window));
    OK(MPI_Comm_group(WORLD, &world));
    OK(MPI_Group_incl(world, 1, &(int){rank ^ 1}, &partner));
    WHEN(rank == 0, MPI_Win_post(partner, 0, window));
    WHEN(rank == 1, MPI_Win_start(partner, 0, window));
    PLANT("MPI_Win_wait", 1, rank == 0);
    WHEN(rank == 0, MPI_Win_wait(window));
    WHEN(rank == 1, MPI_Win_complete(window));
    OK(MPI_Win_free(&window));

    // Each rank waits for its neighbour, which has only passed the delay on.
    PLANT("MPI_Recv", 0, 1);
    WHEN(rank > 0, MPI_Recv(&data, 1, MPI_INT, rank - 1, 8, WORLD, MPI_STATUS_IGNORE));
    step->entry = now();
    WHEN(rank < 3, MPI_Send(&data, 1, MPI_INT, rank + 1, 8, WORLD));
}

int main(void)
{
    struct step all[4][STEPS];
    start();
    plant_delays();
    OK(MPI_Gather(steps, sizeof steps, MPI_BYTE, all, sizeof steps, MPI_BYTE, 0, WORLD));
    finish();
    if (rank > 0)
        return 0;

    const char *json = read_file("figures.json");
    CHECK_EQ(number(json, "version"), 1);
    for (int index = 0; index < step - steps; index++) {
        struct step it = steps[index];
        double expected = 0;
        for (int other = 0; other < size; other++) {
            // In the last step, a rank waits until its neighbour has been able to send.
            int is_chain = index == step - steps - 1;
            double until =
                is_chain && other > 1 ? all[other - 1][index + 1].entry : all[it.late][index].entry;
            expected += all[other][index].waits ? until - all[other][index].entry : 0;
        }
        const char *cause =
            find(json, " for rank %d in %s at delays.c:%d", it.late, it.call, it.line);
        double reported = number(cause, "time");
        if (reported < 0.9 * expected || reported > 1.1 * expected)
            FAIL("line %d waited %f s, but the profile says %f s", it.line, expected, reported);
    }
    return 0;
}
