// Each kind of object calls its own handler, which lives as long as anything uses it.
// ranks: 1
// transports: shm
#include "check.h"

static int calls, last_code;
static MPI_Comm last_comm;
static MPI_Win last_win;
static MPI_File last_file;
static MPI_Session last_session;

#define HANDLER(name, Type, last)                                                                  \
    static void name(Type *object, int *code, ...)                                                 \
    {                                                                                              \
        calls++, last = *object, last_code = *code;                                                \
    }

HANDLER(on_comm, MPI_Comm, last_comm)
HANDLER(on_win, MPI_Win, last_win)
HANDLER(on_file, MPI_File, last_file)
HANDLER(on_session, MPI_Session, last_session)

static void expect_call(int class)
{
    CHECK_EQ(calls, 1);
    CHECK_CLASS(last_code, class);
    calls = 0;
}

static void expect_same(MPI_Errhandler got, MPI_Errhandler expected)
{
    CHECK(got == expected);
    OK(MPI_Errhandler_free(&got));
    CHECK(got == MPI_ERRHANDLER_NULL);
}

static void communicators(void)
{
    MPI_Errhandler handler, got;
    MPI_Comm parent, child;
    OK(MPI_Comm_create_errhandler(on_comm, &handler));
    OK(MPI_Comm_dup(MPI_COMM_WORLD, &parent));
    OK(MPI_Comm_set_errhandler(parent, handler));
    OK(MPI_Comm_dup(parent, &child));
    OK(MPI_Comm_get_errhandler(child, &got));
    expect_same(got, handler);
    OK(MPI_Errhandler_free(&handler));
    OK(MPI_Comm_free(&parent));
    CHECK_CLASS(MPI_Send(NULL, 0, MPI_INT, 5, 0, child), MPI_ERR_RANK);
    expect_call(MPI_ERR_RANK);
    CHECK(last_comm == child);
    OK(MPI_Comm_call_errhandler(child, MPI_ERR_OTHER));
    expect_call(MPI_ERR_OTHER);

    // An error that concerns no object goes to MPI_COMM_SELF, but in Open MPI to MPI_COMM_WORLD.
    OK(MPI_Comm_get_errhandler(child, &handler));
    OK(MPI_Comm_set_errhandler(MPI_COMM_SELF, handler));
    OK(MPI_Comm_get_errhandler(MPI_COMM_WORLD, &got));
    OK(MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler));
    CHECK_CLASS(MPI_Group_size(MPI_GROUP_NULL, &size), MPI_ERR_GROUP);
    expect_call(MPI_ERR_GROUP);
    OK(MPI_Comm_set_errhandler(MPI_COMM_WORLD, got));
#ifdef ABI_OPENMPI
    CHECK(last_comm == MPI_COMM_WORLD);
#else
    CHECK(last_comm == MPI_COMM_SELF);
#endif
    OK(MPI_Errhandler_free(&handler));
    OK(MPI_Comm_free(&child));
}

static void windows(void)
{
    MPI_Errhandler handler, got;
    MPI_Win win;
    OK(MPI_Win_create(NULL, 0, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win));
    OK(MPI_Win_get_errhandler(win, &got));
    expect_same(got, MPI_ERRORS_ARE_FATAL);
    OK(MPI_Win_create_errhandler(on_win, &handler));
    CHECK(MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler) != MPI_SUCCESS);
    OK(MPI_Win_set_errhandler(win, handler));
    OK(MPI_Errhandler_free(&handler));
    OK(MPI_Win_call_errhandler(win, MPI_ERR_DISP));
    expect_call(MPI_ERR_DISP);
    CHECK(last_win == win);
    OK(MPI_Win_free(&win));
}

static void files(void)
{
    MPI_Errhandler handler, got;
    MPI_File file;
    OK(MPI_File_get_errhandler(MPI_FILE_NULL, &got));
    expect_same(got, MPI_ERRORS_RETURN);
    OK(MPI_File_create_errhandler(on_file, &handler));
    OK(MPI_File_set_errhandler(MPI_FILE_NULL, handler));
    OK(MPI_Errhandler_free(&handler));
    CHECK_CLASS(MPI_File_delete("absent", MPI_INFO_NULL), MPI_ERR_NO_SUCH_FILE);
    expect_call(MPI_ERR_NO_SUCH_FILE);
    CHECK(last_file == MPI_FILE_NULL);
    OK(MPI_File_open(MPI_COMM_SELF, "new", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file));
    OK(MPI_File_call_errhandler(file, MPI_ERR_QUOTA));
    expect_call(MPI_ERR_QUOTA);
    CHECK(last_file == file);
    OK(MPI_File_close(&file));
}

static void sessions(void)
{
    MPI_Errhandler handler, got;
    MPI_Session session;
    MPI_Group group;
    OK(MPI_Session_create_errhandler(on_session, &handler));
    OK(MPI_Session_init(MPI_INFO_NULL, handler, &session));
    OK(MPI_Errhandler_free(&handler));
    CHECK_CLASS(MPI_Group_from_session_pset(session, "mpi://NOBODY", &group), MPI_ERR_ARG);
    expect_call(MPI_ERR_ARG);
    CHECK(last_session == session);
    OK(MPI_Session_call_errhandler(session, MPI_ERR_OTHER));
    expect_call(MPI_ERR_OTHER);
    OK(MPI_Session_set_errhandler(session, MPI_ERRORS_RETURN));
    OK(MPI_Session_get_errhandler(session, &got));
    expect_same(got, MPI_ERRORS_RETURN);
    OK(MPI_Session_finalize(&session));
}

int main(void)
{
    start();
    return_errors();
    communicators();
    windows();
    files();
    sessions();
    return finish();
}
