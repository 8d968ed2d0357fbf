// Every kind of handle, and a status, survives the trip to Fortran and back.
// ranks: 1
// transports: shm
#include "check.h"

#define FORTRAN(c2f, f2c, handle) CHECK(f2c(c2f(handle)) == (handle))
#if MPI_VERSION >= 5
#define TRIPS(c2f, f2c, toint, fromint, handle)                                                    \
    FORTRAN(c2f, f2c, handle), FORTRAN(toint, fromint, handle), CHECK(c2f(handle) == toint(handle))
#else
#define TRIPS(c2f, f2c, toint, fromint, handle) FORTRAN(c2f, f2c, handle)
#endif
#define BOTH(c2f, f2c, toint, fromint, made, predefined)                                           \
    TRIPS(c2f, f2c, toint, fromint, made), TRIPS(c2f, f2c, toint, fromint, predefined)

static void reduce(void *in, void *inout, int *count, MPI_Datatype *type)
{
    FAIL("%p %p %p %p", in, inout, (void *)count, (void *)type);
}

static void handle(MPI_Comm *comm, int *code, ...)
{
    FAIL("%p %d", (void *)comm, *code);
}

static void statuses(MPI_Status original)
{
    MPI_Fint fortran[MPI_F_STATUS_SIZE];
    MPI_F08_status modern;
    MPI_Status copy;
    int count;
    OK(MPI_Status_c2f(&original, fortran));
    CHECK_EQ(fortran[MPI_F_TAG], 9);
    OK(MPI_Status_f2f08(fortran, &modern));
    CHECK_EQ(modern.MPI_TAG, 9);
    OK(MPI_Status_f082c(&modern, &copy));
    modern.MPI_TAG = fortran[MPI_F_TAG] = 0;
    OK(MPI_Status_c2f08(&copy, &modern));
    OK(MPI_Status_f082f(&modern, fortran));
    memset(&copy, 0, sizeof copy);
    OK(MPI_Status_f2c(fortran, &copy));
    OK(MPI_Get_count(&copy, MPI_INT, &count));
    CHECK(count == 1 && copy.MPI_TAG == 9);
    return_errors();
    CHECK_CLASS(MPI_Status_c2f(MPI_STATUS_IGNORE, fortran), MPI_ERR_ARG);
}

int main(void)
{
    MPI_Comm comm;
    MPI_Datatype type;
    MPI_Op op;
    MPI_Group group;
    MPI_Win win;
    MPI_File file;
    MPI_Session session;
    MPI_Message message;
    MPI_Info info;
    MPI_Errhandler handler;
    MPI_Request request;
    MPI_Status status;
    start();
    OK(MPI_Comm_dup(MPI_COMM_WORLD, &comm));
    OK(MPI_Type_contiguous(2, MPI_INT, &type));
    OK(MPI_Op_create(reduce, 1, &op));
    OK(MPI_Comm_group(comm, &group));
    OK(MPI_Win_create_dynamic(MPI_INFO_NULL, comm, &win));
    OK(MPI_File_open(comm, "file", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file));
    OK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session));
    OK(MPI_Issend(&size, 1, MPI_INT, 0, 9, comm, &request));
    OK(MPI_Mprobe(0, 9, comm, &message, &status));
    OK(MPI_Info_create(&info));
    OK(MPI_Comm_create_errhandler(handle, &handler));

    BOTH(MPI_Comm_c2f, MPI_Comm_f2c, MPI_Comm_toint, MPI_Comm_fromint, comm, MPI_COMM_SELF);
    BOTH(MPI_Type_c2f, MPI_Type_f2c, MPI_Type_toint, MPI_Type_fromint, type, MPI_DOUBLE_INT);
    BOTH(MPI_Op_c2f, MPI_Op_f2c, MPI_Op_toint, MPI_Op_fromint, op, MPI_SUM);
    BOTH(MPI_Group_c2f, MPI_Group_f2c, MPI_Group_toint, MPI_Group_fromint, group, MPI_GROUP_EMPTY);
    BOTH(MPI_Win_c2f, MPI_Win_f2c, MPI_Win_toint, MPI_Win_fromint, win, MPI_WIN_NULL);
    BOTH(MPI_File_c2f, MPI_File_f2c, MPI_File_toint, MPI_File_fromint, file, MPI_FILE_NULL);
    BOTH(MPI_Session_c2f, MPI_Session_f2c, MPI_Session_toint, MPI_Session_fromint, session,
         MPI_SESSION_NULL);
    BOTH(MPI_Message_c2f, MPI_Message_f2c, MPI_Message_toint, MPI_Message_fromint, message,
         MPI_MESSAGE_NO_PROC);
    BOTH(MPI_Info_c2f, MPI_Info_f2c, MPI_Info_toint, MPI_Info_fromint, info, MPI_INFO_ENV);
    BOTH(MPI_Errhandler_c2f, MPI_Errhandler_f2c, MPI_Errhandler_toint, MPI_Errhandler_fromint,
         handler, MPI_ERRORS_ABORT);
    BOTH(MPI_Request_c2f, MPI_Request_f2c, MPI_Request_toint, MPI_Request_fromint, request,
         MPI_REQUEST_NULL);
#if defined(ABI_STANDARD)
    CHECK_EQ(MPI_Comm_toint(MPI_COMM_WORLD), 0x101);
#elif defined(ABI_OPENMPI)
    CHECK(MPI_Comm_c2f(MPI_COMM_WORLD) == 0 && MPI_Type_c2f(MPI_INTEGER) == 7);
#endif

    statuses(status);
    OK(MPI_Mrecv(&rank, 1, MPI_INT, &message, MPI_STATUS_IGNORE));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    OK(MPI_Session_finalize(&session));
    OK(MPI_File_close(&file));
    OK(MPI_Win_free(&win));
    return finish();
}
