// A rank may run commands and fork while a receive is pending.
#include "check.h"
#include <sys/wait.h>

enum { COUNT = (1 << 20) / sizeof(int) };

int main(void)
{
    static int data[COUNT];
    MPI_Request request = MPI_REQUEST_NULL;
    int status;
    start();
    if (rank == 1)
        OK(MPI_Irecv(data, COUNT, MPI_INT, 0, 0, MPI_COMM_WORLD, &request));
    CHECK_EQ(system("true"), 0);
    pid_t child = fork();
    if (child == 0)
        exit(0);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    OK(MPI_Barrier(MPI_COMM_WORLD));
    if (rank == 0) {
        for (int i = 0; i < COUNT; i++)
            data[i] = i;
        OK(MPI_Send(data, COUNT, MPI_INT, 1, 0, MPI_COMM_WORLD));
    }
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    for (int i = 0; i < COUNT; i++)
        CHECK_EQ(data[i], i);
    return finish();
}
