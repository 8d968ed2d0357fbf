// MPI and OpenSHMEM start and end in any order, OpenSHMEM more than once, and a tool can intercept
// it.
// ranks: 0 3
// abis: standard openmpi
// case: mpi shmem use end_shmem end_mpi
// case: shmem mpi use end_shmem use end_mpi
// case: mpi shmem end_mpi use end_shmem
// case: shmem shmem end_shmem use end_shmem mpi shmem use end_shmem end_mpi
// case: start_pes start_pes use
// case: shmem use
#include "symmetric.h"
#include <pshmem.h>

static int word, barriers;

void shmem_barrier_all(void)
{
    barriers++;
    pshmem_barrier_all();
}

static void use_mpi(void)
{
    int own, sum;
    OK(MPI_Comm_rank(MPI_COMM_WORLD, &own));
    OK(MPI_Allreduce(&own, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD));
    CHECK(own == rank && sum == size * (size - 1) / 2);
}

static void use_shmem(int has_mpi)
{
    int *block = shmem_calloc(1, sizeof *block), before = barriers;
    note_place();
    word = 0;
    shmem_barrier_all();
    CHECK_EQ(barriers, before + 1);
    // It must arrive while this PE waits in MPI.
    shmem_int_p(&word, rank + 1, right);
    shmem_int_p(block, rank + 1, right);
    for (int turn = 0; turn < 2; turn++) {
        if (turn != (rank == 0))
            shmem_int_wait_until(&word, SHMEM_CMP_EQ, left + 1);
        else if (has_mpi && rank == 0)
            use_mpi();
    }
    if (has_mpi && rank > 0)
        use_mpi();
    shmem_barrier_all();
    CHECK(word == left + 1 && *block == word && _my_pe() == rank && _num_pes() == size);
}

int main(int argc, char **argv)
{
    int major, minor, starts = 0, has_mpi = 0;
    for (int i = 1; i < argc; i++) {
        if (!strcmp(argv[i], "mpi"))
            start(), has_mpi = 1;
        else if (!strcmp(argv[i], "end_mpi"))
            finish(), has_mpi = 0;
        else if (!strcmp(argv[i], "shmem"))
            start_shmem(), starts++;
        else if (!strcmp(argv[i], "start_pes"))
            start_pes(0), starts = 1;
        else if (!strcmp(argv[i], "end_shmem"))
            finish_shmem(), starts--;
        else if (starts)
            use_shmem(has_mpi);
        else
            use_mpi();
#if HAS_1_6
        int is_initialized;
        shmem_query_initialized(&is_initialized);
        CHECK_EQ(is_initialized, starts > 0);
#endif
    }
    shmem_pcontrol(1, "ignored");
    shmem_info_get_version(&major, &minor);
    CHECK(major == 1 && minor == 6);
    return 0;
}
