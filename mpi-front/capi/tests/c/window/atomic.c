// Accumulates are atomic and ordered, between local and remote origins and between threads.
// ranks: 1 3 5
#include "flavors.h"
#include <pthread.h>

enum { THREADS = 3, ROUNDS = 100 };

static void *draw_tickets(void *sum)
{
    long one = 1, ticket, last = -1;
    long double half = 0.5;
    for (int i = 0; i < ROUNDS; i++) {
        OK(MPI_Accumulate(&half, 1, MPI_LONG_DOUBLE, 0, at(0, 16), 1, MPI_LONG_DOUBLE, MPI_SUM,
                          win));
        OK(MPI_Fetch_and_op(&one, &ticket, MPI_LONG, 0, at(0, 0), MPI_SUM, win));
        OK(i % 2 ? MPI_Win_flush(0, win) : MPI_Win_flush_local_all(win));
        CHECK(ticket > last);
        *(long *)sum += last = ticket;
    }
    return NULL;
}

static void tickets(void)
{
    pthread_t threads[THREADS];
    long sums[THREADS] = {0}, sum = 0, drawn = size * THREADS * ROUNDS;
    OK(MPI_Win_lock_all(0, win));
    for (int i = 0; i < THREADS; i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, draw_tickets, &sums[i]), 0);
    for (int i = 0; i < THREADS; i++) {
        CHECK_EQ(pthread_join(threads[i], NULL), 0);
        sum += sums[i];
    }
    meet();
    OK(MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD));
    CHECK_EQ(sum, drawn * (drawn - 1) / 2);
    CHECK(rank != 0 || *(long double *)(void *)((char *)part + 16) == drawn / 2.0L);
    OK(MPI_Win_unlock_all(win));
}

/* A mutex made of compare-and-swap protects a plain get and put. */
static void mutex(void)
{
    int me = rank + 1, nobody = 0, holder, count;
    OK(MPI_Win_lock_all(MPI_MODE_NOCHECK, win));
    for (int i = 0; i < 10; i++) {
        do {
            OK(MPI_Compare_and_swap(&me, &nobody, &holder, MPI_INT, 0, at(0, 0), win));
            OK(MPI_Win_flush(0, win));
        } while (holder != nobody);
        OK(MPI_Get(&count, 1, MPI_INT, 0, at(0, 4), 1, MPI_INT, win));
        OK(MPI_Win_flush(0, win));
        count++;
        OK(MPI_Put(&count, 1, MPI_INT, 0, at(0, 4), 1, MPI_INT, win));
        OK(MPI_Win_flush(0, win));
        OK(MPI_Fetch_and_op(&nobody, &holder, MPI_INT, 0, at(0, 0), MPI_REPLACE, win));
        OK(MPI_Win_flush(0, win));
        CHECK_EQ(holder, me);
    }
    meet();
    OK(MPI_Fetch_and_op(NULL, &count, MPI_INT, 0, at(0, 4), MPI_NO_OP, win));
    OK(MPI_Win_unlock_all(win));
    CHECK_EQ(count, 10 * size);
}

/* Pairs have padding, so a packed operand differs from the memory that it updates. */
static void pairs(void)
{
    struct {
        double value;
        int index;
    } mine[2] = {{rank + 1, rank}, {size - rank, rank}}, best[2];
    OK(MPI_Win_lock_all(0, win));
    OK(MPI_Accumulate(mine, 2, MPI_DOUBLE_INT, 0, at(0, 0), 2, MPI_DOUBLE_INT, MPI_MAXLOC, win));
    meet();
    OK(MPI_Get_accumulate(NULL, 0, MPI_DATATYPE_NULL, best, 2, MPI_DOUBLE_INT, 0, at(0, 0), 2,
                          MPI_DOUBLE_INT, MPI_NO_OP, win));
    OK(MPI_Win_unlock_all(win));
    CHECK(best[0].value == size && best[0].index == size - 1);
    CHECK(best[1].value == size && best[1].index == 0);
}

int main(void)
{
    start_threads(MPI_THREAD_MULTIPLE);
    on_each_flavor(64, tickets);
    on_each_flavor(64, mutex);
    on_each_flavor(64, pairs);
    return finish();
}
