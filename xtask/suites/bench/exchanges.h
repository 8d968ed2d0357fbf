/* The exchanges that several programs time. */
#include "harness.h"

enum { WINDOW = 64 };

static inline void bounce(int count, MPI_Datatype type, long last)
{
    out[0] = out[last] = stamp;
    if (rank == 0)
        MPI_Send(out, count, type, peer, 0, WORLD);
    MPI_Recv(in, count, type, peer, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank == 1)
        MPI_Send(out, count, type, peer, 0, WORLD);
    CHECK(in[0] == stamp && in[last] == stamp);
}

static inline void pingpong(void)
{
    bounce(n, MPI_DOUBLE, n - 1);
}

static inline void stream(void)
{
    for (int i = 0; i < WINDOW; i++) {
        if (rank == 0) {
            out[i * n] = stamp + i;
            MPI_Isend(out + i * n, n, MPI_DOUBLE, peer, 0, WORLD, reqs + i);
        } else
            MPI_Irecv(in + i * n, n, MPI_DOUBLE, peer, 0, WORLD, reqs + i);
    }
    MPI_Waitall(WINDOW, reqs, MPI_STATUSES_IGNORE);
    if (rank == 0) {
        MPI_Recv(NULL, 0, MPI_BYTE, peer, 1, WORLD, MPI_STATUS_IGNORE);
        return;
    }
    CHECK(in[(WINDOW - 1) * n] == stamp + WINDOW - 1);
    MPI_Send(NULL, 0, MPI_BYTE, peer, 1, WORLD);
}

static inline void allreduce(void)
{
    out[0] = out[n - 1] = stamp;
    MPI_Allreduce(out, in, n, MPI_DOUBLE, MPI_SUM, WORLD);
    CHECK(in[0] == stamp * size && in[n - 1] == stamp * size);
}

static inline void sendrecv(void)
{
    out[0] = out[n - 1] = stamp;
    MPI_Sendrecv(out, n, MPI_DOUBLE, up, 0, in, n, MPI_DOUBLE, down, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(in[0] == stamp && in[n - 1] == stamp);
}
