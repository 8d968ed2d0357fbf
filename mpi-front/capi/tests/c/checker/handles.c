// In every ABI, the checker knows who has freed an object, and lists the others on request.
// transports: shm
// ranks: 1
// env: MUSTER_CHECK=on
// case: right
// case: datatype
// status: 1
// stderr: check: a handle is used after it was freed
// stderr: rank 0: MPI_Type_free at handles.c:100 frees the datatype
// stderr: rank 0: MPI_Type_size at handles.c:200 uses it
// case: request
// status: 1
// stderr: rank 0: MPI_Wait at twins.h:
// stderr: frees the request
// stderr: rank 0: MPI_Waitall at handles.c:300 uses it
// case: leak
// env: MUSTER_CHECK=leaks
// stderr: muster: check: rank 0 never frees 2 communicators from MPI_Comm_dup at handles.c:400
#include "twins.h"

/* The old type lives on inside the new one. */
static void datatype(bool wrong)
{
    int bytes;
    MPI_Datatype old = alternate_ints(2), stale = old, new;
    OK(MPI_Type_contiguous(2, old, &new));
#line 100
    OK(MPI_Type_free(&old));
#line 200
    OK(MPI_Type_size(wrong ? stale : new, &bytes));
}

/* A later request does not take the old one's handle. */
static void request(bool wrong)
{
    MPI_Request first, second;
    OK(MPI_Isend(&rank, 1, MPI_INT, 0, 0, WORLD, &first));
    MPI_Request stale = first;
    receive_int(0, 0);
    complete(&first);
    OK(MPI_Isend(&rank, 1, MPI_INT, 0, 0, WORLD, &second));
    receive_int(0, 0);
    MPI_Status status;
#line 300
    OK(MPI_Waitall(1, wrong ? &stale : &second, &status));
}

static int query(void *state, MPI_Status *status)
{
    (void)state, (void)status;
    return MPI_SUCCESS;
}

static int release(void *state)
{
    return query(state, NULL);
}

static int cancel(void *state, int is_complete)
{
    (void)is_complete;
    return release(state);
}

static void generalized(bool wrong)
{
    MPI_Request request;
    (void)wrong;
    OK(MPI_Grequest_start(query, release, cancel, NULL, &request));
    MPI_Request copy = request;
    OK(MPI_Request_free(&request));
    OK(MPI_Grequest_complete(copy));
}

static void leak(bool wrong)
{
    MPI_Comm copy;
    (void)wrong;
    for (int i = 0; i < 3; i++)
#line 400
        OK(MPI_Comm_dup(WORLD, &copy));
    OK(MPI_Comm_free(&copy));
}

MAIN(TWIN(datatype), TWIN(request), TWIN(generalized), TWIN(leak))
