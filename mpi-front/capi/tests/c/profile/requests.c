// The profiler follows more requests than it has fixed room for, with statuses that are ignored.
// ranks: 1
// transports: shm
// env: MUSTER_PROFILE=figures.json
// stderr: figures.json
#include "profile.h"

enum { COUNT = 1000 };
static MPI_Request requests[COUNT];
static int values[COUNT];

int main(void)
{
    start();
    for (int tag = 0; tag < COUNT; tag++)
        OK(MPI_Irecv(&values[tag], 1, MPI_INT, 0, tag, MPI_COMM_WORLD, &requests[tag]));
    for (int tag = 0; tag < COUNT; tag++)
        OK(MPI_Send(&tag, 1, MPI_INT, 0, tag, MPI_COMM_WORLD));
#if MPI_VERSION >= 4
    int flag, completed, indices[COUNT];
    do
        OK(MPI_Request_get_status_all(COUNT, requests, &flag, MPI_STATUSES_IGNORE));
    while (!flag);
    OK(MPI_Request_get_status_some(COUNT, requests, &completed, indices, MPI_STATUSES_IGNORE));
    CHECK_EQ(completed, COUNT);
#endif
    OK(MPI_Waitall(COUNT, requests, MPI_STATUSES_IGNORE));
    for (int tag = 0; tag < COUNT; tag++)
        CHECK_EQ(values[tag], tag);
    finish();

    const char *site = find(read_file("figures.json"), "{\"call\":\"MPI_Waitall\"");
    CHECK_EQ(number(site, "bytes"), COUNT * sizeof(int));
    return 0;
}
