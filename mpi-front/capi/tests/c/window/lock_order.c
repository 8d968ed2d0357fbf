// Locks are taken in the order of the calls, so ranks that agree on an order never deadlock.
// ranks: 2 4
// seconds: 120
#include "flavors.h"

enum { ROUNDS = 20 };

struct account {
    MPI_Win win;
    int rank;
    MPI_Aint place;
};

static int balance(struct account account)
{
    int value;
    OK(MPI_Get(&value, 1, MPI_INT, account.rank, account.place, 1, MPI_INT, account.win));
    OK(MPI_Win_flush(account.rank, account.win));
    return value;
}

static void add(struct account account, int amount)
{
    int value = balance(account) + amount;
    OK(MPI_Put(&value, 1, MPI_INT, account.rank, account.place, 1, MPI_INT, account.win));
    OK(MPI_Win_flush_local(account.rank, account.win));
}

static void lock_both(int kind, struct account first, struct account second)
{
    OK(MPI_Win_lock(kind, first.rank, 0, first.win));
    OK(MPI_Win_lock(kind, second.rank, 0, second.win));
}

static void unlock_both(struct account first, struct account second)
{
    OK(MPI_Win_unlock(first.rank, first.win));
    OK(MPI_Win_unlock(second.rank, second.win));
}

/* Every access goes to the second account first, against the order of the locks. */
static void transfer(struct account first, struct account second)
{
    for (int round = 0; round < ROUNDS; round++) {
        lock_both(MPI_LOCK_EXCLUSIVE, first, second);
        add(second, 1);
        add(first, -1);
        unlock_both(first, second);

        lock_both(MPI_LOCK_SHARED, first, second);
        int sum = balance(second);
        CHECK_EQ(sum + balance(first), 0);
        unlock_both(first, second);

        if (first.win == second.win) {
            OK(MPI_Win_lock_all(0, win));
            sum = balance(second);
            CHECK_EQ(sum + balance(first), 0);
            OK(MPI_Win_unlock_all(win));
        }
    }
    OK(MPI_Barrier(MPI_COMM_WORLD));
    lock_both(MPI_LOCK_SHARED, first, second);
    CHECK_EQ(balance(second), ROUNDS * size);
    unlock_both(first, second);
}

static struct account account_at(int owner)
{
    return (struct account){win, owner, at(owner, 0)};
}

static void ascending(void)
{
    transfer(account_at(0), account_at(1));
}

static void descending(void)
{
    transfer(account_at(1), account_at(0));
}

static void across_windows(void)
{
    int cell = 0;
    struct account other = {.rank = 1};
    OK(MPI_Win_create(&cell, sizeof cell, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &other.win));
    transfer(other, account_at(0));
    OK(MPI_Win_free(&other.win));
}

int main(void)
{
    start();
    on_each_flavor(sizeof(int), ascending);
    on_each_flavor(sizeof(int), descending);
    on_each_flavor(sizeof(int), across_windows);
    return finish();
}
