// Two one-rank jobs join through a socket, which they can use again afterwards.
// ranks: 0
// transports: shm
#include <sys/socket.h>
#include <sys/wait.h>

#include "groups.h"

int main(void)
{
    int ends[2], closed[2], status;
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    pid_t child = fork();
    int is_child = child == 0, own = ends[is_child];
    char letter = "pc"[is_child];
    MPI_Comm inter;
    close(ends[!is_child]);
    start();
    OK(MPI_Comm_join(own, &inter));
    CHECK(write(own, &letter, 1) == 1 && read(own, &letter, 1) == 1);
    CHECK_EQ(letter, "cp"[is_child]);
    check_intercomm(inter, 1, is_child);
    OK(MPI_Comm_disconnect(&inter));

    return_errors();
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, closed) == 0 && close(closed[1]) == 0);
    CHECK_CLASS(MPI_Comm_join(closed[0], &inter), MPI_ERR_OTHER);
    CHECK_CLASS(MPI_Comm_join(-1, &inter), MPI_ERR_ARG);
    finish();
    CHECK(is_child || (waitpid(child, &status, 0) == child && status == 0));
    return 0;
}
