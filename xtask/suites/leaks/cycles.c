/* Creates and frees one kind of object many times: cycles KIND COUNT
 * Memory, mappings and descriptors must not grow after the first tenth. */
#include "check.h"
#include <dirent.h>
#include <malloc.h>

/* Room for queues that happen to reach a new depth; a leak of one allocation a cycle is far more.
 */
enum { HEAP_SLACK = 128 << 10, RESIDENT_SLACK = 4 << 20 };

static void requests(void)
{
    int in, out = rank, other = rank ^ 1;
    MPI_Request pair[2];
    OK(MPI_Recv_init(&in, 1, MPI_INT, other, 0, MPI_COMM_WORLD, &pair[0]));
    OK(MPI_Start(&pair[0]));
    OK(MPI_Isend(&out, 1, MPI_INT, other, 0, MPI_COMM_WORLD, &pair[1]));
    OK(MPI_Waitall(2, pair, MPI_STATUSES_IGNORE));
    OK(MPI_Request_free(&pair[0]));
    CHECK_EQ(in, other);
}

static void datatypes(void)
{
    MPI_Datatype inner, outer;
    OK(MPI_Type_vector(3, 1, 2, MPI_INT, &inner));
    OK(MPI_Type_indexed(2, (int[]){1, 2}, (int[]){4, 0}, inner, &outer));
    OK(MPI_Type_free(&inner));
    OK(MPI_Type_commit(&outer));
    OK(MPI_Type_free(&outer));
}

static void communicators(void)
{
    MPI_Comm split, copy;
    int sum = 1;
    OK(MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &split));
    OK(MPI_Comm_dup(split, &copy));
    OK(MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, copy));
    CHECK_EQ(sum, size);
    OK(MPI_Comm_free(&split));
    OK(MPI_Comm_free(&copy));
}

static void windows(void)
{
    int own = 0, *memory[2] = {&own, NULL};
    MPI_Win window[2];
    OK(MPI_Win_create(&own, sizeof own, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window[0]));
    OK(MPI_Win_allocate(sizeof own, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory[1], &window[1]));
    for (int w = 0; w < 2; w++) {
        OK(MPI_Win_fence(0, window[w]));
        OK(MPI_Put(&rank, 1, MPI_INT, rank ^ 1, 0, 1, MPI_INT, window[w]));
        OK(MPI_Win_fence(0, window[w]));
        CHECK_EQ(*memory[w], rank ^ 1);
        OK(MPI_Win_free(&window[w]));
    }
}

static void files(void)
{
    MPI_File file;
    int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    OK(MPI_File_open(MPI_COMM_WORLD, "cycle", mode, MPI_INFO_NULL, &file));
    OK(MPI_File_write_ordered(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE));
    OK(MPI_File_close(&file));
}

struct usage {
    long heap, resident, mappings, descriptors;
};

static struct usage measure(void)
{
    OK(MPI_Barrier(MPI_COMM_WORLD));
    struct mallinfo2 heap = mallinfo2();
    struct usage now = {.heap = (long)(heap.uordblks + heap.hblkhd)};
    FILE *statm = fopen("/proc/self/statm", "r"), *maps = fopen("/proc/self/maps", "r");
    DIR *descriptors = opendir("/proc/self/fd");
    CHECK(statm && maps && descriptors);
    CHECK_EQ(fscanf(statm, "%*s %ld", &now.resident), 1);
    now.resident *= sysconf(_SC_PAGESIZE);
    for (int c; (c = fgetc(maps)) != EOF;)
        now.mappings += c == '\n';
    while (readdir(descriptors))
        now.descriptors++;
    fclose(statm);
    fclose(maps);
    closedir(descriptors);
    return now;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*cycle)(void);
    } kinds[] = {{"requests", requests},
                 {"datatypes", datatypes},
                 {"communicators", communicators},
                 {"windows", windows},
                 {"files", files}};
    start();
    CHECK(argc == 3 && size % 2 == 0);
    int kind = 0, count = atoi(argv[2]);
    while (strcmp(kinds[kind].name, argv[1]) != 0)
        CHECK(++kind < LENGTH(kinds));

    for (int i = 0; i < count / 10; i++)
        kinds[kind].cycle();
    struct usage before = measure();
    for (int i = 0; i < count; i++)
        kinds[kind].cycle();
    struct usage after = measure();

    if (after.heap - before.heap > HEAP_SLACK || after.resident - before.resident > RESIDENT_SLACK)
        FAIL("the heap grew by %ld bytes, resident memory by %ld", after.heap - before.heap,
             after.resident - before.resident);
    /* A thread's first allocation maps an arena, in two pieces. */
    CHECK(after.mappings <= before.mappings + 2);
    CHECK_EQ(after.descriptors, before.descriptors);
    return finish();
}
