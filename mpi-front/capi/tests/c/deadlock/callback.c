// The report names the call that waits, not one that its user's operation has made.
// ranks: 3
// abis: standard
// transports: shm
// seconds: 30
// status: 1
// stdout: combined
// stderr: rank 0 waits in MPI_Reduce for rank 2
#include "check.h"

static void combine(void *in, void *out, int *count, MPI_Datatype *type)
{
    int bytes;
    (void)in, (void)out, (void)count;
    OK(MPI_Type_size(*type, &bytes));
    puts("combined");
}

int main(void)
{
    int result;
    MPI_Op op;
    start();
    OK(MPI_Op_create(combine, 1, &op));
    if (rank < 2)
        OK(MPI_Reduce(&rank, &result, 1, MPI_INT, op, 0, MPI_COMM_WORLD));
    return finish();
}
