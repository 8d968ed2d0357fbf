/* Messages stay whole and in order while the busiest sender changes, and with it who has a fastbox.
   ranks: 7
   transports: shm
*/
#include "check.h"

/* A phase is long enough for its sender to displace the holder of a large fastbox. */
enum { ROUNDS = 40, BURST = 64, LONGEST = 1200 };

/* In a cell, in a small fastbox, and too long for one. */
static const int counts[] = {1, 1, 100, 1, LONGEST};

static void send_burst(int to, int *serial, int messages)
{
    int data[LONGEST];
    for (int i = 0; i < messages; i++, ++*serial) {
        int count = counts[*serial % LENGTH(counts)];
        for (int j = 0; j < count; j++)
            data[j] = *serial + j;
        OK(MPI_Send(data, count, MPI_INT, to, 0, MPI_COMM_WORLD));
    }
}

static void receive_burst(int from, int *serial, int messages)
{
    int data[LONGEST], count;
    MPI_Status status;
    for (int i = 0; i < messages; i++, ++*serial) {
        OK(MPI_Recv(data, LONGEST, MPI_INT, from, 0, MPI_COMM_WORLD, &status));
        OK(MPI_Get_count(&status, MPI_INT, &count));
        CHECK_EQ(count, counts[*serial % LENGTH(counts)]);
        for (int j = 0; j < count; j++)
            CHECK_EQ(data[j], *serial + j);
    }
}

int main(void)
{
    start();
    for (int busy = 1; busy < size; busy++) {
        int there = 0, back = 0;
        for (int round = 0; round < ROUNDS; round++) {
            if (rank == 0) {
                receive_burst(busy, &there, BURST);
                send_burst(busy, &back, 3);
            } else if (rank == busy) {
                send_burst(0, &there, BURST);
                receive_burst(0, &back, 3);
            }
        }
        OK(MPI_Barrier(MPI_COMM_WORLD));
    }
    return finish();
}
