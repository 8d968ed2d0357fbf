/* Prints the nanoseconds of a call in several loops on two ranks: the median of 201 rounds. */
#include "check.h"

#define WORLD MPI_COMM_WORLD
#define ROUNDS 201
#define REPEATS 1000

static double data, other;

static void query(void)
{
    MPI_Comm_size(WORLD, &size);
}

static void probe(void)
{
    int flag;
    MPI_Iprobe(!rank, 0, WORLD, &flag, MPI_STATUS_IGNORE);
}

static void to_self(void)
{
    MPI_Send(&data, 1, MPI_DOUBLE, rank, 0, WORLD);
    MPI_Recv(&other, 1, MPI_DOUBLE, rank, 0, WORLD, MPI_STATUS_IGNORE);
}

static void ping_pong(void)
{
    if (rank == 0)
        MPI_Send(&data, 1, MPI_DOUBLE, 1, 0, WORLD);
    MPI_Recv(&other, 1, MPI_DOUBLE, !rank, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank == 1)
        MPI_Send(&data, 1, MPI_DOUBLE, 0, 0, WORLD);
}

static void exchange(void)
{
    MPI_Request requests[2];
    MPI_Irecv(&other, 1, MPI_DOUBLE, !rank, 0, WORLD, &requests[0]);
    MPI_Isend(&data, 1, MPI_DOUBLE, !rank, 0, WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void allreduce(void)
{
    MPI_Allreduce(&data, &other, 1, MPI_DOUBLE, MPI_SUM, WORLD);
}

static int compare(const void *one, const void *another)
{
    return (*(double *)one > *(double *)another) - (*(double *)one < *(double *)another);
}

static void measure(const char *name, void (*loop)(void), int calls)
{
    double times[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Barrier(WORLD);
        double begun = MPI_Wtime();
        for (int repeat = 0; repeat < REPEATS; repeat++)
            loop();
        times[round] = (MPI_Wtime() - begun) * 1e9 / REPEATS / calls;
    }
    qsort(times, ROUNDS, sizeof *times, compare);
    if (rank == 0)
        printf("%s %.1f\n", name, times[ROUNDS / 2]);
}

int main(void)
{
    start();
    measure("comm_size", query, 1);
    measure("iprobe", probe, 1);
    measure("to_self", to_self, 2);
    measure("ping_pong", ping_pong, 2);
    measure("exchange", exchange, 3);
    measure("allreduce", allreduce, 1);
    return finish();
}
