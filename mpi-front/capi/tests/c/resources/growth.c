// The time that objects take is linear in their number. Each kind is used in its worst order.
// ranks: 1
// abis: standard
// transports: shm
// seconds: 240
#include <time.h>

#include "check.h"

#define EACH for (int i = 0; i < n; i++)
#define BACKWARDS for (int i = n - 1; i >= 0; i--)
#define SELF MPI_COMM_SELF

/* Sixteen times as many objects take 16 times as long, and 256 times if the time is quadratic. */
enum { FEW = 1000, MANY = 16 * FEW, MOST_GROWTH = 56 };

static MPI_Request requests[2 * MANY];
static int numbers[MANY], other[MANY];

static void attributes(int n)
{
    MPI_Comm comm, copy;
    OK(MPI_Comm_dup(SELF, &comm));
    EACH OK(MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &numbers[i], NULL));
    EACH OK(MPI_Comm_set_attr(comm, numbers[i], &other[i]));
    OK(MPI_Comm_dup(comm, &copy));
    EACH
    {
        int *value = NULL, found;
        OK(MPI_Comm_get_attr(copy, numbers[i], &value, &found));
        CHECK(found && value == &other[i]);
        OK(MPI_Comm_delete_attr(copy, numbers[i]));
        OK(MPI_Comm_free_keyval(&numbers[i]));
    }
    OK(MPI_Comm_free(&copy));
    OK(MPI_Comm_free(&comm));
}

static void info_keys(int n)
{
    MPI_Info info;
    char key[MPI_MAX_INFO_KEY];
    OK(MPI_Info_create(&info));
    EACH
    {
        snprintf(key, sizeof key, "%d", i);
        OK(MPI_Info_set(info, key, "value"));
    }
    EACH
    {
        OK(MPI_Info_get_nthkey(info, 0, key));
        CHECK_EQ(atoi(key), i);
        OK(MPI_Info_delete(info, key));
    }
    OK(MPI_Info_free(&info));
}

static void error_codes(int n)
{
    int *last, found;
    EACH OK(MPI_Add_error_class(&numbers[i]));
    EACH
    {
        OK(MPI_Add_error_code(numbers[n - 1], &other[i]));
        OK(MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_LASTUSEDCODE, &last, &found));
        CHECK_EQ(*last, numbers[n - 1]);
    }
    EACH OK(MPI_Remove_error_code(other[i]));
    EACH OK(MPI_Remove_error_class(numbers[i]));
}

static void expect_cancelled(int n)
{
    EACH
    {
        MPI_Status status;
        int cancelled;
        OK(MPI_Wait(&requests[i], &status));
        OK(MPI_Test_cancelled(&status, &cancelled));
        CHECK(cancelled);
    }
}

static void cancelled_receives(int n)
{
    EACH OK(MPI_Irecv(&numbers[i], 1, MPI_INT, 0, 1, SELF, &requests[i]));
    BACKWARDS OK(MPI_Cancel(&requests[i]));
    expect_cancelled(n);
}

static void cancelled_queued_sends(int n)
{
    EACH OK(MPI_Issend(&numbers[i], 1, MPI_INT, 0, 1, SELF, &requests[i]));
    EACH OK(MPI_Cancel(&requests[i]));
    expect_cancelled(n);
}

static void cancelled_offered_sends(int n)
{
    EACH OK(MPI_Issend(&numbers[i], 1, MPI_INT, 0, 1, SELF, &requests[i]));
    OK(MPI_Sendrecv_replace(other, 1, MPI_INT, 0, 2, 0, 2, SELF, MPI_STATUS_IGNORE));
    BACKWARDS OK(MPI_Cancel(&requests[i]));
    expect_cancelled(n);
}

/* One wait for many requests, while as many other messages arrive. */
static void wait_among_traffic(int n)
{
    int index;
    EACH OK(MPI_Irecv(&numbers[i], 1, MPI_INT, 0, 1, SELF, &requests[i]));
    EACH OK(MPI_Isend(other, 1, MPI_INT, 0, 2, SELF, &requests[n + i]));
    EACH
    {
        MPI_Request send;
        OK(MPI_Isend(other, 1, MPI_INT, 0, 1, SELF, &send));
        OK(MPI_Request_free(&send));
    }
    OK(MPI_Waitany(n, requests, &index, MPI_STATUS_IGNORE));
    CHECK_EQ(index, 0);
    EACH OK(MPI_Recv(&numbers[0], 1, MPI_INT, 0, 2, SELF, MPI_STATUS_IGNORE));
    OK(MPI_Waitall(2 * n, requests, MPI_STATUSES_IGNORE));
}

static void disconnects(int n)
{
    EACH OK(MPI_Irecv(&numbers[i], 1, MPI_INT, 0, 1, SELF, &requests[i]));
    EACH
    {
        MPI_Comm comm;
        OK(MPI_Comm_dup(SELF, &comm));
        OK(MPI_Comm_disconnect(&comm));
    }
    EACH OK(MPI_Send(other, 1, MPI_INT, 0, 1, SELF));
    OK(MPI_Waitall(n, requests, MPI_STATUSES_IGNORE));
}

