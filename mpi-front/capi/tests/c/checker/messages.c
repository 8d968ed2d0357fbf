// The checker compares each message with its receive, and misses none.
// abis: standard
// transports: shm
// env: MUSTER_CHECK=on
// case: right
// case: types
// status: 1
// stderr: check: type signatures do not match
// stderr: rank 0: MPI_Send at messages.c:100 sends 2 x int32 with tag 7
// stderr: rank 1: MPI_Recv at messages.c:200 expects 4 x float32
// case: fields
// status: 1
// stderr: sends 1 x (float64, int32)
// stderr: rank 1: MPI_Recv_init at messages.c:
// stderr: expects 12 bytes of {int32, float64}
// case: overtaking
// status: 1
// stderr: sends 1 x float32 with tag 1
// stderr: rank 1: MPI_Irecv at messages.c:300 expects 1 x int32
// case: probed
// status: 1
// stderr: rank 1: MPI_Mrecv at messages.c:
// case: too_long
// status: 15
// stderr: rank 0: MPI_Send at messages.c:400 sends 2 x int32 with tag 0
// stderr: rank 1: MPI_Recv at messages.c:500 expects 1 x int32
// case: unreceived
// status: 1
// stderr: check: a message is never received
// stderr: rank 0: MPI_Bsend at messages.c:600 sends 1 x int32 to rank 1 with tag 9
// stderr: rank 1: MPI_Finalize at check.h:
// except: no-credit, the sender then waits for its buffer, and the deadlock detector reports that
// case: uncompleted
// status: 1
// stderr: check: a request is never completed
// stderr: rank 0: MPI_Isend at messages.c:700 starts it
// case: answer
// status: 1
// stderr: check: a buffer overlaps that of a pending operation
#include "twins.h"

static void types(bool wrong)
{
    int values[4] = {0};
    if (rank == 0)
#line 100
        OK(MPI_Send(values, 2, MPI_INT, 1, 7, WORLD));
    else
#line 200
        OK(MPI_Recv(values, 4, wrong ? MPI_FLOAT : MPI_INT, 0, 7, WORLD, MPI_STATUS_IGNORE));
}

static void fields(bool wrong)
{
    double values[2] = {0};
    MPI_Datatype type, members[] = {wrong ? MPI_INT : MPI_DOUBLE, wrong ? MPI_DOUBLE : MPI_INT};
    MPI_Request request;
    OK(MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8}, members, &type));
    OK(MPI_Type_commit(&type));
    if (rank == 0)
        OK(MPI_Send_init(values, 1, MPI_DOUBLE_INT, 1, 0, WORLD, &request));
    else
        OK(MPI_Recv_init(values, 1, type, 0, 0, WORLD, &request));
    OK(MPI_Type_free(&type));
    for (int round = 0; round < 2; round++) {
        OK(MPI_Start(&request));
        complete(&request);
    }
    OK(MPI_Request_free(&request));
}

/* Receives complete in another order than they match. */
static void overtaking(bool wrong)
{
    int first = 0, second = 0;
    MPI_Request requests[2];
    if (rank == 0) {
        OK(MPI_Send(&first, 1, MPI_FLOAT, 1, 1, WORLD));
        OK(MPI_Send(&second, 1, MPI_INT, 1, 1, WORLD));
        return;
    }
    MPI_Datatype early = wrong ? MPI_INT : MPI_FLOAT, late = wrong ? MPI_FLOAT : MPI_INT;
#line 300
    OK(MPI_Irecv(&first, 1, early, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &requests[0]));
    OK(MPI_Irecv(&second, 1, late, 0, 1, WORLD, &requests[1]));
    complete(&requests[1]);
    complete(&requests[0]);
}

static void probed(bool wrong)
{
    int value;
    MPI_Message message;
    if (rank == 0)
        return send_int(1, 2);
    OK(MPI_Mprobe(0, 2, WORLD, &message, MPI_STATUS_IGNORE));
    OK(MPI_Mrecv(&value, 1, wrong ? MPI_UNSIGNED : MPI_INT, &message, MPI_STATUS_IGNORE));
}

static void too_long(bool wrong)
{
    int values[2] = {0};
    if (rank == 0)
#line 400
        OK(MPI_Send(values, 2, MPI_INT, 1, 0, WORLD));
    else
#line 500
        OK(MPI_Recv(values, wrong ? 1 : 2, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE));
}

static void unreceived(bool wrong)
{
    static char room[MPI_BSEND_OVERHEAD + sizeof(int)];
    OK(MPI_Buffer_attach(room, sizeof room));
    if (rank == 0)
#line 600
        OK(MPI_Bsend(&rank, 1, MPI_INT, 1, 9, WORLD));
    else if (!wrong)
        receive_int(0, 9);
}

static void uncompleted(bool wrong)
{
    MPI_Request request;
    if (rank == 1)
        return receive_int(0, 3);
#line 700
    OK(MPI_Isend(&rank, 1, MPI_INT, 1, 3, WORLD, &request));
    if (!wrong)
        OK(MPI_Request_free(&request));
}

/* Rank 0 sends from the buffer in which it awaits the answer, which must not come first. */
static void answer(bool wrong)
{
    int value = 0;
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 0)
        OK(MPI_Irecv(&value, 1, MPI_INT, 1, 6, WORLD, &request));
    else if (wrong)
        send_int(0, 6);
    OK(MPI_Barrier(WORLD));
    if (rank == 0)
        OK(MPI_Send(&value, 1, MPI_INT, 1, 6, WORLD));
    else
        receive_int(0, 6);
    if (rank == 1 && !wrong)
        send_int(0, 6);
    complete(&request);
}

/* Packed data has any type, and a cancelled message's description belongs to no other. */
static void unusual(bool wrong)
{
    char packed[sizeof(int)];
    float lost = 0;
    MPI_Request request;
    (void)wrong;
    if (rank == 0) {
        send_int(1, 4);
        OK(MPI_Isend(&lost, 1, MPI_FLOAT, 1, 5, WORLD, &request));
        OK(MPI_Cancel(&request));
        complete(&request);
        OK(MPI_Barrier(WORLD));
        send_int(1, 5);
    } else {
        OK(MPI_Recv(packed, sizeof packed, MPI_PACKED, 0, 4, WORLD, MPI_STATUS_IGNORE));
        OK(MPI_Barrier(WORLD));
        receive_int(0, 5);
    }
}

MAIN(TWIN(types), TWIN(fields), TWIN(overtaking), TWIN(probed), TWIN(too_long), TWIN(unreceived),
     TWIN(uncompleted), TWIN(answer), TWIN(unusual))
