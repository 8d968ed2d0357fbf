// Each mode of sending, in each form, around a ring.
// ranks: 1 3
#include "pattern.h"
#include <limits.h>

static int out[LONGEST], in[LONGEST + 1], next, previous, seed;

/* Posts the receive, and learns that the next rank has too, as a ready send needs. */
static MPI_Request prepare(int count)
{
    MPI_Request request;
    OK(MPI_Irecv(in, count + 1, MPI_INT, previous, INT_MAX, WORLD, &request));
    OK(MPI_Sendrecv(NULL, 0, MPI_INT, previous, 0, NULL, 0, MPI_INT, next, 0, WORLD,
                    MPI_STATUS_IGNORE));
    fill(out, count, ++seed + rank);
    return request;
}

static void conclude(MPI_Request receive, int count)
{
    MPI_Status status;
    OK(MPI_Wait(&receive, &status));
    expect_status(&status, previous, INT_MAX, count);
    expect_data(in, count, seed + previous);
}

#define MODE(blocking, nonblocking, persistent)                                                    \
    for (int i = 0; i < LENGTH(lengths); i++) {                                                    \
        int count = lengths[i];                                                                    \
        MPI_Request send, receive = prepare(count);                                                \
        OK(blocking(out, count, MPI_INT, next, INT_MAX, WORLD));                                   \
        conclude(receive, count);                                                                  \
        receive = prepare(count);                                                                  \
        OK(nonblocking(out, count, MPI_INT, next, INT_MAX, WORLD, &send));                         \
        OK(MPI_Wait(&send, MPI_STATUS_IGNORE));                                                    \
        CHECK(send == MPI_REQUEST_NULL);                                                           \
        conclude(receive, count);                                                                  \
        OK(persistent(out, count, MPI_INT, next, INT_MAX, WORLD, &send));                          \
        for (int round = 0; round < 2; round++) {                                                  \
            receive = prepare(count);                                                              \
            OK(MPI_Start(&send));                                                                  \
            OK(MPI_Wait(&send, MPI_STATUS_IGNORE));                                                \
            conclude(receive, count);                                                              \
        }                                                                                          \
        OK(MPI_Request_free(&send));                                                               \
    }

#define RECEIVES(blocking, nonblocking, persistent)                                                \
    OK(MPI_Barrier(WORLD));                                                                        \
    for (int i = 0; i < LENGTH(lengths); i++) {                                                    \
        int count = lengths[i];                                                                    \
        MPI_Request sends[3], receive;                                                             \
        MPI_Status status;                                                                         \
        fill(out, count, rank);                                                                    \
        for (int tag = 0; tag < 3; tag++)                                                          \
            OK(MPI_Isend(out, count, MPI_INT, next, tag, WORLD, &sends[tag]));                     \
        for (int form = 0; form < 3; form++) {                                                     \
            memset(in, 0, sizeof in);                                                              \
            if (form == 0) {                                                                       \
                OK(blocking(in, count, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status));     \
            } else if (form == 1) {                                                                \
                OK(nonblocking(in, count, MPI_INT, previous, MPI_ANY_TAG, WORLD, &receive));       \
                OK(MPI_Wait(&receive, &status));                                                   \
            } else {                                                                               \
                OK(persistent(in, count, MPI_INT, MPI_ANY_SOURCE, 2, WORLD, &receive));            \
                OK(MPI_Startall(1, &receive));                                                     \
                OK(MPI_Wait(&receive, &status));                                                   \
                OK(MPI_Request_free(&receive));                                                    \
            }                                                                                      \
            expect_status(&status, previous, form, count);                                         \
            expect_data(in, count, previous);                                                      \
        }                                                                                          \
        MPI_Status ignored[3];                                                                     \
        OK(MPI_Waitall(3, sends, ignored));                                                        \
    }

#define EXCHANGES(sendrecv, replace, last, complete)                                               \
    OK(MPI_Barrier(WORLD));                                                                        \
    for (int i = 0; i < LENGTH(lengths); i++) {                                                    \
        int count = lengths[i];                                                                    \
        fill(out, count, rank);                                                                    \
        OK(sendrecv(out, count, MPI_INT, next, 4, in, count, MPI_INT, previous, 4, WORLD, last));  \
        OK(complete);                                                                              \
        expect_status(&status, previous, 4, count);                                                \
        expect_data(in, count, previous);                                                          \
        OK(replace(out, count, MPI_INT, previous, 5, next, 5, WORLD, last));                       \
        OK(complete);                                                                              \
        expect_status(&status, next, 5, count);                                                    \
        expect_data(out, count, next);                                                             \
    }

static void synchronous_send_waits_for_its_receive(void)
{
    MPI_Request request;
    int done = 1;
    OK(MPI_Issend(&rank, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &request));
    OK(MPI_Test(&request, &done, MPI_STATUS_IGNORE));
    CHECK(!done);
    OK(MPI_Recv(in, 1, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
}

static void null_process(void)
{
    MPI_Request request;
    MPI_Status status;
    OK(MPI_Ssend(out, 3, MPI_INT, MPI_PROC_NULL, 1, WORLD));
    OK(MPI_Recv(in, 3, MPI_INT, MPI_PROC_NULL, 1, WORLD, &status));
    expect_status(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    OK(MPI_Irecv(in, 3, MPI_INT, MPI_PROC_NULL, 1, WORLD, &request));
    OK(MPI_Wait(&request, &status));
    expect_status(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
}

int main(void)
{
    static char space[4 * sizeof out];
    MPI_Status status;
    start();
    next = (rank + 1) % size, previous = (rank + size - 1) % size;
    OK(MPI_Buffer_attach(space, sizeof space));
    MODE(MPI_Send, MPI_Isend, MPI_Send_init)
    MODE(MPI_Ssend, MPI_Issend, MPI_Ssend_init)
    MODE(MPI_Rsend, MPI_Irsend, MPI_Rsend_init)
    MODE(MPI_Bsend, MPI_Ibsend, MPI_Bsend_init)
#if MPI_VERSION >= 4
    MODE(MPI_Send_c, MPI_Isend_c, MPI_Send_init_c)
    MODE(MPI_Ssend_c, MPI_Issend_c, MPI_Ssend_init_c)
    MODE(MPI_Rsend_c, MPI_Irsend_c, MPI_Rsend_init_c)
    MODE(MPI_Bsend_c, MPI_Ibsend_c, MPI_Bsend_init_c)
    RECEIVES(MPI_Recv_c, MPI_Irecv_c, MPI_Recv_init_c)
    MPI_Request request;
    EXCHANGES(MPI_Sendrecv_c, MPI_Sendrecv_replace_c, &status, MPI_SUCCESS)
    EXCHANGES(MPI_Isendrecv, MPI_Isendrecv_replace, &request, MPI_Wait(&request, &status))
    EXCHANGES(MPI_Isendrecv_c, MPI_Isendrecv_replace_c, &request, MPI_Wait(&request, &status))
#endif
    EXCHANGES(MPI_Sendrecv, MPI_Sendrecv_replace, &status, MPI_SUCCESS)
    RECEIVES(MPI_Recv, MPI_Irecv, MPI_Recv_init)
    synchronous_send_waits_for_its_receive();
    null_process();
    return finish();
}