/* The buffer stays full, and its oldest messages stay in it. */
static void buffered_sends(int n)
{
    enum { LONG = 70000 };
    static char data[LONG];
    int count = n / 16, length = (count + 1) * LONG;
    char *space = malloc((size_t)length);
    OK(MPI_Buffer_attach(space, length));
    for (int i = 0; i < count; i++)
        OK(MPI_Bsend(data, LONG, MPI_BYTE, 0, 1, SELF));
    for (int i = 0; i < count; i++) {
        OK(MPI_Bsend(data, LONG, MPI_BYTE, 0, 2, SELF));
        OK(MPI_Recv(data, LONG, MPI_BYTE, 0, 2, SELF, MPI_STATUS_IGNORE));
    }
    for (int i = 0; i < count; i++)
        OK(MPI_Recv(data, LONG, MPI_BYTE, 0, 1, SELF, MPI_STATUS_IGNORE));
    OK(MPI_Buffer_detach(&space, &length));
    free(space);
}

static void partitions(int n)
{
    OK(MPI_Psend_init(numbers, n, 1, MPI_INT, 0, 0, SELF, MPI_INFO_NULL, &requests[0]));
    OK(MPI_Precv_init(other, n, 1, MPI_INT, 0, 0, SELF, MPI_INFO_NULL, &requests[1]));
    OK(MPI_Startall(2, requests));
    EACH numbers[i] = i;
    EACH OK(MPI_Pready(i < n / 2 ? 2 * i : 2 * (n - i) - 1, requests[0]));
    OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    EACH CHECK_EQ(other[i], i);
    OK(MPI_Request_free(&requests[0]));
    OK(MPI_Request_free(&requests[1]));
}

static void handles(int n)
{
    static MPI_Comm comms[MANY];
    static MPI_Datatype types[MANY];
    EACH OK(MPI_Comm_dup(SELF, &comms[i]));
    EACH OK(MPI_Type_contiguous(1, i ? types[i - 1] : MPI_INT, &types[i]));
    EACH OK(MPI_Comm_free(&comms[i]));
    EACH OK(MPI_Type_free(&types[i]));
}

static void tool_handles(int n)
{
    static MPI_T_pvar_handle meters[MANY];
    MPI_T_pvar_session session;
    unsigned long long value;
    int provided, count;
    OK(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided));
    OK(MPI_T_pvar_session_create(&session));
    EACH OK(MPI_Irecv(&numbers[i], 1, MPI_INT, 0, 1, SELF, &requests[i]));
    EACH OK(MPI_T_pvar_handle_alloc(session, 2, NULL, &meters[i], &count));
    EACH OK(MPI_T_pvar_read(session, meters[i], &value));
    EACH OK(MPI_T_pvar_handle_free(session, &meters[i]));
    EACH OK(MPI_Cancel(&requests[i]));
    expect_cancelled(n);
    OK(MPI_T_finalize());
}

#if MPI_VERSION >= 4
static void sessions(int n)
{
    static MPI_Session opened[MANY];
    static MPI_Comm comms[MANY];
    EACH OK(MPI_Comm_dup(SELF, &comms[i]));
    for (int i = 0; i < n / 16; i++)
        OK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &opened[i]));
    for (int i = 0; i < n / 16; i++)
        OK(MPI_Session_finalize(&opened[i]));
    EACH OK(MPI_Comm_free(&comms[i]));
}
#endif

static double cpu_time(void (*use)(int), int n)
{
    struct timespec before, after;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &before);
    use(n);
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &after);
    return (double)(after.tv_sec - before.tv_sec) + 1e-9 * (double)(after.tv_nsec - before.tv_nsec);
}

/* Noise may spoil a measurement, but quadratic time spoils them all. */
static void expect_linear(void (*use)(int), const char *name)
{
    double few = 0, many = 0;
    for (int attempt = 0; attempt < 4; attempt++) {
        few = cpu_time(use, FEW);
        many = cpu_time(use, MANY);
        printf("%s: %.4f s, %.4f s\n", name, few, many);
        if (many < MOST_GROWTH * few)
            return;
    }
    FAIL("%s: %d take %.4f s, but %d take %.4f s", name, FEW, few, MANY, many);
}

#define LINEAR(use) expect_linear(use, #use)

int main(void)
{
    start();
    LINEAR(attributes);
    LINEAR(info_keys);
    LINEAR(error_codes);
    LINEAR(cancelled_receives);
    LINEAR(cancelled_queued_sends);
    LINEAR(cancelled_offered_sends);
    LINEAR(wait_among_traffic);
    LINEAR(disconnects);
    LINEAR(buffered_sends);
    LINEAR(partitions);
    LINEAR(handles);
    LINEAR(tool_handles);
#if MPI_VERSION >= 4
    LINEAR(sessions);
#endif
    return finish();
}
