// No local call waits for a peer, even without eager credit: rank 1 is stopped meanwhile.
// abis: standard
// env: MUSTER_EAGER_CREDIT=0
#define _GNU_SOURCE
#include <signal.h>

#include "pattern.h"

/* More packets than a transport holds. */
enum { ROUNDS = 1000, KINDS = 5 };

static int out[ROUNDS], in[KINDS][ROUNDS];
static MPI_Request requests[3 * ROUNDS + 1];
static char space[2 * ROUNDS * (sizeof(int) + MPI_BSEND_OVERHEAD)];

static void start_everything(void)
{
    MPI_Request *partitioned = &requests[3 * ROUNDS], buffered;
    int flag;
    OK(MPI_Psend_init(out, ROUNDS, 1, MPI_INT, 1, 0, WORLD, MPI_INFO_NULL, partitioned));
    OK(MPI_Start(partitioned));
    for (int i = 0; i < ROUNDS; i++) {
        MPI_Request *three = &requests[3 * i];
        OK(MPI_Pready(i, *partitioned));
        OK(MPI_Bsend(&out[i], 1, MPI_INT, 1, 1, WORLD));
        OK(MPI_Ibsend(&out[i], 1, MPI_INT, 1, 2, WORLD, &buffered));
        OK(MPI_Wait(&buffered, MPI_STATUS_IGNORE));
        OK(MPI_Isend(&out[i], 1, MPI_INT, 1, 3, WORLD, &three[0]));
        OK(MPI_Isendrecv(&out[i], 1, MPI_INT, 1, 4, NULL, 0, MPI_INT, MPI_PROC_NULL, 0, WORLD,
                         &three[1]));
        OK(MPI_Buffer_iflush(&three[2]));
    }
    OK(MPI_Testall(LENGTH(requests), requests, &flag, MPI_STATUSES_IGNORE));
    CHECK(!flag);
}

int main(void)
{
    start();
    int process = getpid(), length;
    OK(MPI_Bcast(&process, 1, MPI_INT, 1, WORLD));
    OK(MPI_Barrier(WORLD));
    if (rank == 0) {
        void *address;
        fill(out, ROUNDS, 1);
        OK(MPI_Buffer_attach(space, sizeof space));
        CHECK_EQ(kill(process, SIGSTOP), 0);
        start_everything();
        CHECK_EQ(kill(process, SIGCONT), 0);
        OK(MPI_Send(NULL, 0, MPI_INT, 1, 9, WORLD));
        OK(MPI_Waitall(LENGTH(requests), requests, MPI_STATUSES_IGNORE));
        OK(MPI_Request_free(&requests[3 * ROUNDS]));
        OK(MPI_Buffer_detach(&address, &length));
    } else {
        OK(MPI_Recv(NULL, 0, MPI_INT, 0, 9, WORLD, MPI_STATUS_IGNORE));
        OK(MPI_Precv_init(in[0], ROUNDS, 1, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, requests));
        OK(MPI_Start(requests));
        for (int tag = KINDS - 1; tag > 0; tag--)
            for (int i = 0; i < ROUNDS; i++)
                OK(MPI_Recv(&in[tag][i], 1, MPI_INT, 0, tag, WORLD, MPI_STATUS_IGNORE));
        OK(MPI_Wait(requests, MPI_STATUS_IGNORE));
        OK(MPI_Request_free(requests));
        for (int kind = 0; kind < KINDS; kind++)
            expect_data(in[kind], ROUNDS, 1);
    }
    return finish();
}
