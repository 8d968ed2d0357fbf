// Every form of reading and writing round-trips long doubles, which have 12 bytes on i686.
// ranks: 1 3
#include "files.h"

enum { COUNT = 700, BLOCK = 7 };
enum pointer { EXPLICIT, INDIVIDUAL, SHARED, ORDERED };

static MPI_File file;
static MPI_Request request;
static MPI_Status status;
static long double out[COUNT], in[COUNT];
static int trial;

#define OUT out, COUNT, MPI_LONG_DOUBLE
#define IN in, COUNT, MPI_LONG_DOUBLE

static long double value(int owner, int index)
{
    return (trial * 1000 + index) * size + owner + 1.0L / 3;
}

static void prepare(enum pointer pointer, const char *datarep)
{
    trial++;
    for (int i = 0; i < COUNT; i++) {
        out[i] = value(pointer == SHARED ? 0 : rank, i);
        in[i] = 0;
    }
    OK(MPI_File_set_size(file, 0));
    if (pointer >= SHARED)
        OK(MPI_File_set_view(file, 0, MPI_LONG_DOUBLE, MPI_LONG_DOUBLE, datarep, MPI_INFO_NULL));
    else
        interleave(file, MPI_LONG_DOUBLE, BLOCK, datarep);
}

/* Checks the status and the pointers after an access, and rewinds. */
static void check_moved(enum pointer pointer)
{
    CHECK_EQ(count_of(&status, MPI_LONG_DOUBLE), COUNT);
    memset(&status, 0, sizeof status);
    CHECK_EQ(position_of(file), pointer == INDIVIDUAL ? COUNT : 0);
    CHECK_EQ(shared_position_of(file), pointer >= SHARED ? COUNT * size : 0);
    OK(MPI_File_seek(file, 0, MPI_SEEK_SET));
    OK(MPI_File_seek_shared(file, 0, MPI_SEEK_SET));
}

static void check_data(enum pointer pointer, const char *datarep, const char *form)
{
    for (int i = 0; i < COUNT; i++)
        if (in[i] != out[i])
            FAIL("%s in %s: element %d is %Lf, not %Lf", form, datarep, i, in[i], out[i]);
    int is_portable = strcmp(datarep, "external32") == 0;
    CHECK_EQ(size_of(file), COUNT * size * (is_portable ? 16 : sizeof *out));
    long double *all = calloc(COUNT * size, sizeof *all);
    read_plainly("forms", all, COUNT * size * sizeof *all);
    for (int i = 0; i < COUNT && !is_portable; i++) {
        int place =
            pointer >= SHARED ? rank * COUNT + i : (i / BLOCK * size + rank) * BLOCK + i % BLOCK;
        CHECK(all[place] == out[i]);
    }
    free(all);
}

