// A line that a rank printed is not lost, even if the rank dies before MPI_Init.
// ranks: 1
// transports: shm
// status: 137
// stdout: last words
// stderr: SIGKILL
#include "check.h"

#include <signal.h>

int main(void)
{
    puts("last words");
    raise(SIGKILL);
    start();
    return finish();
}
