// Probes see a message without taking it; matched probes take it from everyone else.
#include "pattern.h"

static int data[LONGEST];

static void receive_claimed(int form, int count, MPI_Message *message, MPI_Status *status)
{
    MPI_Request request = MPI_REQUEST_NULL;
    switch (form) {
#if MPI_VERSION >= 4
    case 3:
        OK(MPI_Mrecv_c(data, count, MPI_INT, message, status));
        break;
    case 2:
        OK(MPI_Imrecv_c(data, count, MPI_INT, message, &request));
        break;
#endif
    case 1:
        OK(MPI_Imrecv(data, count, MPI_INT, message, &request));
        break;
    default:
        OK(MPI_Mrecv(data, count, MPI_INT, message, status));
    }
    if (request != MPI_REQUEST_NULL)
        OK(MPI_Wait(&request, status));
    CHECK(*message == MPI_MESSAGE_NULL);
}

static void receiver(int tag, int count)
{
    MPI_Message message;
    MPI_Status status;
    int found = 0;
    OK(MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status));
    expect_status(&status, 0, tag, count);
    OK(MPI_Iprobe(0, tag, WORLD, &found, &status));
    CHECK(found);
    if (tag % 2)
        OK(MPI_Mprobe(0, MPI_ANY_TAG, WORLD, &message, &status));
    else
        OK(MPI_Improbe(MPI_ANY_SOURCE, tag, WORLD, &found, &message, &status));
    expect_status(&status, 0, tag, count);
    OK(MPI_Iprobe(0, tag, WORLD, &found, MPI_STATUS_IGNORE));
    CHECK(!found);
    receive_claimed(tag % 4, count, &message, &status);
    expect_status(&status, 0, tag, count);
    expect_data(data, count, tag);
}

int main(void)
{
    MPI_Message message;
    MPI_Status status;
    int found = 1;
    start();
    for (int tag = 0; tag < 4 * LENGTH(lengths); tag++) {
        int count = lengths[tag / 4];
        if (rank == 0)
            OK(MPI_Send(fill(data, count, tag), count, MPI_INT, 1, tag, WORLD));
        else
            receiver(tag, count);
    }
    OK(MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &found, &message, &status));
    CHECK(!found);

    OK(MPI_Probe(MPI_PROC_NULL, 3, WORLD, &status));
    expect_status(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    for (int form = 0; form < 2; form++) {
        OK(MPI_Improbe(MPI_PROC_NULL, 3, WORLD, &found, &message, &status));
        CHECK(found && message == MPI_MESSAGE_NO_PROC);
        receive_claimed(form, 5, &message, &status);
        expect_status(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    }
    return finish();
}
