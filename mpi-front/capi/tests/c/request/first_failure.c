// A failure is reported although another operation of the same call cannot end yet.
// ranks: 1
// abis: standard
// transports: shm
// case: returned
// case: fatal
// status: 19
// stderr: request 1 failed with MPI_ERR_TRUNCATE
#include "../p2p/pattern.h"

static int out[LONGEST], in[LONGEST];

static void in_a_list(int failing, int is_polled)
{
    MPI_Request requests[2], send;
    MPI_Status statuses[2];
    int code, flag, lasting = 1 - failing;
    OK(MPI_Irecv(&in[0], 1, MPI_INT, 0, 0, WORLD, &requests[failing]));
    OK(MPI_Irecv(&in[1], 1, MPI_INT, 0, 1, WORLD, &requests[lasting]));
    OK(MPI_Isend(out, 2, MPI_INT, 0, 0, WORLD, &send));
    do
        code = is_polled ? MPI_Testall(2, requests, &flag, statuses)
                         : MPI_Waitall(2, requests, statuses);
    while (is_polled && code == MPI_SUCCESS);
    CHECK_CLASS(code, MPI_ERR_IN_STATUS);
    CHECK_CLASS(statuses[failing].MPI_ERROR, MPI_ERR_TRUNCATE);
    CHECK_EQ(statuses[lasting].MPI_ERROR, MPI_ERR_PENDING);
    CHECK(requests[failing] == MPI_REQUEST_NULL);
    OK(MPI_Wait(&send, MPI_STATUS_IGNORE));
    OK(MPI_Send(out, 1, MPI_INT, 0, 1, WORLD));
    OK(MPI_Waitall(2, requests, statuses));
    expect_status(&statuses[lasting], 0, 1, 1);
}

/* The send is not lost, though its buffer is reused before it matches. */
static void in_an_exchange(int is_blocking)
{
    MPI_Request send, both;
    int code;
    OK(MPI_Isend(out, 2, MPI_INT, 0, 0, WORLD, &send));
    int *data = fill(malloc(sizeof out), LONGEST, 3);
    if (is_blocking) {
        code = MPI_Sendrecv(data, LONGEST, MPI_INT, 0, 1, in, 1, MPI_INT, 0, 0, WORLD,
                            MPI_STATUS_IGNORE);
    } else {
        OK(MPI_Isendrecv(data, LONGEST, MPI_INT, 0, 1, in, 1, MPI_INT, 0, 0, WORLD, &both));
        code = MPI_Wait(&both, MPI_STATUS_IGNORE);
    }
    CHECK_CLASS(code, MPI_ERR_TRUNCATE);
    fill(data, LONGEST, 4);
    OK(MPI_Recv(in, LONGEST, MPI_INT, 0, 1, WORLD, MPI_STATUS_IGNORE));
    expect_data(in, LONGEST, 3);
    OK(MPI_Wait(&send, MPI_STATUS_IGNORE));
    free(data);
}

int main(int argc, char **argv)
{
    start();
    if (argc < 2 || strcmp(argv[1], "fatal") != 0)
        return_errors();
    for (int variant = 0; variant < 2; variant++) {
        in_a_list(1, variant);
        in_a_list(0, variant);
        in_an_exchange(variant);
    }
    return finish();
}