#define ROUND_TRIP(pointer, write, read)                                                           \
    do {                                                                                           \
        prepare(pointer, datarep);                                                                 \
        OK(write);                                                                                 \
        check_moved(pointer);                                                                      \
        OK(read);                                                                                  \
        check_moved(pointer);                                                                      \
        check_data(pointer, datarep, #write);                                                      \
    } while (0)

#define BLOCKING(pointer, write, read, ...)                                                        \
    ROUND_TRIP(pointer, write(__VA_ARGS__, OUT, &status), read(__VA_ARGS__, IN, &status))

#define NONBLOCKING(pointer, write, read, ...)                                                     \
    ROUND_TRIP(pointer, write(__VA_ARGS__, OUT, &request) || MPI_Wait(&request, &status),          \
               read(__VA_ARGS__, IN, &request) || MPI_Wait(&request, &status))

#define SPLIT(pointer, write, end_write, read, end_read, ...)                                      \
    ROUND_TRIP(pointer, write(__VA_ARGS__, OUT) || end_write(file, out, &status),                  \
               read(__VA_ARGS__, IN) || end_read(file, in, &status))

static void every_form(const char *datarep)
{
    BLOCKING(INDIVIDUAL, MPI_File_write, MPI_File_read, file);
    BLOCKING(INDIVIDUAL, MPI_File_write_all, MPI_File_read_all, file);
    BLOCKING(EXPLICIT, MPI_File_write_at, MPI_File_read_at, file, 0);
    BLOCKING(EXPLICIT, MPI_File_write_at_all, MPI_File_read_at_all, file, 0);
    BLOCKING(SHARED, MPI_File_write_shared, MPI_File_read_shared, file);
    BLOCKING(ORDERED, MPI_File_write_ordered, MPI_File_read_ordered, file);
    NONBLOCKING(INDIVIDUAL, MPI_File_iwrite, MPI_File_iread, file);
    NONBLOCKING(INDIVIDUAL, MPI_File_iwrite_all, MPI_File_iread_all, file);
    NONBLOCKING(EXPLICIT, MPI_File_iwrite_at, MPI_File_iread_at, file, 0);
    NONBLOCKING(EXPLICIT, MPI_File_iwrite_at_all, MPI_File_iread_at_all, file, 0);
    NONBLOCKING(SHARED, MPI_File_iwrite_shared, MPI_File_iread_shared, file);
    SPLIT(INDIVIDUAL, MPI_File_write_all_begin, MPI_File_write_all_end, MPI_File_read_all_begin,
          MPI_File_read_all_end, file);
    SPLIT(EXPLICIT, MPI_File_write_at_all_begin, MPI_File_write_at_all_end,
          MPI_File_read_at_all_begin, MPI_File_read_at_all_end, file, 0);
    SPLIT(ORDERED, MPI_File_write_ordered_begin, MPI_File_write_ordered_end,
          MPI_File_read_ordered_begin, MPI_File_read_ordered_end, file);
#if MPI_VERSION >= 4
    BLOCKING(INDIVIDUAL, MPI_File_write_c, MPI_File_read_c, file);
    BLOCKING(INDIVIDUAL, MPI_File_write_all_c, MPI_File_read_all_c, file);
    BLOCKING(EXPLICIT, MPI_File_write_at_c, MPI_File_read_at_c, file, 0);
    BLOCKING(EXPLICIT, MPI_File_write_at_all_c, MPI_File_read_at_all_c, file, 0);
    BLOCKING(SHARED, MPI_File_write_shared_c, MPI_File_read_shared_c, file);
    BLOCKING(ORDERED, MPI_File_write_ordered_c, MPI_File_read_ordered_c, file);
    NONBLOCKING(INDIVIDUAL, MPI_File_iwrite_c, MPI_File_iread_c, file);
    NONBLOCKING(INDIVIDUAL, MPI_File_iwrite_all_c, MPI_File_iread_all_c, file);
    NONBLOCKING(EXPLICIT, MPI_File_iwrite_at_c, MPI_File_iread_at_c, file, 0);
    NONBLOCKING(EXPLICIT, MPI_File_iwrite_at_all_c, MPI_File_iread_at_all_c, file, 0);
    NONBLOCKING(SHARED, MPI_File_iwrite_shared_c, MPI_File_iread_shared_c, file);
    SPLIT(INDIVIDUAL, MPI_File_write_all_begin_c, MPI_File_write_all_end, MPI_File_read_all_begin_c,
          MPI_File_read_all_end, file);
    SPLIT(EXPLICIT, MPI_File_write_at_all_begin_c, MPI_File_write_at_all_end,
          MPI_File_read_at_all_begin_c, MPI_File_read_at_all_end, file, 0);
    SPLIT(ORDERED, MPI_File_write_ordered_begin_c, MPI_File_write_ordered_end,
          MPI_File_read_ordered_begin_c, MPI_File_read_ordered_end, file);
#endif
}

int main(void)
{
    start();
    file = open_file("forms", SCRATCH);
    every_form("native");
    every_form("external32");
    /* Windows that cut elements in two, and fewer aggregators than ranks. */
    set_hint(file, "muster_file_mapping", "false");
    set_hint(file, "cb_buffer_size", "4001");
    set_hint(file, "cb_nodes", "2");
    every_form("internal");
    OK(MPI_File_set_atomicity(file, 1));
    every_form("native");
    OK(MPI_File_close(&file));
    return finish();
}
