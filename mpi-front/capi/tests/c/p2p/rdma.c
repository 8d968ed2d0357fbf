// Over libfabric no code of Muster copies a long message, get or put, and no registration is stale.
// With `stopped`, which needs a card, the target is stopped. With `copies`, RDMA must be out of
// reach. With `either`, it may be.
// abis: standard
// transports: ofi
// case:
// except: little-pinned, nothing this long can be registered
// case: either
#define _GNU_SOURCE
#include "counters.h"
#include "stop.h"

#include <sys/mman.h>

enum { BYTES = 16 << 20, COUNT = BYTES / sizeof(int) };

static const char *variant = "";
static int *data, other;

static int is(const char *name)
{
    return strcmp(variant, name) == 0;
}

static void expect_zero_copy(int is_initiator)
{
    unsigned long long copied = fragment_bytes(), direct = one_sided_bytes();
    if (is("copies") || (is("either") && copied > 0)) {
        CHECK(copied == BYTES && direct == 0);
    } else {
        CHECK_EQ(copied, 0);
        CHECK_EQ(direct, is_initiator ? BYTES : 0);
    }
}

/* New pages at the old address. */
static void map_again(void)
{
    if (data)
        CHECK_EQ(munmap(data, BYTES), 0);
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | (data ? MAP_FIXED : 0);
    data = mmap(data, BYTES, PROT_READ | PROT_WRITE, flags, -1, 0);
    CHECK(data != MAP_FAILED);
}

static void send_one(int seed)
{
    map_again();
    reset_counters();
    if (rank == 0) {
        OK(MPI_Send(fill(data, COUNT, seed), COUNT, MPI_INT, 1, 0, WORLD));
    } else {
        OK(MPI_Recv(data, COUNT, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE));
        expect_data(data, COUNT, seed);
    }
    expect_zero_copy(rank == 1);
}

static volatile sig_atomic_t is_woken;

static void wake(int signal)
{
    is_woken = signal;
}

/* Rank 0 gets rank 1's data and puts other data back, while rank 1 sleeps outside MPI. */
static void access_sleeper(MPI_Win win, int seed, int stops)
{
    if (rank == 1)
        fill(data, COUNT, seed);
    is_woken = 0;
    OK(MPI_Win_sync(win));
    OK(MPI_Barrier(WORLD));
    if (rank == 1) {
        while (!is_woken)
            usleep(10000);
    } else {
        if (stops) {
            CHECK_EQ(kill(other, SIGSTOP), 0);
            await_stop(other);
        }
        reset_counters();
        OK(MPI_Get(data, COUNT, MPI_INT, 1, 0, COUNT, MPI_INT, win));
        OK(MPI_Win_flush(1, win));
        expect_zero_copy(1);
        expect_data(data, COUNT, seed);
        OK(MPI_Put(fill(data, COUNT, -seed), COUNT, MPI_INT, 1, 0, COUNT, MPI_INT, win));
        OK(MPI_Win_flush(1, win));
        expect_zero_copy(1);
        CHECK(kill(other, SIGCONT) == 0 && kill(other, SIGUSR1) == 0);
    }
    OK(MPI_Barrier(WORLD));
    OK(MPI_Win_sync(win));
    expect_data(data, COUNT, -seed);
}

int main(int argc, char **argv)
{
    MPI_Win win;
    variant = argc > 1 ? argv[1] : "";
    signal(SIGUSR1, wake);
    start();
    other = other_process();
    send_one(1);
    send_one(2);
    map_again();
    OK(MPI_Win_create(data, BYTES, sizeof(int), MPI_INFO_NULL, WORLD, &win));
    OK(MPI_Win_lock_all(0, win));
    access_sleeper(win, 3, 0);
    access_sleeper(win, 4, is("stopped"));
    OK(MPI_Win_unlock_all(win));
    OK(MPI_Win_free(&win));
    return finish();
}
