/* Point-to-point messages. */
#include "exchanges.h"

enum { EDGE = 96, MANY = 1024, WORK = 100000 };

static MPI_Datatype layout;

static void pingpong_layout(void)
{
    bounce(1, layout, n);
}

/* As an application does: the sender writes every cache line, the receiver reads every one. */
static void pingpong_used(void)
{
    for (int sender = 0; sender < 2; sender++) {
        if (rank == sender) {
            for (long i = 0; i < n; i += 8)
                out[i] = stamp;
            MPI_Send(out, n, MPI_DOUBLE, peer, 0, WORLD);
        } else {
            MPI_Recv(in, n, MPI_DOUBLE, peer, 0, WORLD, MPI_STATUS_IGNORE);
            for (long i = 0; i < n; i += 8)
                CHECK(in[i] == stamp);
        }
    }
}

/* Messages arrive in the reverse of the order their receives were posted in. */
static void deep_queue(void)
{
    if (rank == 1)
        for (int i = 0; i < DEPTH; i++)
            MPI_Irecv(in + i, 1, MPI_DOUBLE, peer, i, WORLD, reqs + i);
    MPI_Barrier(WORLD);
    if (rank == 0)
        for (int i = DEPTH - 1; i >= 0; i--) {
            double v = stamp + i;
            MPI_Send(&v, 1, MPI_DOUBLE, peer, i, WORLD);
        }
    else {
        MPI_Waitall(DEPTH, reqs, MPI_STATUSES_IGNORE);
        CHECK(in[7] == stamp + 7);
    }
}

static void measure_layout(const char *name, long last)
{
    MPI_Type_commit(&layout);
    measure(name, pingpong_layout, last, 2);
    MPI_Type_free(&layout);
}

static void ssend(void)
{
    out[0] = stamp;
    if (rank == 0)
        MPI_Ssend(out, 1, MPI_DOUBLE, peer, 0, WORLD);
    MPI_Recv(in, 1, MPI_DOUBLE, peer, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank == 1)
        MPI_Ssend(out, 1, MPI_DOUBLE, peer, 0, WORLD);
    CHECK(in[0] == stamp);
}

static void probed(void)
{
    MPI_Status status;
    int count;
    out[0] = stamp;
    if (rank == 0)
        MPI_Send(out, n, MPI_DOUBLE, peer, 3, WORLD);
    MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
    MPI_Get_count(&status, MPI_DOUBLE, &count);
    MPI_Recv(in, count, MPI_DOUBLE, status.MPI_SOURCE, status.MPI_TAG, WORLD, MPI_STATUS_IGNORE);
    if (rank == 1)
        MPI_Send(out, n, MPI_DOUBLE, peer, 3, WORLD);
    CHECK(in[0] == stamp && count == n);
}

static void persistent(void)
{
    out[0] = stamp;
    MPI_Startall(2, reqs);
    MPI_Waitall(2, reqs, MPI_STATUSES_IGNORE);
    CHECK(in[0] == stamp);
}

static void measure_persistent(const char *name, long count)
{
    MPI_Recv_init(in, count, MPI_DOUBLE, down, 0, WORLD, reqs);
    MPI_Send_init(out, count, MPI_DOUBLE, up, 0, WORLD, reqs + 1);
    measure(name, persistent, count, 1);
    MPI_Request_free(reqs);
    MPI_Request_free(reqs + 1);
}

static void idle_probe(void)
{
    int found;
    MPI_Iprobe(MPI_ANY_SOURCE, 9, WORLD, &found, MPI_STATUS_IGNORE);
    CHECK(!found);
}

static void waitany(void)
{
    int index;
    for (int i = 0; i < n; i++)
        MPI_Irecv(in + i, 1, MPI_DOUBLE, peer, i, WORLD, reqs + i);
    for (int i = n - 1; i >= 0; i--)
        MPI_Send(&stamp, 1, MPI_DOUBLE, peer, i, WORLD);
    for (int i = 0; i < n; i++) {
        MPI_Waitany(n, reqs, &index, MPI_STATUS_IGNORE);
        CHECK(in[index] == stamp);
    }
}

