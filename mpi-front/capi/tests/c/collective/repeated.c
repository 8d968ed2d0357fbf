// A communicator that is used often switches to rounds in shared memory. Nothing else may change.
// ranks: 2 5
#include <unistd.h>

#include "check.h"

/* More communicators than a rank has slots, and more calls than the switch takes. */
enum { COMMUNICATORS = 11, CALLS = 12, LONGEST = 20001, MOST_ELEMENTS = 5 * LONGEST };
/* Around what fits the stamp's line, and one round. */
static const int lengths[] = {0, 1, 10, 11, 2048, 2049, 8192, 8193, LONGEST};
static int out[2 * MOST_ELEMENTS], in[2 * MOST_ELEMENTS];

static int item(int from, int to, int index)
{
    return from + 17 * to + 301 * index;
}

static void warm_up(MPI_Comm comm)
{
    for (int call = 0; call < CALLS; call++)
        OK(MPI_Barrier(comm));
}

/* Elements lie `step` ints apart. */
static void exchanges(int count, MPI_Datatype type, int step, int in_place)
{
    int *own = in_place ? in : out;
    const void *sent = in_place ? MPI_IN_PLACE : out;
    for (int i = 0; i < size * count; i++)
        // cppcheck-suppress zerodiv ; the loop does not run for a count of 0
        own[i * step] = item(rank, i / count, i % count);
    OK(MPI_Alltoall(sent, count, type, in, count, type, MPI_COMM_WORLD));
    for (int i = 0; i < size * count; i++)
        CHECK_EQ(in[i * step], item(i / count, rank, i % count));

    for (int i = 0; i < count; i++)
        own[(i + in_place * rank * count) * step] = -item(rank, 0, i);
    OK(MPI_Allgather(sent, count, type, in, count, type, MPI_COMM_WORLD));
    for (int i = 0; i < size * count; i++)
        CHECK_EQ(in[i * step], -item(i / count, 0, i % count));

    for (int i = 0; i < count; i++)
        own[i * step] = item(rank, 0, i);
    OK(MPI_Allreduce(sent, in, count, type, MPI_SUM, MPI_COMM_WORLD));
    for (int i = 0; i < count; i++)
        CHECK_EQ(in[i * step], size * (size - 1) / 2 + size * item(0, 0, i));
}

static void every_length(void)
{
    MPI_Datatype spaced;
    OK(MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced));
    OK(MPI_Type_commit(&spaced));
    /* More than five ranks stop before the longest. */
    for (int n = 0; n < 2 * LENGTH(lengths) && size * lengths[n / 2] <= MOST_ELEMENTS; n++) {
        exchanges(lengths[n / 2], MPI_INT, 1, n % 2);
        exchanges(lengths[n / 2], spaced, 2, n % 2);
    }
    OK(MPI_Type_free(&spaced));
}

static void many_communicators(void)
{
    MPI_Comm comms[COMMUNICATORS];
    for (int i = 0; i < COMMUNICATORS; i++)
        OK(MPI_Comm_split(MPI_COMM_WORLD, 0, i % 2 ? rank : -rank, comms + i));
    for (int call = 0; call < CALLS * COMMUNICATORS; call++) {
        int sum = call + rank;
        OK(MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comms[call % COMMUNICATORS]));
        CHECK_EQ(sum, size * call + size * (size - 1) / 2);
    }
    for (int i = 0; i < COMMUNICATORS; i++)
        OK(MPI_Comm_free(comms + i));
}

/* The last rank joins only once the others have fallen asleep, and rank 0 has taken its message. */
static void waiting_makes_progress(void)
{
    MPI_Request request = MPI_REQUEST_NULL;
    int last = size - 1, latest = rank;
    if (rank == 0)
        OK(MPI_Irecv(in, LONGEST, MPI_INT, last, 0, MPI_COMM_WORLD, &request));
    if (rank == last) {
        usleep(50000);
        out[LONGEST - 1] = 42;
        OK(MPI_Ssend(out, LONGEST, MPI_INT, 0, 0, MPI_COMM_WORLD));
        usleep(50000);
    }
    OK(MPI_Allreduce(MPI_IN_PLACE, &latest, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK(latest == last && (rank > 0 || in[LONGEST - 1] == 42));
}

static void blocks_that_do_not_fit(void)
{
    return_errors();
    in[size] = -1;
    CHECK_CLASS(MPI_Allgather(out, 2, MPI_INT, in, 1, MPI_INT, MPI_COMM_WORLD), MPI_ERR_TRUNCATE);
    CHECK_CLASS(MPI_Alltoall(out, 2, MPI_INT, in, 1, MPI_INT, MPI_COMM_WORLD), MPI_ERR_TRUNCATE);
    CHECK_EQ(in[size], -1);
    CHECK_CLASS(MPI_Allreduce(out, in, rank == 0 ? 1 : 2, MPI_INT, MPI_SUM, MPI_COMM_WORLD),
                rank == 0 ? MPI_ERR_TRUNCATE : MPI_ERR_OTHER);
}

int main(void)
{
    start();
    warm_up(MPI_COMM_WORLD);
    blocks_that_do_not_fit();
    every_length();
    many_communicators();
    many_communicators();
    waiting_makes_progress();
    return finish();
}
