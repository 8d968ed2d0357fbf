/* A correct program, in which the library's thread and two of the program's own move each other's
 * data. It runs on one rank or two. An argument names a mistake to make. */
#include "check.h"
#include <pthread.h>

enum { COUNT = 50000, ROUNDS = 20 };

static int handed_over, unguarded, is_racing, *volatile nowhere;

static void *exchange(void *argument)
{
    int tag = *(int *)argument;
    if (is_racing)
        unguarded = tag;
    for (int round = 0; round < ROUNDS; round++) {
        int *in = malloc(1000 * sizeof *in), out[1000] = {round};
        OK(MPI_Sendrecv(out, 1000, MPI_INT, size - 1 - rank, tag, in, 1000, MPI_INT,
                        size - 1 - rank, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
        CHECK_EQ(in[0], round);
        free(in);
    }
    /* Only the message orders the two accesses. */
    if (tag == 1) {
        handed_over = 7;
        OK(MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF));
    } else {
        OK(MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE));
        CHECK_EQ(handed_over, 7);
    }
    return NULL;
}

/* Uninitialised bytes, such as a struct's padding, pass through memory that other ranks write
 * later. */
static void send_garbage_and_data(void)
{
    char *garbage = malloc(1000), *all = malloc(2000), zeros[1000] = {0};
    for (int round = 0; round < 40; round++) {
        // cppcheck-suppress uninitdata
        OK(MPI_Bcast(round % 2 ? garbage : zeros, 1000, MPI_CHAR, round / 2 % size,
                     MPI_COMM_WORLD));
        OK(MPI_Allgather(round % 3 ? zeros : garbage, 1000, MPI_CHAR, all, 1000, MPI_CHAR,
                         MPI_COMM_WORLD));
        CHECK(zeros[7] == 0 && (round % 3 == 0 || all[1000 * (size - 1 - rank)] == 0));
    }
    free(garbage);
    free(all);
}

int main(int argc, char **argv)
{
    const char *mistake = argc > 1 ? argv[1] : "";
    int *in = malloc(COUNT * sizeof *in), *out = calloc(COUNT, sizeof *out), tags[] = {1, 2};
    MPI_Request requests[2];
    pthread_t thread;
    start_threads(MPI_THREAD_MULTIPLE);
    out[COUNT - 1] = 1;
    OK(MPI_Irecv(in, COUNT, MPI_INT, size - 1 - rank, 0, MPI_COMM_WORLD, &requests[0]));
    OK(MPI_Isend(out, COUNT, MPI_INT, size - 1 - rank, 0, MPI_COMM_WORLD, &requests[1]));
    usleep(100000);
    OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    OK(MPI_Allreduce(MPI_IN_PLACE, in, COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD));
    CHECK_EQ(in[COUNT - 1], size);

    send_garbage_and_data();

    /* A failure reads the clock, which Valgrind provides without a vDSO. */
    return_errors();
    CHECK_CLASS(MPI_Send(NULL, 0, MPI_INT, size, 0, MPI_COMM_WORLD), MPI_ERR_RANK);

    is_racing = strcmp(mistake, "race") == 0;
    pthread_create(&thread, NULL, exchange, &tags[0]);
    exchange(&tags[1]);
    pthread_join(thread, NULL);
    if (strcmp(mistake, "overrun") == 0)
        printf("%d\n", in[COUNT + rank]);
    free(in);
    free(out);
    if (strcmp(mistake, "abort") == 0)
        MPI_Abort(MPI_COMM_WORLD, 7);
    if (strcmp(mistake, "crash") == 0)
        *nowhere = 1;
    return finish();
}
