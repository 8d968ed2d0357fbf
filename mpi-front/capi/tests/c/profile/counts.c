// The profile counts calls, bytes and traffic exactly, and the page holds a file's name as text.
// ranks: 3
// transports: shm
// env: MUSTER_PROFILE=report.html
// env: MUSTER_TRACE=trace.pftrace
// stderr: report.html.json
// stderr: The trace is
#include "profile.h"

#define WORLD MPI_COMM_WORLD
#define ROUNDS 2500

static int data[3][1000], received[3][1000];

#line 100 "<script>\033&.c"
static void communicate(void)
{
    int right = (rank + 1) % size, left = (rank + 2) % size;
    for (int round = 0; round < ROUNDS; round++)
        OK(MPI_Sendrecv(data, 1, MPI_INT, right, round, received, 1, MPI_INT, left, round, WORLD,
                        MPI_STATUS_IGNORE));
    OK(MPI_Alltoall(data, 1000, MPI_INT, received, 1000, MPI_INT, WORLD));

    MPI_Request requests[2];
    OK(MPI_Send_init(data, 16, MPI_INT, left, 0, WORLD, &requests[0]));
    OK(MPI_Recv_init(received, 16, MPI_INT, right, 0, WORLD, &requests[1]));
    for (int round = 0; round < 3; round++) {
        OK(MPI_Startall(2, requests));
        OK(MPI_Waitall(2, requests, (MPI_Status[2]){0}));
    }
    OK(MPI_Request_free(&requests[0]));
    OK(MPI_Request_free(&requests[1]));

    MPI_Win window;
    OK(MPI_Win_create(data, sizeof data, 1, MPI_INFO_NULL, WORLD, &window));
    OK(MPI_Win_fence(0, window));
    if (rank == 0)
        OK(MPI_Get(received, 25, MPI_INT, 1, 0, 25, MPI_INT, window));
    OK(MPI_Win_fence(0, window));
    OK(MPI_Win_free(&window));
    OK(MPI_Send(data, 1000, MPI_INT, MPI_PROC_NULL, 0, WORLD));
}

int main(void)
{
    start();
    communicate();
    finish();
    if (rank > 0)
        return 0;

    const char *json = read_file("report.html.json"), *page = read_file("report.html");
    const char *site =
        find(json, "{\"call\":\"MPI_Sendrecv\",\"place\":\"<script>\\u001b&.c:104\"");
    CHECK_EQ(number(site, "calls"), 3 * ROUNDS);
    CHECK_EQ(number(site, "bytes"), 3 * ROUNDS * 8);
    find(json, "{\"from\":0,\"to\":1,\"messages\":%d,\"bytes\":%d}", ROUNDS + 1, 4 * ROUNDS + 4000);
    find(json, "{\"from\":2,\"to\":1,\"messages\":4,\"bytes\":%d}", 4000 + 3 * 64);
    find(json, "{\"from\":1,\"to\":0,\"messages\":5,\"bytes\":%d}", 4000 + 3 * 64 + 100);
    find(json, "\"message_sizes\":[{\"least\":4,\"count\":%d,\"bytes\":%d},%s", 3 * ROUNDS,
         12 * ROUNDS, "{\"least\":64,\"count\":10,\"bytes\":676}]");
    find(json, "\"collective_sizes\":[{\"least\":8192,\"count\":3,\"bytes\":36000}]");
    find(page, "\\u003cscript>");
    CHECK(!strstr(page, "<script>"));
    return 0;
}
