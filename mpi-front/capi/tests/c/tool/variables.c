// MPI_T shows the real settings and counters, before, during and after MPI.
// ranks: 1
// transports: shm
// env: MUSTER_DEADLOCK=off
#include "check.h"

static char name[64], text[512];
static int name_room, text_room, number;
static MPI_T_pvar_session session;

#define NAME name, (name_room = sizeof name, &name_room)
#define TEXT text, (text_room = sizeof text, &text_room)

static void settings(void)
{
    int index, bind, scope;
    MPI_Datatype type;
    MPI_T_cvar_handle handle;
    OK(MPI_T_cvar_get_index("MUSTER_DEADLOCK", &index));
    OK(MPI_T_cvar_get_info(index, NAME, NULL, &type, NULL, TEXT, &bind, &scope));
    CHECK(strcmp(name, "MUSTER_DEADLOCK") == 0 && text_room == (int)strlen(text) + 1);
    CHECK(type == MPI_CHAR && bind == MPI_T_BIND_NO_OBJECT && scope == MPI_T_SCOPE_CONSTANT);
    OK(MPI_T_cvar_handle_alloc(index, NULL, &handle, &number));
    CHECK_EQ(number, sizeof "off");
    CHECK_EQ(MPI_T_cvar_write(handle, "on"), MPI_T_ERR_CVAR_SET_NEVER);
    OK(MPI_T_cvar_read(handle, text));
    CHECK_STR(text, "off");
    OK(MPI_T_cvar_handle_free(&handle));
    CHECK(handle == MPI_T_CVAR_HANDLE_NULL);
    CHECK_EQ(MPI_T_cvar_read(handle, text), MPI_T_ERR_INVALID_HANDLE);
    CHECK_EQ(MPI_T_cvar_get_index("MUSTER_NOTHING", &index), MPI_T_ERR_INVALID_NAME);
    CHECK_EQ(MPI_T_cvar_handle_alloc(-1, NULL, &handle, &number), MPI_T_ERR_INVALID_INDEX);
}

/* Together, they hold every variable. */
static void categories(void)
{
    int count, cvars, pvars, stamp;
    OK(MPI_T_category_changed(&stamp));
    OK(MPI_T_category_get_num(&count));
    OK(MPI_T_cvar_get_num(&cvars));
    OK(MPI_T_pvar_get_num(&pvars));
    for (int i = 0; i < count; i++) {
        int own_cvars, own_pvars, children, indices[3] = {-1, -1, -1};
        OK(MPI_T_category_get_info(i, NAME, TEXT, &own_cvars, &own_pvars, &children));
        OK(MPI_T_category_get_index(name, &number));
        CHECK(number == i && children == 0);
        OK(MPI_T_category_get_categories(i, 3, indices));
        CHECK_EQ(indices[0], -1);
        OK(MPI_T_category_get_cvars(i, 2, indices));
        OK(MPI_T_category_get_pvars(i, 2, indices));
        CHECK(indices[1] == (own_cvars + own_pvars ? 1 : -1) && indices[2] == -1);
        cvars -= own_cvars, pvars -= own_pvars;
    }
    OK(MPI_T_category_changed(&number));
    CHECK(cvars == 0 && pvars == 0 && number == stamp);
}

static MPI_T_pvar_handle watch(const char *wanted, int class)
{
    MPI_T_pvar_handle handle;
    MPI_Datatype type;
    int index, own_class, readonly, continuous;
    OK(MPI_T_pvar_get_index(wanted, class, &index));
    OK(MPI_T_pvar_get_info(index, NAME, NULL, &own_class, &type, NULL, TEXT, NULL, &readonly,
                           &continuous, NULL));
    CHECK(strcmp(name, wanted) == 0 && own_class == class && type == MPI_UNSIGNED_LONG_LONG);
    CHECK(readonly == (class == MPI_T_PVAR_CLASS_LEVEL) && continuous == readonly);
    OK(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &number));
    CHECK_EQ(number, 1);
    return handle;
}

static unsigned long long reading(MPI_T_pvar_handle handle)
{
    unsigned long long value;
    OK(MPI_T_pvar_read(session, handle, &value));
    return value;
}

static MPI_Request sends[4];

static void send_ten_bytes(void)
{
    static int tag;
    tag++;
    OK(MPI_Isend("ten bytes", 10, MPI_BYTE, 0, tag, MPI_COMM_WORLD, &sends[tag]));
    OK(MPI_Probe(0, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
}

static void counters(void)
{
    unsigned long long value = 100;
    OK(MPI_T_pvar_session_create(&session));
    MPI_T_pvar_handle messages = watch("messages_sent", MPI_T_PVAR_CLASS_COUNTER);
    MPI_T_pvar_handle bytes = watch("bytes_sent", MPI_T_PVAR_CLASS_AGGREGATE);
    MPI_T_pvar_handle waiting = watch("unexpected_messages", MPI_T_PVAR_CLASS_LEVEL);
    CHECK_EQ(reading(waiting), 0);
    start();
    send_ten_bytes();
    OK(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES));
    send_ten_bytes();
    OK(MPI_T_pvar_stop(session, messages));
    send_ten_bytes();
    for (int left = 3; left > 0; left--) {
        CHECK_EQ(reading(waiting), left);
        OK(MPI_Recv(text, 10, MPI_BYTE, 0, left, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
        OK(MPI_Wait(&sends[left], MPI_STATUS_IGNORE));
    }
    finish();
    CHECK(reading(messages) == 1 && reading(bytes) == 20 && reading(waiting) == 0);
    OK(MPI_T_pvar_write(session, bytes, &value));
    value = 0;
    OK(MPI_T_pvar_readreset(session, bytes, &value));
    OK(MPI_T_pvar_reset(session, messages));
    CHECK(value == 100 && reading(bytes) == 0 && reading(messages) == 0);
    CHECK_EQ(MPI_T_pvar_stop(session, waiting), MPI_T_ERR_PVAR_NO_STARTSTOP);
    CHECK_EQ(MPI_T_pvar_reset(session, waiting), MPI_T_ERR_PVAR_NO_WRITE);
    OK(MPI_T_pvar_handle_free(session, &waiting));
    CHECK(waiting == MPI_T_PVAR_HANDLE_NULL);
    OK(MPI_T_pvar_session_free(&session));
    CHECK_EQ(MPI_T_pvar_read(session, bytes, &value), MPI_T_ERR_INVALID_SESSION);
}

int main(void)
{
    CHECK_EQ(MPI_T_cvar_get_num(&number), MPI_T_ERR_NOT_INITIALIZED);
    OK(MPI_T_init_thread(MPI_THREAD_SINGLE, &number));
    OK(MPI_T_init_thread(MPI_THREAD_MULTIPLE, &number));
    CHECK_EQ(number, MPI_THREAD_MULTIPLE);
    OK(MPI_T_finalize());
    settings();
    categories();
    counters();
    OK(MPI_T_finalize());
    CHECK_EQ(MPI_T_finalize(), MPI_T_ERR_NOT_INITIALIZED);
    return 0;
}
