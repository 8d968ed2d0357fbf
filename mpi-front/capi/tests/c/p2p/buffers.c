// Buffered sends return before their receive, within the limit of the nearest attached buffer.
// ranks: 1
// transports: shm
#include "pattern.h"

static int data[LONGEST];
static char space[2 * (sizeof data + MPI_BSEND_OVERHEAD)];

static int send(MPI_Comm comm, int seed)
{
    return MPI_Bsend(fill(data, LONGEST, seed), LONGEST, MPI_INT, 0, 0, comm);
}

static void receive(MPI_Comm comm, int seed)
{
    OK(MPI_Recv(data, LONGEST, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE));
    expect_data(data, LONGEST, seed);
}

/* `space` holds two messages, and is free again once they have gone. */
static void use(MPI_Comm comm)
{
    for (int round = 0; round < 3; round++) {
        OK(send(comm, 1));
        OK(send(comm, 2));
        receive(comm, 1);
        receive(comm, 2);
    }
}

/* The first arguments of these functions, if any, follow `comm`. */
#define CYCLE(attach, detach, Size, comm, ...)                                                     \
    do {                                                                                           \
        void *address = NULL;                                                                      \
        Size length = 0;                                                                           \
        OK(attach(__VA_ARGS__ space, sizeof space));                                               \
        CHECK_CLASS(attach(__VA_ARGS__ space, sizeof space), MPI_ERR_BUFFER);                      \
        use(comm);                                                                                 \
        OK(detach(__VA_ARGS__ & address, &length));                                                \
        CHECK(address == space && length == sizeof space);                                         \
        CHECK_CLASS(send(comm, 0), MPI_ERR_BUFFER);                                                \
    } while (0)

#if MPI_VERSION >= 4
static void drain(MPI_Comm comm, MPI_Request flush)
{
    for (int seed = 0; seed < 9; seed++)
        receive(comm, seed);
    OK(MPI_Wait(&flush, MPI_STATUS_IGNORE));
}

static void flood(MPI_Comm comm)
{
    for (int seed = 0; seed < 9; seed++)
        OK(send(comm, seed));
}

static void newer(void)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Request flush;
    void *address;
    int length;
    OK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session));
    OK(MPI_Group_from_session_pset(session, "mpi://SELF", &group));
    OK(MPI_Comm_create_from_group(group, "buffers", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm));
    CYCLE(MPI_Buffer_attach_c, MPI_Buffer_detach_c, MPI_Count, WORLD, );
    CYCLE(MPI_Comm_attach_buffer, MPI_Comm_detach_buffer, int, comm, comm, );
    CYCLE(MPI_Comm_attach_buffer_c, MPI_Comm_detach_buffer_c, MPI_Count, comm, comm, );
    CYCLE(MPI_Session_attach_buffer, MPI_Session_detach_buffer, int, comm, session, );
    CYCLE(MPI_Session_attach_buffer_c, MPI_Session_detach_buffer_c, MPI_Count, comm, session, );

    OK(MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0));
    flood(WORLD);
    OK(MPI_Buffer_iflush(&flush));
    drain(WORLD, flush);
    OK(MPI_Buffer_flush());

    /* A nearer buffer is used even if it is too small. */
    OK(MPI_Session_attach_buffer(session, space, 10));
    CHECK_CLASS(send(comm, 0), MPI_ERR_BUFFER);
    OK(MPI_Comm_attach_buffer(comm, MPI_BUFFER_AUTOMATIC, 0));
    flood(comm);
    OK(MPI_Comm_iflush_buffer(comm, &flush));
    drain(comm, flush);
    OK(MPI_Comm_flush_buffer(comm));
    OK(MPI_Comm_detach_buffer(comm, &address, &length));
    CHECK(address == MPI_BUFFER_AUTOMATIC);

    OK(MPI_Session_detach_buffer(session, &address, &length));
    OK(MPI_Session_attach_buffer(session, MPI_BUFFER_AUTOMATIC, 0));
    flood(comm);
    OK(MPI_Session_iflush_buffer(session, &flush));
    drain(comm, flush);
    OK(MPI_Session_flush_buffer(session));
    OK(MPI_Comm_free(&comm));
    OK(MPI_Group_free(&group));
    OK(MPI_Session_finalize(&session));
}
#endif

int main(void)
{
    start();
    return_errors();
    CYCLE(MPI_Buffer_attach, MPI_Buffer_detach, int, WORLD, );
#if MPI_VERSION >= 4
    newer();
#endif
    return finish();
}
