// A tool is called back for each failed call, unless its callback is not safe enough.
// ranks: 1
// transports: shm
// abis: standard mpich
#include "check.h"

static char name[64];
static int room, number, calls, frees, elements[2];
static MPI_Count when, dropped;
static MPI_T_event_registration registration;
static MPI_T_event_instance last;

#define NAME name, (room = sizeof name, &room)

static void on_event(MPI_T_event_instance event, MPI_T_event_registration own,
                     MPI_T_cb_safety safety, void *data)
{
    CHECK(own == registration && safety == MPI_T_CB_REQUIRE_THREAD_SAFE && data == &calls);
    OK(MPI_T_event_copy(event, elements));
    OK(MPI_T_event_read(event, 1, &number));
    CHECK_EQ(number, elements[1]);
    OK(MPI_T_event_get_source(event, &number));
    CHECK_EQ(number, 0);
    OK(MPI_T_event_get_timestamp(event, &when));
    calls++, last = event;
}

static void on_dropped(MPI_Count count, MPI_T_event_registration own, int source,
                       MPI_T_cb_safety safety, void *data)
{
    CHECK(own == registration && source == 0 && safety && data == &calls);
    dropped += count;
}

static void on_free(MPI_T_event_registration own, MPI_T_cb_safety safety, void *data)
{
    CHECK(own == registration && safety && data == &frees);
    frees++;
}

static int describe(void)
{
    int index, count = 2, category;
    MPI_Datatype types[2];
    MPI_Aint places[2];
    MPI_T_enum names;
    MPI_T_source_order order;
    MPI_Count rate;
    OK(MPI_T_event_get_index("error_raised", &index));
    OK(MPI_T_event_get_info(index, NAME, NULL, types, places, &count, &names, NULL, NULL, NULL,
                            NULL));
    CHECK(count == 2 && types[1] == MPI_INT && places[1] == sizeof(int));
    OK(MPI_T_enum_get_info(names, &number, NAME));
    CHECK_EQ(number, 2);
    OK(MPI_T_enum_get_item(names, 1, &number, NAME));
    CHECK(number == 1 && strcmp(name, "class") == 0);
    OK(MPI_T_event_get_num(&count));
    OK(MPI_T_category_get_index("events", &category));
    OK(MPI_T_category_get_num_events(category, &number));
    CHECK_EQ(number, count);
    OK(MPI_T_category_get_events(category, 1, &number));
    CHECK_EQ(number, index);
    OK(MPI_T_source_get_num(&count));
    OK(MPI_T_source_get_info(0, NAME, NULL, NULL, &order, &rate, NULL, NULL));
    CHECK(count == 1 && order == MPI_T_SOURCE_UNORDERED && rate == 1000000000);
    return index;
}

static void hints_are_ignored(void)
{
    MPI_Info used[2];
    OK(MPI_T_event_handle_set_info(registration, MPI_INFO_ENV));
    OK(MPI_T_event_callback_set_info(registration, MPI_T_CB_REQUIRE_NONE, MPI_INFO_ENV));
    OK(MPI_T_event_handle_get_info(registration, &used[0]));
    OK(MPI_T_event_callback_get_info(registration, MPI_T_CB_REQUIRE_NONE, &used[1]));
    for (int i = 0; i < 2; i++) {
        OK(MPI_Info_get_nkeys(used[i], &number));
        CHECK_EQ(number, 0);
        OK(MPI_Info_free(&used[i]));
    }
}

static int fail(void)
{
    return MPI_Send(NULL, 0, MPI_INT, 9, 0, MPI_COMM_WORLD);
}

int main(void)
{
    MPI_Count before, after;
    OK(MPI_T_init_thread(MPI_THREAD_MULTIPLE, &number));
    start_threads(MPI_THREAD_MULTIPLE);
    return_errors();
    OK(MPI_T_event_handle_alloc(describe(), NULL, MPI_INFO_NULL, &registration));
    OK(MPI_T_event_set_dropped_handler(registration, on_dropped));
    OK(MPI_T_event_register_callback(registration, MPI_T_CB_REQUIRE_NONE, MPI_INFO_NULL, NULL,
                                     on_event));
    hints_are_ignored();
    fail(), fail();
    OK(MPI_T_event_register_callback(registration, MPI_T_CB_REQUIRE_ASYNC_SIGNAL_SAFE,
                                     MPI_INFO_NULL, &calls, on_event));
    OK(MPI_T_source_get_timestamp(0, &before));
    int code = fail();
    OK(MPI_T_source_get_timestamp(0, &after));
    CHECK(calls == 1 && dropped == 2 && elements[0] == code && elements[1] == MPI_ERR_RANK);
    CHECK(before <= when && when <= after);
    CHECK_EQ(MPI_T_event_copy(last, elements), MPI_T_ERR_INVALID_HANDLE);
    OK(MPI_T_event_handle_free(registration, &frees, on_free));
    fail();
    CHECK(calls == 1 && frees == 1);
    OK(MPI_T_finalize());
    return finish();
}
