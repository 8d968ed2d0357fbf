/* Spawns a child that fails in the way that its argument names, and waits for it. */
#include "check.h"

int main(int argc, char **argv)
{
    if (argc > 2 && strcmp(argv[1], "never-starts") == 0)
        return 7;
    MPI_Comm others;
    start();
    OK(MPI_Comm_get_parent(&others));
    if (others != MPI_COMM_NULL) {
        if (strcmp(argv[1], "aborts") == 0)
            MPI_Abort(MPI_COMM_WORLD, 7);
        _exit(7);
    }
    return_errors();
    int code = MPI_Comm_spawn(argv[0], (char *[]){argv[1], "child", NULL}, 1, MPI_INFO_NULL, 0,
                              MPI_COMM_WORLD, &others, MPI_ERRCODES_IGNORE);
    if (code != MPI_SUCCESS) {
        CHECK_CLASS(code, MPI_ERR_SPAWN);
        return 2;
    }
    MPI_Recv(NULL, 0, MPI_INT, 0, 0, others, MPI_STATUS_IGNORE);
    FAIL("the child sent nothing");
}
