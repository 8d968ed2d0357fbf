// Reductions keep the ranks in order, and give the same bits whatever the length or the root.
// ranks: 2 6 9
#include <limits.h>
#include <math.h>
#include <stddef.h>

#include "check.h"

enum { LONGEST = 40000 };
static const int lengths[] = {1, 3, 100, 1500, LONGEST};

static double term(int from)
{
    return sin(from + 1) * pow(10, from * 5 % 13);
}

/* The documented tree: pairs first, until a power of two is left, and then a perfect tree. */
static double tree_sum(void)
{
    double sums[64] = {0};
    int leaves = 1, from = 0;
    while (2 * leaves <= size)
        leaves *= 2;
    for (int leaf = 0; leaf < leaves; leaf++) {
        sums[leaf] = term(from++);
        if (leaf < size - leaves)
            sums[leaf] += term(from++);
    }
    for (; leaves > 1; leaves /= 2)
        for (int i = 0; i < leaves / 2; i++)
            sums[i] = sums[2 * i] + sums[2 * i + 1];
    return sums[0];
}

static void check_all(double *values, int count, double expected)
{
    for (int i = 0; i < count; i++) {
        if (values[i] != expected)
            FAIL("element %d of %d is %a, not %a", i, count, values[i], expected);
        values[i] = 0;
    }
}

static void reproducible_sums(void)
{
    static double terms[LONGEST], sums[LONGEST];
    volatile double expected = tree_sum(), own = term(rank);
    for (int i = 0; i < LONGEST; i++)
        terms[i] = own;
    /* The later calls on a communicator take another way through shared memory. */
    for (int n = 0; n < (size > 32 ? 2 : 5) * LENGTH(lengths); n++) {
        int count = lengths[n % LENGTH(lengths)], root = n % size;
        OK(MPI_Allreduce(terms, sums, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD));
        check_all(sums, count, expected);
        OK(MPI_Reduce(terms, sums, count, MPI_DOUBLE, MPI_SUM, root, MPI_COMM_WORLD));
        check_all(sums, rank == root ? count : 0, expected);
        OK(MPI_Reduce_scatter_block(terms, sums, count / size, MPI_DOUBLE, MPI_SUM,
                                    MPI_COMM_WORLD));
        check_all(sums, count / size, expected);
    }
}

/* A run of ranks. Only `first` and `last` belong to the datatype. */
struct run {
    int before, first, between, last;
};

static void join(void *input, void *in_out, int *count, MPI_Datatype *type)
{
    (void)type;
    const struct run *left = input;
    struct run *right = in_out;
    for (int i = 0; i < *count; i++) {
        CHECK_EQ(left[i].last + 1, right[i].first);
        right[i].first = left[i].first;
    }
}

static void user_operation_on_a_type_with_gaps(void)
{
    static struct run runs[LONGEST];
    MPI_Datatype fields, type;
    MPI_Op op;
    MPI_Request request;
    OK(MPI_Type_create_indexed_block(2, 1, (int[]){1, 3}, MPI_INT, &fields));
    OK(MPI_Type_create_resized(fields, 0, sizeof(struct run), &type));
    OK(MPI_Type_commit(&type));
    OK(MPI_Op_create(join, 0, &op));
    for (int n = 0; n < 2 * LENGTH(lengths); n++) {
        int count = lengths[n / 2], scans = n % 2;
        for (int i = 0; i < count; i++)
            runs[i] = (struct run){-rank, i + rank, -rank, i + rank};
        OK((scans ? MPI_Iscan : MPI_Iallreduce)(MPI_IN_PLACE, runs, count, type, op, MPI_COMM_WORLD,
                                                &request));
        OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        for (int i = 0; i < count; i++) {
            struct run expected = {-rank, i, -rank, i + (scans ? rank : size - 1)};
            CHECK(memcmp(runs + i, &expected, sizeof expected) == 0);
        }
    }
    OK(MPI_Op_free(&op));
    OK(MPI_Type_free(&type));
    OK(MPI_Type_free(&fields));
}

static void extremes(void)
{
    unsigned long own = rank == 0 ? 0 : ULONG_MAX, least, most;
    OK(MPI_Allreduce(&own, &least, 1, MPI_UNSIGNED_LONG, MPI_MIN, MPI_COMM_WORLD));
    OK(MPI_Allreduce(&own, &most, 1, MPI_UNSIGNED_LONG, MPI_MAX, MPI_COMM_WORLD));
    CHECK(least == 0 && most == ULONG_MAX);

    static struct {
        double value;
        int rank;
    } pairs[LONGEST];
    for (int i = 0; i < LONGEST; i++) {
        pairs[i].value = rank >= i % size;
        pairs[i].rank = rank;
    }
    OK(MPI_Allreduce(MPI_IN_PLACE, pairs, LONGEST, MPI_DOUBLE_INT, MPI_MAXLOC, MPI_COMM_WORLD));
    for (int i = 0; i < LONGEST; i++)
        CHECK(pairs[i].value == 1 && pairs[i].rank == i % size);
}

int main(void)
{
    start();
    reproducible_sums();
    user_operation_on_a_type_with_gaps();
    extremes();
    return finish();
}
