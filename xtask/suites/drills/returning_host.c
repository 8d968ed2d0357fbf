/* Rank 2 is alone on its host, and stops its daemon. Once the others have given it up, it sends to
 * them, revokes their communicator and aborts. They must notice none of that. Files tell each side
 * how far the other is. */
#include <mpi.h>

#include <assert.h>
#include <fcntl.h>
#include <mpi-ext.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static void come_back(void)
{
    int word = 7;
    pid_t daemon = getppid();
    /* This outlasts the rank, so that the daemon can go. */
    if (fork() == 0) {
        setsid();
        while (access("aborting", F_OK) && !access("agent", F_OK))
            usleep(10000);
        usleep(300000);
        kill(daemon, SIGCONT);
        _exit(0);
    }
    kill(daemon, SIGSTOP);
    while (access("lost0", F_OK) || access("lost1", F_OK))
        usleep(10000);
    MPI_Request request;
    for (int to = 0; to < 2; to++) {
        MPI_Isend(&word, 1, MPI_INT, to, 0, MPI_COMM_WORLD, &request);
        MPI_Request_free(&request);
    }
    MPIX_Comm_revoke(MPI_COMM_WORLD);
    creat("aborting", 0600);
    MPI_Abort(MPI_COMM_WORLD, 9);
}

int main(void)
{
    int rank, word = 1, flag;
    MPI_Comm survivors;
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPIX_Comm_agree(MPI_COMM_WORLD, &word);
    if (rank == 2) {
        /* The answer comes from mpiexec, which therefore knows that this rank has started. */
        char port[MPI_MAX_PORT_NAME];
        MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
        MPI_Lookup_name("nothing", MPI_INFO_NULL, port);
        come_back();
    }
    int code = MPI_Recv(&word, 1, MPI_INT, 2, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    assert(code == MPIX_ERR_PROC_FAILED);
    MPIX_Comm_ack_failed(MPI_COMM_WORLD, 1, &flag);
    creat(rank ? "lost1" : "lost0", 0600);
    for (int left = 60; left > 0; left -= !access("aborting", F_OK)) {
        code = MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
        assert(code == MPI_SUCCESS && !flag);
        usleep(10000);
    }
    code = MPIX_Comm_shrink(MPI_COMM_WORLD, &survivors);
    code |= MPI_Allreduce(MPI_IN_PLACE, &word, 1, MPI_INT, MPI_SUM, survivors);
    code |= MPIX_Comm_is_revoked(MPI_COMM_WORLD, &flag);
    assert(code == MPI_SUCCESS && word == 2 && !flag);
    MPI_Finalize();
    puts("finished");
    return 0;
}
