// On a node, long messages arrive and private windows are accessed while the other rank is stopped.
// abis: standard
// transports: shm
// env: MUSTER_PREFER_SINGLE_COPY=yes
// except: nodes, the ranks must share one
// except: no-single-copy, that is its subject
#include "counters.h"
#include "stop.h"

enum { COUNT = 1000003, BYTES = COUNT * sizeof(int) };

static int data[2 * COUNT], other;

static void receive_from_stopped_sender(int stride)
{
    if (rank == 0) {
        MPI_Request request;
        OK(MPI_Isend(fill(data, COUNT, stride), COUNT, MPI_INT, 1, 0, WORLD, &request));
        raise(SIGSTOP);
        OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    } else {
        MPI_Datatype type;
        OK(MPI_Type_vector(COUNT, 1, stride, MPI_INT, &type));
        OK(MPI_Type_commit(&type));
        await_stop(other);
        reset_counters();
        OK(MPI_Recv(data, 1, type, 0, 0, WORLD, MPI_STATUS_IGNORE));
        CHECK_EQ(one_sided_bytes(), BYTES);
        CHECK_EQ(kill(other, SIGCONT), 0);
        for (int i = 0; i < COUNT; i++)
            data[i] = data[i * stride];
        expect_data(data, COUNT, stride);
        OK(MPI_Type_free(&type));
    }
    OK(MPI_Barrier(WORLD));
}

/* Each rank's send is under way when it receives, so it makes one copy and not two. */
static void exchange(void)
{
    MPI_Request request;
    OK(MPI_Isend(fill(data, COUNT, rank), COUNT, MPI_INT, !rank, 0, WORLD, &request));
    if (rank == 1)
        OK(MPI_Barrier(WORLD));
    reset_counters();
    OK(MPI_Recv(data + COUNT, COUNT, MPI_INT, !rank, 0, WORLD, MPI_STATUS_IGNORE));
    if (rank == 0) {
        CHECK_EQ(one_sided_bytes(), BYTES);
        OK(MPI_Barrier(WORLD));
    }
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    expect_data(data + COUNT, COUNT, !rank);
}

static void continue_other(int signal)
{
    (void)signal;
    kill(other, SIGCONT);
}

/* Rank 1 keeps stopping. Once it has been late, rank 0 locks, writes and reads without it. */
static void access_stopped_target(void)
{
    MPI_Win win;
    OK(MPI_Win_create(data, BYTES, sizeof(int), MPI_INFO_NULL, WORLD, &win));
    signal(SIGALRM, continue_other);
    int round = 0, is_direct = 0;
    while (!is_direct) {
        CHECK(++round < 10);
        if (rank == 1) {
            raise(SIGSTOP);
        } else {
            int seen = 0;
            await_stop(other);
            reset_counters();
            ualarm(200000, 0);
            OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win));
            OK(MPI_Put(&round, 1, MPI_INT, 1, 5, 1, MPI_INT, win));
            OK(MPI_Win_flush(1, win));
            OK(MPI_Get(&seen, 1, MPI_INT, 1, 5, 1, MPI_INT, win));
            OK(MPI_Win_unlock(1, win));
            CHECK_EQ(seen, round);
            is_direct = ualarm(0, 0) > 0 && one_sided_bytes() == 2 * sizeof(int);
            CHECK_EQ(kill(other, SIGCONT), 0);
        }
        OK(MPI_Bcast(&is_direct, 1, MPI_INT, 0, WORLD));
    }
    CHECK(rank == 0 || data[5] == round);
    OK(MPI_Win_free(&win));
}

int main(void)
{
    start();
    other = other_process();
    receive_from_stopped_sender(1);
    receive_from_stopped_sender(2);
    exchange();
    access_stopped_target();
    return finish();
}
