// The checker watches the buffers that operations have borrowed.
// abis: standard
// transports: shm
// ranks: 1
// env: MUSTER_CHECK=on
// case: right
// case: changed
// status: 1
// stderr: check: a send buffer was changed while its operation was pending
// stderr: rank 0: MPI_Isend at buffers.c:100 reads 3 pieces from
// stderr: rank 0: MPI_Test at buffers.c:200 completes it
// case: pending
// status: 1
// stderr: check: a buffer overlaps that of a pending operation
// stderr: rank 0: MPI_Irecv at buffers.c:300 writes 3 pieces
// stderr: rank 0: MPI_Send at buffers.c:301 reads 3 pieces
// case: aliased
// status: 1
// stderr: check: the buffers of one call overlap
// case: twice
// status: 1
// stderr: check: a receive buffer overlaps itself
// case: unmapped
// status: 1
// stderr: check: a buffer is not mapped
// stderr: rank 0: MPI_Bcast at buffers.c:400 reads
#include <sys/mman.h>

#include "twins.h"

/* The gaps of a datatype stay the program's. */
static void changed(bool wrong)
{
    int values[6] = {0}, copy[3], is_done = 0;
    MPI_Request request;
#line 100
    OK(MPI_Isend(values, 1, alternate_ints(3), 0, 0, WORLD, &request));
    values[wrong ? 4 : 3] = 1;
    OK(MPI_Recv(copy, 3, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE));
    while (!is_done)
#line 200
        OK(MPI_Test(&request, &is_done, MPI_STATUS_IGNORE));
}

static void pending(bool wrong)
{
    int values[10] = {0};
    MPI_Request request;
#line 300
    OK(MPI_Irecv(values, 1, alternate_ints(3), 0, 0, WORLD, &request));
    OK(MPI_Send(values + (wrong ? 4 : 1), 1, alternate_ints(3), 0, 0, WORLD));
    complete(&request);
}

static void aliased(bool wrong)
{
    int values[4] = {0}, *into = values + (wrong ? 1 : 2);
    OK(MPI_Sendrecv_replace(values, 2, MPI_INT, 0, 0, 0, 0, WORLD, MPI_STATUS_IGNORE));
    OK(MPI_Sendrecv(values, 2, MPI_INT, 0, 0, into, 2, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE));
}

/* A send may read an element twice. */
static void twice(bool wrong)
{
    int value = 0, copies[2];
    MPI_Datatype type;
    OK(MPI_Type_vector(2, 1, 0, MPI_INT, &type));
    OK(MPI_Type_commit(&type));
    OK(MPI_Allgather(&value, 1, type, copies, wrong ? 1 : 2, wrong ? type : MPI_INT, WORLD));
}

/* The right twin's datatype steps over the hole. */
static void unmapped(bool wrong)
{
    int page = (int)sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 3 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MPI_Datatype type;
    OK(MPI_Type_vector(2, page + wrong, 2 * page, MPI_CHAR, &type));
    OK(MPI_Type_commit(&type));
    CHECK_EQ(munmap(pages + page, page), 0);
#line 400
    OK(MPI_Bcast(pages, 1, type, 0, WORLD));
}

MAIN(TWIN(changed), TWIN(pending), TWIN(aliased), TWIN(twice), TWIN(unmapped))
