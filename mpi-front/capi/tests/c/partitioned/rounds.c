// Partitions arrive one by one, whatever their order and however each end divides the buffer.
// abis: standard mpich
#include "check.h"

#define WORLD MPI_COMM_WORLD

#ifdef ABI_MPICH /* Its header lacks these twins. */
#define MPI_Psend_init_c MPI_Psend_init
#define MPI_Precv_init_c MPI_Precv_init
#endif

static int arrived(MPI_Request request, int partition)
{
    int flag;
    OK(MPI_Parrived(request, partition, &flag));
    return flag;
}

static void finish_round(MPI_Request *request, int source, int tag, int count)
{
    MPI_Status status;
    int received;
    OK(MPI_Wait(request, &status));
    OK(MPI_Get_count(&status, MPI_INT, &received));
    CHECK(status.MPI_SOURCE == source && status.MPI_TAG == tag && received == count);
}

/* Six partitions of `each` ints become three, which take every other int of their buffer. */
static void divided_differently(int each)
{
    int *data = calloc(12 * each, sizeof(int));
    MPI_Datatype spaced;
    MPI_Request request;
    OK(MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced));
    OK(MPI_Type_commit(&spaced));
    OK(rank == 0 ? MPI_Psend_init(data, 6, each, MPI_INT, 1, 4, WORLD, MPI_INFO_NULL, &request)
                 : MPI_Precv_init(data, 3, 2 * each, spaced, 0, 4, WORLD, MPI_INFO_NULL, &request));
    OK(MPI_Type_free(&spaced));
    for (int round = 1; round <= 3; round++) {
        OK(MPI_Start(&request));
        if (rank == 0) {
            for (int i = 0; i < 6 * each; i++)
                data[i] = i + round;
            OK(MPI_Pready_list(3, (int[]){5, 0, 4}, request));
            OK(MPI_Barrier(WORLD));
            OK(MPI_Pready_range(2, 3, request));
            OK(MPI_Pready(1, request));
            OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
            continue;
        }
        while (!arrived(request, 2))
            continue;
        CHECK_EQ(data[12 * each - 2], 6 * each - 1 + round);
        CHECK(!arrived(request, 0) && !arrived(request, 1));
        OK(MPI_Barrier(WORLD));
        finish_round(&request, 0, 4, 6 * each);
        CHECK(arrived(request, 0));
        for (int i = 0; i < 12 * each; i++)
            CHECK_EQ(data[i], i % 2 ? 0 : i / 2 + round);
    }
    OK(MPI_Request_free(&request));
    free(data);
}

/* Ends match in the order in which they were made, and never match a plain message. */
static void matching(void)
{
    int values[3] = {0}, seen;
    MPI_Request requests[3];
    for (int i = 0; i < 3; i++)
        OK(rank == 0 ? MPI_Psend_init_c(&values[i], 1, 1, MPI_INT, 1, 0, WORLD, MPI_INFO_NULL,
                                        &requests[i])
                     : MPI_Precv_init_c(&values[i], 1, 1, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL,
                                        &requests[i]));
    OK(MPI_Request_free(&requests[0]));
    for (int i = 2; i > 0 && rank == 0; i--) {
        values[i] = i;
        OK(MPI_Start(&requests[i]));
        OK(MPI_Pready(0, requests[i]));
    }
    OK(MPI_Barrier(WORLD));
    OK(MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &seen, MPI_STATUS_IGNORE));
    CHECK(!seen);
    if (rank == 1)
        OK(MPI_Startall(2, requests + 1));
    for (int i = 1; i < 3; i++) {
        OK(MPI_Wait(&requests[i], MPI_STATUS_IGNORE));
        CHECK_EQ(values[i], i);
        OK(MPI_Request_free(&requests[i]));
    }
}

static void edges(void)
{
    int out[4] = {1, 2, 3, 4}, in[4] = {0};
    MPI_Request send, receive;
    OK(MPI_Psend_init(out, 2, 2, MPI_INT, rank, 0, WORLD, MPI_INFO_NULL, &send));
    OK(MPI_Precv_init(in, 1, 3, MPI_INT, rank, 0, WORLD, MPI_INFO_NULL, &receive));
    CHECK_CLASS(MPI_Pready(0, send), MPI_ERR_REQUEST);
    OK(MPI_Start(&send));
    OK(MPI_Start(&receive));
    CHECK_CLASS(MPI_Pready(0, receive), MPI_ERR_REQUEST);
    CHECK_CLASS(MPI_Parrived(send, 0, in), MPI_ERR_REQUEST);
    CHECK_CLASS(MPI_Pready(2, send), MPI_ERR_ARG);
    OK(MPI_Pready(1, send));
    CHECK_CLASS(MPI_Pready_range(0, 1, send), MPI_ERR_ARG);
    OK(MPI_Pready(0, send));
    OK(MPI_Wait(&send, MPI_STATUS_IGNORE));
    CHECK_CLASS(MPI_Wait(&receive, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
    CHECK(in[2] == 3 && in[3] == 0);
    OK(MPI_Request_free(&send));
    OK(MPI_Request_free(&receive));

    for (int nobody = 0; nobody < 2; nobody++) {
        int other = nobody ? MPI_PROC_NULL : rank;
        OK(MPI_Psend_init(out, 2, nobody, MPI_INT, other, 0, WORLD, MPI_INFO_NULL, &send));
        OK(MPI_Precv_init(in, 0, 1, MPI_INT, other, 0, WORLD, MPI_INFO_NULL, &receive));
        OK(MPI_Start(&send));
        OK(MPI_Start(&receive));
        OK(MPI_Pready_range(0, 1, send));
        OK(MPI_Wait(&send, MPI_STATUS_IGNORE));
        finish_round(&receive, other, nobody ? MPI_ANY_TAG : 0, 0);
        OK(MPI_Request_free(&send));
        OK(MPI_Request_free(&receive));
    }
}

int main(void)
{
    start();
    divided_differently(1);
    divided_differently(100000);
    matching();
    return_errors();
    edges();
    return finish();
}
