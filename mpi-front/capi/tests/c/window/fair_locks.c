// No locker starves, and waiting lockers keep out nobody whom a holder waits for.
// ranks: 4
// seconds: 120
#include "flavors.h"

enum { ALL = -1, PATIENCE_SECONDS = 20 };

static void lock(int kind, int target)
{
    OK(kind == ALL ? MPI_Win_lock_all(0, win) : MPI_Win_lock(kind, target, 0, win));
    OK(MPI_Win_flush(target, win));
}

static void unlock(int kind, int target)
{
    OK(kind == ALL ? MPI_Win_unlock_all(win) : MPI_Win_unlock(target, win));
}

/* The others hold their locks nearly all the time, until rank 0 gets in and sets a flag. */
static void contend(int theirs, int ours, int on_own_parts)
{
    int flag = 0, target = on_own_parts ? rank : 1;
    *(int *)part = 0;
    OK(MPI_Barrier(MPI_COMM_WORLD));
    double begin = MPI_Wtime();
    if (rank == 0) {
        usleep(30000);
        flag = 1;
        lock(ours, 1);
        for (target = 1; target < (on_own_parts ? size : 2); target++)
            OK(MPI_Put(&flag, 1, MPI_INT, target, at(target, 0), 1, MPI_INT, win));
        unlock(ours, 1);
    }
    while (!flag) {
        CHECK(MPI_Wtime() - begin < PATIENCE_SECONDS);
        lock(theirs, target);
        OK(MPI_Get(&flag, 1, MPI_INT, target, at(target, 0), 1, MPI_INT, win));
        usleep(4000 + 1000 * rank);
        unlock(theirs, target);
    }
    OK(MPI_Barrier(MPI_COMM_WORLD));
}

static void nobody_starves(void)
{
    contend(MPI_LOCK_EXCLUSIVE, ALL, 1);
    contend(MPI_LOCK_EXCLUSIVE, MPI_LOCK_EXCLUSIVE, 0);
    contend(MPI_LOCK_EXCLUSIVE, MPI_LOCK_SHARED, 0);
    contend(MPI_LOCK_SHARED, MPI_LOCK_EXCLUSIVE, 0);
    contend(ALL, MPI_LOCK_EXCLUSIVE, 0);
}

/* Rank 0 holds a lock that rank 1 waits for, until the rest have had theirs, which it allows. */
static void overtake(int holder, int waiter, int latecomer, int spread)
{
    if (rank == 0)
        lock(holder, 0);
    OK(MPI_Barrier(MPI_COMM_WORLD));
    if (rank == 0) {
        for (int late = 2; late < size; late++)
            OK(MPI_Recv(NULL, 0, MPI_INT, late, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
        unlock(holder, 0);
    } else if (rank == 1) {
        lock(waiter, 0);
        unlock(waiter, 0);
    } else {
        usleep(20000);
        for (int i = 0; i < 3; i++) {
            lock(latecomer, spread * rank);
            unlock(latecomer, spread * rank);
        }
        OK(MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD));
    }
    OK(MPI_Barrier(MPI_COMM_WORLD));
}

static void waiters_cause_no_deadlock(void)
{
    overtake(MPI_LOCK_SHARED, MPI_LOCK_EXCLUSIVE, MPI_LOCK_SHARED, 0);
    overtake(MPI_LOCK_SHARED, MPI_LOCK_EXCLUSIVE, ALL, 0);
    overtake(ALL, MPI_LOCK_EXCLUSIVE, ALL, 0);
    overtake(ALL, MPI_LOCK_EXCLUSIVE, MPI_LOCK_SHARED, 0);
    overtake(MPI_LOCK_EXCLUSIVE, ALL, MPI_LOCK_EXCLUSIVE, 1);
}

int main(void)
{
    start();
    on_each_flavor(sizeof(int), nobody_starves);
    on_each_flavor(sizeof(int), waiters_cause_no_deadlock);
    return finish();
}
