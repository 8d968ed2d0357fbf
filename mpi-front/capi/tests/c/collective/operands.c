// A user's operation sees whole, aligned elements at their extent, and may write all of each.
// ranks: 2 4
// seconds: 240
#include "check.h"
#include <stddef.h>
#include <stdint.h>

struct padded {
    double value;
    int owner;
};

struct wide {
    _Alignas(256) double value;
    int owner;
};

/* No padding, but more alignment than its members have. */
struct dense {
    _Alignas(128) double value;
    int owner, rest[29];
};

enum { MOST_ELEMENTS = 12000 };

static size_t extent, alignment;

/* All three begin alike. This copies padding too, as an assignment does. */
static void keep_larger(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)type;
    CHECK((uintptr_t)in % alignment == 0 && (uintptr_t)inout % alignment == 0);
    for (size_t at = 0; at < *count * extent; at += extent) {
        struct padded *left = (void *)((char *)in + at), *right = (void *)((char *)inout + at);
        if (left->value > right->value)
            memcpy(right, left, extent);
    }
}

static struct padded *element(char *buffer, int index)
{
    return (void *)(buffer + index * extent);
}

static double value_of(int owner, int index)
{
    return 100.1 + (owner + index) % size;
}

/* The elements from `first` on are the largest of the ranks below `ranks`. */
static void check(char *buffer, int first, int count, int ranks)
{
    for (int i = 0; i < count; i++) {
        int best = 0;
        for (int owner = 1; owner < ranks; owner++)
            best = value_of(owner, first + i) > value_of(best, first + i) ? owner : best;
        CHECK(element(buffer, i)->value == value_of(best, first + i));
        CHECK_EQ(element(buffer, i)->owner, best);
    }
}

static void reduce(size_t bytes, size_t aligned_to, int ints, MPI_Op op)
{
    extent = bytes;
    alignment = aligned_to;
    MPI_Datatype fields, type;
    OK(MPI_Type_create_struct(2, (int[]){1, ints}, (MPI_Aint[]){0, offsetof(struct padded, owner)},
                              (MPI_Datatype[]){MPI_DOUBLE, MPI_INT}, &fields));
    OK(MPI_Type_create_resized(fields, 0, (MPI_Aint)extent, &type));
    OK(MPI_Type_commit(&type));
    for (int count = 1; count < 3000; count = count * 7 - 5) {
        /* A block for each of many ranks would take gigabytes in all. */
        int block = count * size < MOST_ELEMENTS ? count : MOST_ELEMENTS / size;
        char *in = aligned_alloc(256, 256 * block * size), *out = aligned_alloc(256, 256 * count);
        CHECK(in && out);
        memset(in, 0, 256 * block * size);
        for (int i = 0; i < block * size; i++)
            *element(in, i) = (struct padded){value_of(rank, i), rank};
        OK(MPI_Allreduce(in, out, count, type, op, MPI_COMM_WORLD));
        check(out, 0, count, size);
        OK(MPI_Scan(in, out, count, type, op, MPI_COMM_WORLD));
        check(out, 0, count, rank + 1);
        OK(MPI_Reduce(in, out, count, type, op, size - 1, MPI_COMM_WORLD));
        check(out, 0, rank == size - 1 ? count : 0, size);
        OK(MPI_Reduce_scatter_block(in, out, block, type, op, MPI_COMM_WORLD));
        check(out, rank * block, block, size);
        free(in);
        free(out);
    }
    OK(MPI_Type_free(&type));
    OK(MPI_Type_free(&fields));
}

int main(void)
{
    start();
    MPI_Op op;
    OK(MPI_Op_create(keep_larger, 1, &op));
    reduce(sizeof(struct padded), _Alignof(struct padded), 1, op);
    reduce(sizeof(struct wide), _Alignof(struct wide), 1, op);
    reduce(sizeof(struct dense), _Alignof(struct dense), 30, op);
    OK(MPI_Op_free(&op));
    return finish();
}
