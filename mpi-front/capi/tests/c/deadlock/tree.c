// The report comes for one rank alone, and through several levels of ranks.
// ranks: 0 1 11
// abis: standard
// idle: it waits for the deadlock detector
// transports: shm tcp
// seconds: 30
// status: 1
// stderr: deadlock: every rank is blocked in MPI
// stderr: wait cycle: rank 0 -> rank
#include "check.h"

int main(void)
{
    start();
    OK(MPI_Ssend(NULL, 0, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD));
    return finish();
}
