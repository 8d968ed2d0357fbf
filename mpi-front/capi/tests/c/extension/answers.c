// The MPIX_ functions of prebuilt programs resolve. There is no GPU, and nothing has failed.
// ranks: 3
// transports: shm
#include "check.h"

int MPIX_Query_cuda_support(void), MPIX_Query_hip_support(void);
int MPIX_Query_rocm_support(void), MPIX_Query_ze_support(void);
int MPIX_GPU_query_support(int, int *);
int MPIX_Comm_is_revoked(MPI_Comm, int *), MPIX_Comm_shrink(MPI_Comm, MPI_Comm *);
int MPIX_Comm_failure_ack(MPI_Comm), MPIX_Comm_failure_get_acked(MPI_Comm, MPI_Group *);
int MPIX_Comm_get_failed(MPI_Comm, MPI_Group *), MPIX_Comm_ack_failed(MPI_Comm, int, int *);
int MPIX_Comm_agree(MPI_Comm, int *), MPIX_Comm_iagree(MPI_Comm, int *, MPI_Request *);

int main(void)
{
    int answers[3] = {1, 1, 1}, likeness;
    MPI_Group failed, acknowledged;
    MPI_Comm comm;
    MPI_Request request;
    CHECK(!MPIX_Query_cuda_support() && !MPIX_Query_hip_support());
    CHECK(!MPIX_Query_rocm_support() && !MPIX_Query_ze_support());
    OK(MPIX_GPU_query_support(0, &answers[0]));
    start();
    return_errors();
    OK(MPIX_Comm_shrink(MPI_COMM_WORLD, &comm));
    OK(MPI_Comm_compare(comm, MPI_COMM_WORLD, &likeness));
    CHECK_EQ(likeness, MPI_CONGRUENT);
    OK(MPIX_Comm_is_revoked(comm, &answers[1]));
    OK(MPIX_Comm_failure_ack(comm));
    OK(MPIX_Comm_ack_failed(comm, size, &answers[2]));
    CHECK(!answers[0] && !answers[1] && !answers[2]);
    OK(MPIX_Comm_get_failed(comm, &failed));
    OK(MPIX_Comm_failure_get_acked(comm, &acknowledged));
    CHECK(failed == MPI_GROUP_EMPTY && acknowledged == MPI_GROUP_EMPTY);

    int flags[] = {~(1 << rank), ~(16 << rank)};
    /* Agreements are not ordered against other collectives. */
    if (rank == 0)
        OK(MPI_Barrier(comm));
    OK(MPIX_Comm_iagree(comm, &flags[0], &request));
    if (rank != 0)
        OK(MPI_Barrier(comm));
    OK(MPIX_Comm_agree(comm, &flags[1]));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK(flags[0] == ~0x7 && flags[1] == ~0x70);
#ifdef ABI_OPENMPI
    CHECK_CLASS(MPI_ERR_REVOKED, MPI_ERR_REVOKED);
#elif defined(ABI_MPICH)
    CHECK_CLASS(MPIX_ERR_PROC_FAILED, MPIX_ERR_PROC_FAILED);
#endif
#ifdef MPIX_C_FLOAT16
    unsigned short half = 0x3c00;
    OK(MPI_Allreduce(MPI_IN_PLACE, &half, 1, MPIX_C_FLOAT16, MPI_SUM, comm));
    CHECK_EQ(half, 0x4200); /* 1 + 1 + 1 */
#endif
#ifdef ABI_OPENMPI
    int MPIX_Bcast_init(void *, int, MPI_Datatype, int, MPI_Comm, MPI_Info, MPI_Request *);
    int value = rank;
    OK(MPIX_Bcast_init(&value, 1, MPI_INT, 2, comm, MPI_INFO_NULL, &request));
    OK(MPI_Start(&request));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK_EQ(value, 2);
#endif
    return finish();
}
