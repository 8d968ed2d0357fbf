// Jobs of different launchers connect, and after a disconnect one outlives the other's death.
// ranks: 0 2
#include <sys/wait.h>

#include "groups.h"

enum { COUNT = 1 << 20 };
static int data[COUNT];

static void be_client(int servers)
{
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm inter;
    MPI_Request request;
    if (rank == 0)
        CHECK(fgets(port, sizeof port, stdin));
    OK(MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter));
    check_intercomm(inter, servers, 1);
    if (rank == 1) {
        data[COUNT - 1] = 17;
        OK(MPI_Isend(data, COUNT, MPI_INT, 0, 0, inter, &request));
        OK(MPI_Request_free(&request));
    }
    OK(MPI_Comm_disconnect(&inter));
    OK(MPI_Barrier(MPI_COMM_WORLD));
    _exit(3);
}

int main(int argc, char **argv)
{
    char port[MPI_MAX_PORT_NAME] = "", command[64];
    FILE *client = NULL;
    MPI_Comm inter;
    MPI_Request request;
    CHECK(setenv("PROGRAM", argv[0], 1) == 0);
    start();
    if (argc > 1)
        be_client(atoi(argv[1]));

    if (rank == 0) {
        OK(MPI_Open_port(MPI_INFO_NULL, port));
        snprintf(command, sizeof command, "\"$MPIEXEC\" -n 2 \"$PROGRAM\" %d 2>client.log", size);
        CHECK((client = popen(command, "w")));
        CHECK(fprintf(client, "%s\n", port) > 0 && fflush(client) == 0);
    }
    OK(MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter));
    check_intercomm(inter, 2, 0);
    if (rank == 0) {
        OK(MPI_Irecv(data, COUNT, MPI_INT, 1, 0, inter, &request));
        OK(MPI_Request_free(&request));
    }
    OK(MPI_Comm_disconnect(&inter));
    if (rank == 0) {
        CHECK_EQ(data[COUNT - 1], 17);
        int status = pclose(client);
        CHECK_EQ(WEXITSTATUS(status), 3);
    }
    OK(MPI_Barrier(MPI_COMM_WORLD));
    return finish();
}
