// Where a long message is cut depends on its address. No cut may lose a byte or split an element.
// ranks: 2 5
#include "check.h"

enum { COUNT = 50000, OFFSETS = 8 };

static _Alignas(64) double out[COUNT + OFFSETS], in[COUNT + OFFSETS];

static void exchange(double *from, double *to, int count)
{
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    for (int i = 0; i < count; i++) {
        from[i] = i + rank;
    }
    OK(MPI_Sendrecv(from, count, MPI_DOUBLE, next, 0, to, count, MPI_DOUBLE, previous, 0,
                    MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    for (int i = 0; i < count; i++) {
        CHECK_EQ(to[i], i + previous);
    }
    OK(MPI_Reduce(from, to, count / 2, MPI_C_DOUBLE_COMPLEX, MPI_SUM, 0, MPI_COMM_WORLD));
    for (int i = 0; rank == 0 && i < count; i++) {
        CHECK_EQ(to[i], size * i + size * (size - 1) / 2);
    }
}

int main(void)
{
    start();
    for (int offset = 0; offset < OFFSETS; offset++) {
        exchange(out + offset, in + offset / 2, COUNT / 20);
        exchange(out + offset, in + offset / 2, COUNT);
    }
    return finish();
}