static void unexpected(void)
{
    if (rank == 0)
        for (int i = 0; i < MANY; i++)
            MPI_Isend(&stamp, 1, MPI_DOUBLE, peer, 0, WORLD, reqs + i);
    MPI_Barrier(WORLD);
    if (rank == 0)
        MPI_Waitall(MANY, reqs, MPI_STATUSES_IGNORE);
    else
        for (int i = 0; i < MANY; i++) {
            MPI_Recv(in, 1, MPI_DOUBLE, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
            CHECK(in[0] == stamp);
        }
}

/* The sender computes between its Isend and its Wait, and the receiver afterwards. */
static void overlap(void)
{
    if (rank == 0) {
        out[n - 1] = stamp;
        MPI_Isend(out, n, MPI_DOUBLE, peer, 0, WORLD, reqs);
        compute(WORK);
        MPI_Wait(reqs, MPI_STATUS_IGNORE);
    } else {
        MPI_Recv(in, n, MPI_DOUBLE, peer, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK(in[n - 1] == stamp);
        compute(WORK);
    }
    MPI_Barrier(WORLD);
}

static void group_p2p(void)
{
    measure("pingpong_8B", pingpong, 1, 2);
    measure("pingpong_256B", pingpong, 32, 2);
    measure("pingpong_4KiB", pingpong, 512, 2);
    measure("pingpong_64KiB", pingpong, 8192, 2);
    measure("pingpong_1MiB", pingpong, 1 << 17, 2);
    measure("pingpong_16MiB", pingpong, 1 << 21, 2);
    measure("used_64KiB", pingpong_used, 8192, 2);
    measure("used_1MiB", pingpong_used, 1 << 17, 2);
    measure("stream_8B", stream, 1, WINDOW);
    measure("stream_16KiB", stream, 2048, WINDOW);
    measure("deep_queue_4096", deep_queue, 1, DEPTH);
    MPI_Type_vector(16384, 1, 2, MPI_DOUBLE, &layout);
    measure_layout("vector_128KiB", 2 * 16383);
    int whole[] = {EDGE, EDGE, EDGE}, face[] = {EDGE, EDGE, 2}, origin[] = {0, 0, 0};
    MPI_Type_create_subarray(3, whole, face, origin, MPI_ORDER_C, MPI_DOUBLE, &layout);
    measure_layout("subarray_face", (long)(EDGE * EDGE - 1) * EDGE + 1);
}

/* The cases are named by their bytes. */
static void group_sizes(void)
{
    for (long doubles = 1; doubles <= 1 << 21; doubles *= 2) {
        char name[24];
        snprintf(name, sizeof name, "%ld", 8 * doubles);
        measure(name, pingpong, doubles, 2);
    }
}

static void group_tcp(void)
{
    measure("pingpong_8B", pingpong, 1, 2);
    measure("pingpong_1MiB", pingpong, 1 << 17, 2);
    measure("stream_8B", stream, 1, WINDOW);
    measure("allreduce_4MiB", allreduce, 1 << 19, 1);
}

static void group_messages(void)
{
    measure("sendrecv_1KiB", sendrecv, 128, 1);
    measure("sendrecv_256KiB", sendrecv, 1 << 15, 1);
    measure("sendrecv_8MiB", sendrecv, 1 << 20, 1);
    measure("ssend_8B", ssend, 1, 2);
    measure("probed_512B", probed, 64, 2);
    measure_persistent("persistent_64B", 8);
    measure_persistent("persistent_32KiB", 4096);
    measure("idle_probe", idle_probe, 0, 1);
    measure("waitany_256", waitany, 256, 256);
    measure("unexpected_1024", unexpected, 0, MANY);
    measure("overlap_1MiB", overlap, 1 << 17, 1);
}

int main(int argc, char **argv)
{
    static const struct group groups[] = {{"p2p", group_p2p},
                                          {"sizes", group_sizes},
                                          {"tcp", group_tcp},
                                          {"messages", group_messages}};
    return run(argc, argv, MPI_THREAD_SINGLE, groups, sizeof groups / sizeof *groups);
}
