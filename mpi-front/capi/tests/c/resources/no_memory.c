// Where the address space has no room for a temporary, a call gives MPI_ERR_NO_MEM. A buffered send
// needs none.
// ranks: 1
// abis: standard
// transports: shm
#include <sys/resource.h>

#include "address_space.h"
#include "check.h"

#define SELF MPI_COMM_SELF

/* 80 MiB of ints, which is more than an arena of malloc can have in reserve. */
enum { COUNT = 20 << 20, BYTES = COUNT * (int)sizeof(int) };

static void leave_room(long bytes)
{
    struct rlimit limit;
    CHECK_EQ(getrlimit(RLIMIT_AS, &limit), 0);
    limit.rlim_cur = mapped_bytes() + bytes;
    CHECK_EQ(setrlimit(RLIMIT_AS, &limit), 0);
}

static void messages(int *data, void *space)
{
    MPI_Request request;
    int length;
    CHECK_CLASS(MPI_Sendrecv_replace(data, COUNT, MPI_INT, 0, 0, 0, 0, SELF, MPI_STATUS_IGNORE),
                MPI_ERR_NO_MEM);
    CHECK_CLASS(MPI_Isendrecv_replace(data, COUNT, MPI_INT, 0, 0, 0, 0, SELF, &request),
                MPI_ERR_NO_MEM);
    OK(MPI_Comm_attach_buffer(SELF, MPI_BUFFER_AUTOMATIC, 0));
    CHECK_CLASS(MPI_Bsend(data, COUNT, MPI_INT, 0, 0, SELF), MPI_ERR_NO_MEM);
    void *automatic;
    OK(MPI_Comm_detach_buffer(SELF, &automatic, &length));

    OK(MPI_Buffer_attach(space, BYTES + MPI_BSEND_OVERHEAD));
    data[COUNT - 1] = 7;
    OK(MPI_Bsend(data, COUNT, MPI_INT, 0, 0, SELF));
    data[COUNT - 1] = 0;
    OK(MPI_Recv(data, COUNT, MPI_INT, 0, 0, SELF, MPI_STATUS_IGNORE));
    CHECK_EQ(data[COUNT - 1], 7);
    data[COUNT - 1] = 0;
    OK(MPI_Buffer_detach(&space, &length));
}

static void arrays(int *zeros)
{
    MPI_Datatype type;
    MPI_Group group, part;
    MPI_Comm graph;
    int degree = COUNT;
    CHECK_CLASS(MPI_Type_indexed(COUNT, zeros, zeros, MPI_INT, &type), MPI_ERR_NO_MEM);
    CHECK_CLASS(MPI_Type_create_indexed_block(COUNT, 1, zeros, MPI_INT, &type), MPI_ERR_NO_MEM);
    OK(MPI_Comm_group(SELF, &group));
    CHECK_CLASS(MPI_Group_incl(group, COUNT, zeros, &part), MPI_ERR_NO_MEM);
    CHECK_CLASS(MPI_Group_translate_ranks(group, COUNT, zeros, group, zeros), MPI_ERR_NO_MEM);
    OK(MPI_Group_free(&group));
    CHECK_CLASS(
        MPI_Dist_graph_create(SELF, 1, zeros, &degree, zeros, zeros, MPI_INFO_NULL, 0, &graph),
        MPI_ERR_NO_MEM);

    /* The arguments fit here, and the runs of the type do not. */
    MPI_Datatype sparse;
    OK(MPI_Type_vector(8, 1, 2, MPI_INT, &sparse));
    CHECK_CLASS(MPI_Type_create_indexed_block(600000, 1, zeros, sparse, &type), MPI_ERR_NO_MEM);
    OK(MPI_Type_free(&sparse));
}

int main(void)
{
    start();
    return_errors();
    int *data = calloc(COUNT, sizeof(int));
    void *space = malloc(BYTES + MPI_BSEND_OVERHEAD);
    CHECK(data && space);
    leave_room(32 << 20);
    messages(data, space);
    arrays(data);
    free(space);
    free(data);
    return finish();
}
