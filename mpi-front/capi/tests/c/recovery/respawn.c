// Survivors replace the dead, although the first replacement dies before it has started.
// ranks: 3
// env: MUSTER_FT=on
// stderr: mpiexec: spawned job 1 could not start: rank 0 of spawned job 1
// stderr: mpiexec: rank 0 of spawned job 2
#include "ulfm.h"

static MPI_Comm merge(MPI_Comm inter, int is_new)
{
    MPI_Comm whole;
    int one = 1, sum;
    OK(MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN));
    OK(MPI_Intercomm_merge(inter, is_new, &whole));
    OK(MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, whole));
    CHECK_EQ(sum, 4);
    return whole;
}

/* A member of the other job dies. */
static void lose_a_replacement(MPI_Comm inter, int is_new)
{
    MPI_Comm whole = merge(inter, is_new), rest, smaller_inter;
    int flag = 1, remote;
    MPIX_Comm_agree(whole, &flag);
    if (is_new && rank == 0)
        raise(SIGKILL);
    FAILS(MPI_Barrier(whole));
    OK(MPIX_Comm_shrink(whole, &rest));
    OK(MPIX_Comm_shrink(inter, &smaller_inter));
    OK(MPI_Comm_remote_size(smaller_inter, &remote));
    CHECK(size_of(rest) == 3 && remote == (is_new ? 2 : 1));
    OK(MPI_Barrier(smaller_inter));
    OK(MPI_Comm_disconnect(&inter));
}

int main(int argc, char **argv)
{
    MPI_Comm inter, survivors;
    char *doomed[] = {"doomed", NULL};
    if (argc > 1)
        raise(SIGKILL);
    start();
    return_errors();
    OK(MPI_Comm_get_parent(&inter));
    if (inter != MPI_COMM_NULL) {
        lose_a_replacement(inter, 1);
        return finish();
    }
    lose(0);
    await_deaths(MPI_COMM_WORLD, 1);
    OK(MPIX_Comm_shrink(MPI_COMM_WORLD, &survivors));
    CHECK_CLASS(MPI_Comm_spawn(argv[0], doomed, 1, MPI_INFO_NULL, 0, survivors, &inter,
                               MPI_ERRCODES_IGNORE),
                MPI_ERR_SPAWN);
    OK(MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, survivors, &inter,
                      MPI_ERRCODES_IGNORE));
    lose_a_replacement(inter, 0);
    return finish();
}
