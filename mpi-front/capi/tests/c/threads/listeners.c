// Threads that wait beside a busy one get their messages, whether that goes on or stops.
#include "p2p/pattern.h"
#include "team.h"
#include <stdatomic.h>

enum { BUSY, SHORT, LONG, THREADS, LONG_COUNT = 300000, ROUNDS = 6, EXCHANGES = 400 };

static int sent[LONG_COUNT], received[THREADS][LONG_COUNT], round_number;
static atomic_int listening;

static int count_of(int listener)
{
    return listener == LONG ? LONG_COUNT : 1;
}

/* Whether either rank still has a listener. */
static int exchange(void)
{
    int own = listening, other;
    OK(MPI_Sendrecv(&own, 1, MPI_INT, !rank, BUSY, &other, 1, MPI_INT, !rank, BUSY, WORLD,
                    MPI_STATUS_IGNORE));
    return own + other;
}

static void keep_busy(void)
{
    MPI_Request sends[2];
    for (int i = 0; i < EXCHANGES; i++)
        CHECK_EQ(exchange(), 4);
    for (int to = SHORT; to <= LONG; to++)
        OK(MPI_Isend(sent, count_of(to), MPI_INT, round_number % 3 ? !rank : rank, to, WORLD,
                     &sends[to - SHORT]));
    // In the other rounds the listeners must take up progress again.
    while (round_number % 2 && exchange())
        ;
    while (listening)
        usleep(100);
    OK(MPI_Waitall(2, sends, MPI_STATUSES_IGNORE));
    OK(MPI_Barrier(WORLD));
}

static void take_part(int role)
{
    if (role == BUSY) {
        keep_busy();
        return;
    }
    OK(MPI_Recv(received[role], count_of(role), MPI_INT, MPI_ANY_SOURCE, role, WORLD,
                MPI_STATUS_IGNORE));
    expect_data(received[role], count_of(role), round_number);
    listening--;
}

int main(void)
{
    start_threads(MPI_THREAD_MULTIPLE);
    for (round_number = 0; round_number < ROUNDS; round_number++) {
        fill(sent, LONG_COUNT, round_number);
        listening = 2;
        in_threads(THREADS, take_part);
    }
    return finish();
}
