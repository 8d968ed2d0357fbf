// Uses up the eager credit between some ranks, with sends that are received only after the program.
#include "random.h"

enum {
    // The long messages exceed the largest allowance, and the empty ones take what they leave.
    LONG_BYTES = 16 << 10,
    LONG_MESSAGES = (8 << 20) / LONG_BYTES,
    MESSAGES = LONG_MESSAGES + 200,
    // About this many ordered pairs of ranks are flooded.
    PAIRS_FLOODED = 6,
};

static Step flood;
static MPI_Comm comm;
static MPI_Request *requests;
static int request_count;
// Message i begins at byte i.
static char data[LONG_BYTES + MESSAGES];

static bool is_flooded(int from, int to)
{
    int pairs = world_size * (world_size - 1);
    if (from == to || detail(&flood, 'k', from, to, 4) == 3)
        return false;
    return flood.salt ? detail(&flood, 'f', from, to, pairs) < PAIRS_FLOODED : from < 3 && to < 3;
}

static int size_of(int message)
{
    return message < LONG_MESSAGES ? LONG_BYTES : 0;
}

static void begin(void)
{
    for (size_t i = 0; i < sizeof data; i++)
        data[i] = mix(i, 0);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    requests = allocate(world_size * MESSAGES * sizeof *requests);
    request_count = 0;
    for (int to = 0; to < world_size; to++)
        for (int i = 0; i < MESSAGES && is_flooded(world_rank, to); i++)
            MPI_Isend(data + i, size_of(i), MPI_BYTE, to, 0, comm, &requests[request_count++]);
}

static void drain(void)
{
    static char received[LONG_BYTES];
    for (int from = 0; from < world_size; from++) {
        for (int i = 0; i < MESSAGES && is_flooded(from, world_rank); i++) {
            MPI_Status status;
            int size;
            MPI_Recv(received, LONG_BYTES, MPI_BYTE, from, 0, comm, &status);
            MPI_Get_count(&status, MPI_BYTE, &size);
            if (size != size_of(i) || memcmp(received, data + i, size))
                fail(&flood, "message %d from rank %d is wrong", i, from);
        }
    }
    for (int i = 0; i < request_count; i++)
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    free(requests);
    MPI_Comm_free(&comm);
}

void set_flood(const Step *step)
{
    bool is_wanted = step && step->call == FLOOD;
    if (is_wanted && flood.call == FLOOD && flood.salt == step->salt)
        return;
    if (flood.call == FLOOD)
        drain();
    flood = is_wanted ? *step : (Step){0};
    if (is_wanted)
        begin();
}
