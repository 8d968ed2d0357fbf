// 65,536 messages wait behind a later one, in order, and take the receiver under 16 MiB.
// A burst may also make libfabric's rxm layer add 16 MiB of its own default buffers, which
// Muster cannot prevent. Smaller ones leave Muster's share to be measured.
// env: FI_OFI_RXM_BUFFER_SIZE=1024
#include "check.h"
#include <sys/resource.h>

enum { COUNT = 65536 };

static long peak_kib(void)
{
    struct rusage usage;
    CHECK_EQ(getrusage(RUSAGE_SELF, &usage), 0);
    return usage.ru_maxrss;
}

static void flood(void)
{
    static int values[COUNT + 1];
    static MPI_Request requests[COUNT + 1];
    for (int i = 0; i <= COUNT; i++) {
        values[i] = i;
        OK(MPI_Isend(&values[i], 1, MPI_INT, 1, i == COUNT, MPI_COMM_WORLD, &requests[i]));
    }
    for (int i = 0; i <= COUNT; i++)
        OK(MPI_Wait(&requests[i], MPI_STATUS_IGNORE));
}

static void expect(int tag, int value)
{
    int got;
    OK(MPI_Recv(&got, 1, MPI_INT, 0, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    CHECK_EQ(got, value);
}

int main(void)
{
    start();
    OK(MPI_Barrier(MPI_COMM_WORLD));
    long before = peak_kib();
    OK(MPI_Barrier(MPI_COMM_WORLD));
    if (rank == 0) {
        flood();
        return finish();
    }
    expect(1, COUNT);
    for (int i = 0; i < COUNT; i++)
        expect(0, i);
    if (peak_kib() - before >= 16 << 10)
        FAIL("the receiver grew by %ld KiB", peak_kib() - before);
    return finish();
}
