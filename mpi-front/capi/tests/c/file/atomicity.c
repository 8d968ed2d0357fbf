// In atomic mode nobody sees half a write, and the shared pointer gives no place out twice.
// ranks: 3
#include "files.h"
#include <pthread.h>

enum { COUNT = 3000, ROUNDS = 40, THREADS = 2 };

static MPI_File file;

static void *overwrite(void *number)
{
    int data[COUNT];
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < COUNT; i++)
            data[i] = (round * size + rank) * THREADS + *(int *)number;
        OK(MPI_File_write_at(file, 0, data, COUNT, MPI_INT, MPI_STATUS_IGNORE));
        OK(MPI_File_read_at(file, 0, data, COUNT, MPI_INT, MPI_STATUS_IGNORE));
        for (int i = 0; i < COUNT; i++)
            CHECK_EQ(data[i], data[0]);
    }
    return NULL;
}

static void *append(void *number)
{
    for (int round = 0; round < ROUNDS; round++) {
        int record = (round * size + rank) * THREADS + *(int *)number;
        OK(MPI_File_write_shared(file, &record, 1, MPI_INT, MPI_STATUS_IGNORE));
    }
    return NULL;
}

static void in_two_threads(void *(*work)(void *))
{
    pthread_t other;
    CHECK(pthread_create(&other, NULL, work, (int[]){1}) == 0);
    work((int[]){0});
    CHECK(pthread_join(other, NULL) == 0);
}

int main(void)
{
    start_threads(MPI_THREAD_MULTIPLE);
    MPI_Datatype spaced;
    int flag, records[COUNT], seen[COUNT] = {0};
    file = open_file("records", SCRATCH);
    in_two_threads(append);
    CHECK_EQ(read_plainly("records", records, sizeof records), 4 * ROUNDS * THREADS * size);
    for (int i = 0; i < ROUNDS * THREADS * size; i++)
        CHECK_EQ(seen[records[i]]++, 0);

    OK(MPI_File_get_atomicity(file, &flag));
    CHECK_EQ(flag, 0);
    OK(MPI_File_set_atomicity(file, 1));
    OK(MPI_File_get_atomicity(file, &flag));
    CHECK_EQ(flag, 1);
    OK(MPI_Type_create_resized(MPI_INT, 0, 64, &spaced));
    OK(MPI_Type_commit(&spaced));
    OK(MPI_File_set_view(file, 0, MPI_INT, spaced, "native", MPI_INFO_NULL));
    OK(MPI_Type_free(&spaced));
    in_two_threads(overwrite);
    OK(MPI_File_close(&file));
    return finish();
}
