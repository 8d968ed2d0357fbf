// The first send to a peer, and progress after it, do not wait for the launcher to give its
// address.
// abis: standard
// transports: tcp ofi
#include "check.h"

#include <signal.h>

static volatile sig_atomic_t was_blocked;

static void resume_launcher(int signal)
{
    (void)signal;
    was_blocked = 1;
    kill(getppid(), SIGCONT);
}

static int launcher_is_stopped(void)
{
    char command[64], state = 0;
    snprintf(command, sizeof command, "ps -o stat= -p %d", (int)getppid());
    FILE *listing = popen(command, "r");
    CHECK(listing);
    CHECK_EQ(fscanf(listing, " %c", &state), 1);
    pclose(listing);
    /* The second is for a process that is traced. */
    return state == 'T' || state == 't';
}

int main(void)
{
    start();
    int value = 0;
    if (rank == 0) {
        MPI_Request request;
        CHECK(signal(SIGALRM, resume_launcher) != SIG_ERR);
        CHECK_EQ(kill(getppid(), SIGSTOP), 0);
        while (!launcher_is_stopped())
            usleep(1000);
        alarm(10);
        value = 42;
        OK(MPI_Isend(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &request));
        for (int round = 0, done; round < 20; round++) {
            OK(MPI_Test(&request, &done, MPI_STATUS_IGNORE));
            usleep(1000);
        }
        alarm(0);
        CHECK(!was_blocked);
        CHECK_EQ(kill(getppid(), SIGCONT), 0);
        OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    } else if (rank == 1) {
        OK(MPI_Recv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
        CHECK_EQ(value, 42);
    }
    return finish();
}
