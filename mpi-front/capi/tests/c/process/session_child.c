// A child that uses a session alone still meets its parent, and many spawns leave no descriptor
// open.
// ranks: 0 1
// abis: standard mpich
// transports: shm tcp
#include <fcntl.h>

#include "check.h"

static int open_descriptors(void)
{
    int count = 0;
    for (int descriptor = 0; descriptor < 4096; descriptor++)
        count += fcntl(descriptor, F_GETFD) != -1;
    return count;
}

static int be_child(void)
{
    MPI_Session session;
    MPI_Comm parent;
    int answer = 42;
    OK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session));
    OK(MPI_Comm_get_parent(&parent));
    OK(MPI_Send(&answer, 1, MPI_INT, 0, 0, parent));
    OK(MPI_Comm_disconnect(&parent));
    OK(MPI_Session_finalize(&session));
    return 0;
}

static void spawn_child(char *program)
{
    MPI_Comm child;
    int answer = 0;
    OK(MPI_Comm_spawn(program, (char *[]){"child", NULL}, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF,
                      &child, MPI_ERRCODES_IGNORE));
    OK(MPI_Recv(&answer, 1, MPI_INT, 0, 0, child, MPI_STATUS_IGNORE));
    CHECK_EQ(answer, 42);
    OK(MPI_Comm_disconnect(&child));
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return be_child();
    start();
    spawn_child(argv[0]);
    int before = open_descriptors();
    for (int round = 0; round < 20; round++)
        spawn_child(argv[0]);
    // The last links close when their children end. The job's deadline bounds this wait.
    while (open_descriptors() > before)
        usleep(10000);
    return finish();
}
