/* Has callgrind count each of rank 0's calls on the main paths. Rank 0 never waits inside one: the
 * two ranks take turns by a word in shared memory, or rank 0 comes late. */
#include "check.h"
#include <sched.h>
#include <stdatomic.h>
#include <unistd.h>
#include <valgrind/callgrind.h>

/* Enough for most to go through a fastbox. */
enum { ROUNDS = 100 };

#define COUNT(name, calls)                                                                         \
    do {                                                                                           \
        CALLGRIND_TOGGLE_COLLECT;                                                                  \
        calls;                                                                                     \
        CALLGRIND_TOGGLE_COLLECT;                                                                  \
        CALLGRIND_DUMP_STATS_AT(name);                                                             \
    } while (0)

static atomic_int *turn;

static void take_turn(void)
{
    while (*turn != rank)
        sched_yield();
}

static void lead(void)
{
    double word = 1;
    int index, flag;
    MPI_Request request;
    MPI_Comm all = MPI_COMM_WORLD;
    COUNT("send", MPI_Send(&word, 1, MPI_DOUBLE, 1, 0, all));
    COUNT("isend_and_wait", MPI_Isend(&word, 1, MPI_DOUBLE, 1, 0, all, &request);
          MPI_Wait(&request, MPI_STATUS_IGNORE));
    COUNT("irecv", MPI_Irecv(&word, 1, MPI_DOUBLE, 1, 0, all, &request));
    COUNT("idle_testany", MPI_Testany(1, &request, &index, &flag, MPI_STATUS_IGNORE));
    *turn = 1;
    take_turn();
    COUNT("wait", MPI_Wait(&request, MPI_STATUS_IGNORE));
    COUNT("recv", MPI_Recv(&word, 1, MPI_DOUBLE, 1, 0, all, MPI_STATUS_IGNORE));
}

static void follow(void)
{
    double word;
    take_turn();
    for (int i = 0; i < 2; i++) {
        OK(MPI_Recv(&word, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
        OK(MPI_Send(&word, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD));
    }
    *turn = 0;
}

/* Rank 1 comes so much earlier that it is asleep, so the counts include waking it. */
static void count_collectives(void)
{
    double word = 1, sum;
    usleep(rank == 0 ? 6000 : 0);
    COUNT("barrier", MPI_Barrier(MPI_COMM_WORLD));
    usleep(rank == 0 ? 6000 : 0);
    COUNT("allreduce", MPI_Allreduce(&word, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD));
}

int main(void)
{
    MPI_Win win;
    MPI_Aint bytes;
    int unit;
    start();
    OK(MPI_Win_allocate_shared(sizeof *turn, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &turn, &win));
    *turn = 0;
    OK(MPI_Win_shared_query(win, 0, &bytes, &unit, &turn));
    OK(MPI_Barrier(MPI_COMM_WORLD));
    for (int round = 0; round < ROUNDS; round++)
        rank == 0 ? lead() : follow();
    for (int round = 0; round < ROUNDS; round++)
        count_collectives();
    OK(MPI_Win_free(&win));
    return finish();
}
