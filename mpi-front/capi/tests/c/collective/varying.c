// MPI_Alltoallv gives the same results before and after its short blocks go through shared memory.
// ranks: 3 9
#include "check.h"

/* More calls than the switch takes. A slot holds no block of the longest length. */
enum { CALLS = 80, LONGEST = 9000 };
static int *out, *in, *counts, *places;

static int item(int call, int from, int to, int index)
{
    return call + 101 * from + 10007 * to + 7 * index;
}

static void exchange(int call, int is_blocking, int in_place)
{
    static const int lengths[] = {0, 1, 0, 70, 5, 0, LONGEST};
    int *sent = in_place ? in : out;
    for (int other = 0; other < size; other++) {
        counts[other] = lengths[(call + rank + other) % LENGTH(lengths)];
        places[other] = (size - 1 - other) * (LONGEST + 1);
        in[places[other] + counts[other]] = -1;
        for (int i = 0; i < counts[other]; i++)
            sent[places[other] + i] = item(call, rank, other, i);
    }
    const void *from = in_place ? MPI_IN_PLACE : out;
    if (is_blocking) {
        OK(MPI_Alltoallv(from, counts, places, MPI_INT, in, counts, places, MPI_INT,
                         MPI_COMM_WORLD));
    } else {
        MPI_Request request;
        OK(MPI_Ialltoallv(from, counts, places, MPI_INT, in, counts, places, MPI_INT,
                          MPI_COMM_WORLD, &request));
        OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    }
    for (int other = 0; other < size; other++) {
        for (int i = 0; i < counts[other]; i++)
            CHECK_EQ(in[places[other] + i], item(call, other, rank, i));
        CHECK_EQ(in[places[other] + counts[other]], -1);
    }
}

/* Rank 0 has no room for the second item from rank 1. */
static void overflow(void)
{
    for (int other = 0; other < size; other++) {
        counts[other] = 1;
        places[other] = 2 * other;
        in[2 * other + 1] = -1;
    }
    int *sent = counts + size, class;
    memcpy(sent, counts, size * sizeof *sent);
    sent[0] += rank == 1;
    OK(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
    int code =
        MPI_Alltoallv(out, sent, places, MPI_INT, in, counts, places, MPI_INT, MPI_COMM_WORLD);
    OK(MPI_Error_class(code, &class));
    CHECK_EQ(class, rank == 0 ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    CHECK_EQ(in[3], -1);
}

int main(void)
{
    start();
    out = calloc(size * (LONGEST + 1), sizeof *out);
    in = calloc(size * (LONGEST + 1), sizeof *in);
    counts = calloc(2 * size, sizeof *counts);
    places = calloc(size, sizeof *places);
    CHECK(out && in && counts && places);
    for (int call = 0; call < 2 * CALLS; call++)
        exchange(call, call % 2, call % 3 == 0);
    if (size > 1)
        overflow();
    return finish();
}
