// A connection's time limit does not run while its caller is stopped.
// abis: standard
// transports: shm
// idle: the job is stopped for most of the time
#include "check.h"

#include <signal.h>

int main(void)
{
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm joined;
    MPI_Info info;
    start();
    int caller = getpid();
    if (rank == 0)
        OK(MPI_Open_port(MPI_INFO_NULL, port));
    OK(MPI_Bcast(port, sizeof port, MPI_CHAR, 0, MPI_COMM_WORLD));
    OK(MPI_Bcast(&caller, 1, MPI_INT, 1, MPI_COMM_WORLD));
    if (rank == 0) {
        usleep(200000);
        CHECK_EQ(kill(caller, SIGSTOP), 0);
        sleep(3);
        CHECK_EQ(kill(caller, SIGCONT), 0);
        usleep(100000);
        OK(MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &joined));
        OK(MPI_Close_port(port));
    } else {
        OK(MPI_Info_create(&info));
        OK(MPI_Info_set(info, "timeout", "3"));
        OK(MPI_Comm_connect(port, info, 0, MPI_COMM_SELF, &joined));
        OK(MPI_Info_free(&info));
    }
    OK(MPI_Comm_disconnect(&joined));
    return finish();
}
