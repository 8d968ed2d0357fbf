/* Checks that an intercommunicator works. */
#include "check.h"

/* Every pair trades a value, and the merged communicator has all members. */
static inline void check_intercomm(MPI_Comm inter, int expected_remote_size, int is_high)
{
    int is_inter, own, local_size, remote_size, merged_rank, members = 1;
    OK(MPI_Comm_test_inter(inter, &is_inter));
    CHECK(is_inter);
    OK(MPI_Comm_rank(inter, &own));
    OK(MPI_Comm_size(inter, &local_size));
    OK(MPI_Comm_remote_size(inter, &remote_size));
    CHECK_EQ(remote_size, expected_remote_size);

    int sent[remote_size], received[remote_size];
    for (int peer = 0; peer < remote_size; peer++)
        sent[peer] = 100 * own + peer;
    OK(MPI_Alltoall(sent, 1, MPI_INT, received, 1, MPI_INT, inter));
    for (int peer = 0; peer < remote_size; peer++)
        CHECK_EQ(received[peer], 100 * peer + own);

    MPI_Comm merged;
    OK(MPI_Intercomm_merge(inter, is_high, &merged));
    OK(MPI_Comm_rank(merged, &merged_rank));
    CHECK_EQ(merged_rank, is_high ? remote_size + own : own);
    OK(MPI_Allreduce(MPI_IN_PLACE, &members, 1, MPI_INT, MPI_SUM, merged));
    CHECK_EQ(members, local_size + remote_size);
    OK(MPI_Comm_disconnect(&merged));
}

static inline MPI_Info info_with(const char *key, const char *value)
{
    MPI_Info info;
    OK(MPI_Info_create(&info));
    OK(MPI_Info_set(info, key, value));
    return info;
}
