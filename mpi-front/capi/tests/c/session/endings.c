// A process whose sessions have all ended may end in any way, whatever the others still do.
// ranks: 4
// abis: standard
// case: _exit _exit _exit _exit
// case: _exit return exec return
// case: return world _exit world
// case: return reopen return return
// status: 1
// stderr: rank 1 on
// stderr: without calling MPI_Finalize
#include "check.h"

enum { COUNT = 1 << 18 };

static MPI_Comm communicator_of(MPI_Session session, const char *set)
{
    MPI_Group group;
    MPI_Comm comm;
    OK(MPI_Group_from_session_pset(session, set, &group));
    OK(MPI_Comm_create_from_group(group, set, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm));
    OK(MPI_Group_free(&group));
    return comm;
}

int main(int argc, char **argv)
{
    static int sent[COUNT], received[COUNT];
    MPI_Session session;
    MPI_Request request;
    OK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session));
    MPI_Comm comm = communicator_of(session, "mpi://WORLD");
    OK(MPI_Comm_rank(comm, &rank));
    OK(MPI_Comm_size(comm, &size));
    CHECK_EQ(argc, size + 1);
#define ENDS(way) (strcmp(argv[rank + 1], way) == 0)
    if (ENDS("world"))
        start();

    /* Even ranks are done with a send that its receiver has yet to ask for. */
    for (int i = 0; i < COUNT; i++)
        sent[i] = i;
    if (rank % 2 == 0) {
        OK(MPI_Isend(sent, COUNT, MPI_INT, rank + 1, 0, comm, &request));
        OK(MPI_Request_free(&request));
    } else {
        usleep(100000);
        OK(MPI_Recv(received, COUNT, MPI_INT, rank - 1, 0, comm, MPI_STATUS_IGNORE));
        CHECK(memcmp(sent, received, sizeof sent) == 0);
        usleep(100000);
    }
    OK(MPI_Comm_free(&comm));
    OK(MPI_Session_finalize(&session));

    if (ENDS("reopen"))
        OK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session));
    if (ENDS("exec"))
        CHECK_EQ(execlp("sleep", "sleep", "1", (char *)NULL), 0);
    if (ENDS("_exit") || ENDS("reopen"))
        _exit(0);
    return ENDS("world") ? finish() : 0;
}
