// Generalized requests call back in the standard's order; statuses can be set and read.
// ranks: 1
// transports: shm
#include "../p2p/pattern.h"
#include <pthread.h>

struct log {
    char calls[16];
    int result;
};

static int note(struct log *log, const char *call)
{
    strcat(log->calls, call);
    return log->result;
}

static int query(void *log, MPI_Status *status)
{
    status->MPI_SOURCE = 3, status->MPI_TAG = 4;
    OK(MPI_Status_set_elements(status, MPI_INT, 5));
    OK(MPI_Status_set_cancelled(status, 0));
    return note(log, "q");
}

static int release(void *log)
{
    return note(log, "f");
}

static int cancel(void *log, int complete)
{
    return note(log, complete ? "C" : "c");
}

static void *complete_later(void *request)
{
    usleep(20000);
    OK(MPI_Grequest_complete(*(MPI_Request *)request));
    return NULL;
}

static void callbacks(void)
{
    struct log log = {"", MPI_SUCCESS};
    MPI_Request request, copy;
    MPI_Status status;
    pthread_t thread;
    int done;
    OK(MPI_Grequest_start(query, release, cancel, &log, &request));
    OK(MPI_Test(&request, &done, &status));
    CHECK(!done);
    OK(MPI_Cancel(&request));
    OK(MPI_Grequest_complete(request));
    CHECK_CLASS(MPI_Grequest_complete(request), MPI_ERR_REQUEST);
    OK(MPI_Cancel(&request));
    OK(MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE));
    OK(MPI_Wait(&request, &status));
    expect_status(&status, 3, 4, 5);
    CHECK_STR(log.calls, "cCqqf");

    log.calls[0] = 0;
    OK(MPI_Grequest_start(query, release, cancel, &log, &request));
    copy = request;
    OK(MPI_Request_free(&request));
    CHECK_STR(log.calls, "");
    OK(MPI_Grequest_complete(copy));
    CHECK_STR(log.calls, "f");

    log = (struct log){"", MPI_ERR_IO};
    OK(MPI_Grequest_start(query, release, cancel, &log, &request));
    copy = request;
    pthread_create(&thread, NULL, complete_later, &copy);
    CHECK_CLASS(MPI_Wait(&request, &status), MPI_ERR_IO);
    pthread_join(thread, NULL);
    CHECK_STR(log.calls, "qf");
}

static void counts(void)
{
    MPI_Status status;
    MPI_Datatype triple;
    MPI_Count large, many = ((MPI_Count)1 << 32) + 6;
    int count, flag;
    OK(MPI_Type_contiguous(3, MPI_SHORT, &triple));
    OK(MPI_Type_commit(&triple));
    OK(MPI_Status_set_cancelled(&status, 1));
    OK(MPI_Status_set_elements(&status, triple, 7));
    OK(MPI_Get_count(&status, triple, &count));
    CHECK_EQ(count, MPI_UNDEFINED);
    OK(MPI_Get_elements(&status, triple, &count));
    CHECK_EQ(count, 7);

    OK(MPI_Status_set_elements_x(&status, MPI_SHORT, many));
    OK(MPI_Get_elements_x(&status, triple, &large));
    CHECK_EQ(large, many);
    OK(MPI_Get_count(&status, MPI_SHORT, &count));
    CHECK_EQ(count, MPI_UNDEFINED);
    OK(MPI_Test_cancelled(&status, &flag));
    CHECK(flag);
#if MPI_VERSION >= 4
    OK(MPI_Status_set_elements_c(&status, MPI_INT, many));
    OK(MPI_Get_count_c(&status, MPI_SHORT, &large));
    CHECK_EQ(large, 2 * many);
    OK(MPI_Get_elements_c(&status, MPI_INT, &large));
    CHECK_EQ(large, many);

    for (int value = -4; value < 2; value++) {
        int source, tag, error;
        OK(MPI_Status_set_source(&status, value));
        OK(MPI_Status_set_tag(&status, value + 1));
        OK(MPI_Status_set_error(&status, value + 2));
        OK(MPI_Status_get_source(&status, &source));
        OK(MPI_Status_get_tag(&status, &tag));
        OK(MPI_Status_get_error(&status, &error));
        CHECK(source == value && tag == value + 1 && error == value + 2);
        CHECK(status.MPI_SOURCE == source && status.MPI_TAG == tag && status.MPI_ERROR == error);
    }
#endif
    OK(MPI_Type_free(&triple));
}

int main(void)
{
    start_threads(MPI_THREAD_MULTIPLE);
    return_errors();
    callbacks();
    counts();
    return finish();
}
