// The checker finds conflicts in windows, touched buffers, false assertions and lost memory.
// abis: standard
// transports: shm
// env: MUSTER_CHECK=on
// except: own-cores, nothing here depends on how ranks wait
// case: right
// case: two_origins
// status: 1
// stderr: check: accesses conflict in one epoch of a window
// stderr: rank 0: MPI_Put at windows.c:100 writes byte 4 of rank 1's window
// stderr: rank 1: MPI_Get at windows.c:200 reads byte 4 of rank 1's window
// case: one_origin
// status: 1
// stderr: MPI_Accumulate at windows.c:300 updates byte 0 of rank 1's window, as int32
// stderr: MPI_Get at windows.c:400 reads byte 0
// case: posted
// status: 1
// stderr: rank 0: MPI_Accumulate at windows.c:500 updates byte 0 of rank 1's window, as int32
// stderr: rank 1: MPI_Accumulate at windows.c:500 updates byte 0 of rank 1's window, as float32
// case: two_windows
// status: 1
// stderr: check: accesses conflict in two windows whose memory overlaps
// case: types
// status: 1
// stderr: has 1 x int32 as its origin, and 1 x float32 as its target
// case: put_buffer
// status: 1
// stderr: check: a send buffer was changed while its operation was pending
// stderr: MPI_Win_unlock at windows.c:
// case: get_buffer
// status: 1
// stderr: check: a buffer was changed before its access to a window completed
// case: no_precede
// status: 1
// stderr: MPI_MODE_NOPRECEDE
// case: no_succeed
// status: 1
// stderr: does not assert MPI_MODE_NOSUCCEED
// case: no_put
// status: 1
// stderr: rank 1: MPI_Win_fence at windows.c:600 asserts MPI_MODE_NOPUT
// stderr: rank 0: MPI_Put at windows.c:
// case: no_store
// status: 1
// stderr: asserts MPI_MODE_NOSTORE
// case: no_check
// status: 1
// stderr: asserts MPI_MODE_NOCHECK
// case: unmapped
// status: 1
// stderr: check: a window's memory has gone
// stderr: finds them unmapped
// case: freed
// status: 1
// stderr: finds them freed
// case: returned
// status: 1
// stderr: finds them on the stack of a function that has returned
#include <sys/mman.h>

#include "twins.h"

static int memory[4];

static MPI_Win expose(void *base, size_t bytes)
{
    MPI_Win window;
    OK(MPI_Win_create(base, (MPI_Aint)bytes, sizeof(int), MPI_INFO_NULL, WORLD, &window));
    return window;
}

static MPI_Win fenced(void)
{
    MPI_Win window = expose(memory, sizeof memory);
    OK(MPI_Win_fence(0, window));
    return window;
}

static void close_with(int assertions, MPI_Win window)
{
    OK(MPI_Win_fence(assertions, window));
    OK(MPI_Win_free(&window));
}

static void put(int displacement, MPI_Win window)
{
    OK(MPI_Put(&size, 1, MPI_INT, 1, displacement, 1, MPI_INT, window));
}

static MPI_Group ranks_from(int first, int count)
{
    MPI_Group all, some;
    OK(MPI_Comm_group(WORLD, &all));
    OK(MPI_Group_incl(all, count, (int[]){first, first + 1}, &some));
    return some;
}

static void two_origins(bool wrong)
{
    int values[2] = {0};
    MPI_Win window = fenced();
    if (rank == 0)
#line 100
        OK(MPI_Put(values, 2, MPI_INT, 1, 0, 2, MPI_INT, window));
    else
#line 200
        OK(MPI_Get(values, 2, MPI_INT, 1, wrong ? 1 : 2, 2, MPI_INT, window));
    close_with(0, window);
}

static void one_origin(bool wrong)
{
    int value;
    MPI_Win window = expose(memory, sizeof memory);
    OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window));
#line 300
    OK(MPI_Accumulate(&rank, 1, MPI_INT, 1, 0, 1, MPI_INT, MPI_SUM, window));
    OK(wrong ? MPI_Win_flush_local(1, window) : MPI_Win_flush(1, window));
#line 400
    OK(MPI_Get(&value, 1, MPI_INT, 1, 0, 1, MPI_INT, window));
    OK(MPI_Win_unlock(1, window));
    OK(MPI_Win_free(&window));
}

static void posted(bool wrong)
{
    MPI_Datatype type = wrong && rank == 1 ? MPI_FLOAT : MPI_INT;
    MPI_Win window = expose(memory, sizeof memory);
    if (rank == 1)
        OK(MPI_Win_post(ranks_from(0, 2), 0, window));
    OK(MPI_Win_start(ranks_from(1, 1), 0, window));
#line 500
    OK(MPI_Accumulate(&rank, 1, type, 1, 0, 1, type, MPI_SUM, window));
    OK(MPI_Win_complete(window));
    if (rank == 1)
        OK(MPI_Win_wait(window));
    OK(MPI_Win_free(&window));
}

/* Windows may overlap, as long as concurrent accesses do not. */
static void two_windows(bool wrong)
{
    MPI_Win whole = fenced(), half = expose(memory + 2, 2 * sizeof(int));
    OK(MPI_Win_fence(0, half));
    put(rank == 0 ? 3 : wrong, rank == 0 ? whole : half);
    close_with(0, whole);
    close_with(0, half);
}

static void types(bool wrong)
{
    MPI_Win window = fenced();
    OK(MPI_Put(&rank, 1, MPI_INT, rank, 0, 1, wrong ? MPI_FLOAT : MPI_INT, window));
    close_with(0, window);
}

static void put_buffer(bool wrong)
{
    int value = 1;
    MPI_Win window = expose(memory, sizeof memory);
    OK(MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window));
    OK(MPI_Put(&value, 1, MPI_INT, 1, rank, 1, MPI_INT, window));
    if (!wrong)
        OK(MPI_Win_flush_local_all(window));
    value = 2;
    OK(MPI_Win_unlock(1, window));
    OK(MPI_Win_free(&window));
}

static void get_buffer(bool wrong)
{
    int values[2] = {7, 7};
    MPI_Win window = fenced();
    OK(MPI_Get(values, 1, MPI_INT, 1, 0, 1, MPI_INT, window));
    values[!wrong] = 42;
    close_with(0, window);
}

/* Each rank's buffers are in its window, where the other writes as soon as the fence allows. */
static void halos(bool wrong)
{
    MPI_Win window = fenced();
    (void)wrong;
    for (int round = 0; round < 200; round++) {
        int from = round % 2;
        memory[from] = round;
        OK(MPI_Put(memory + from, 1, MPI_INT, 1 - rank, 1 - from, 1, MPI_INT, window));
        OK(MPI_Win_fence(0, window));
    }
    close_with(0, window);
}

static void no_precede(bool wrong)
{
    MPI_Win window = fenced();
    if (wrong)
        put(rank, window);
    close_with(MPI_MODE_NOPRECEDE, window);
}

static void no_succeed(bool wrong)
{
    close_with(wrong && rank == 1 ? 0 : MPI_MODE_NOSUCCEED, fenced());
}

static void no_put(bool wrong)
{
    MPI_Win window = fenced();
#line 600
    OK(MPI_Win_fence(rank == wrong ? MPI_MODE_NOPUT : 0, window));
    if (rank == 0)
        put(0, window);
    close_with(0, window);
}

/* Another rank's put is no store. */
static void no_store(bool wrong)
{
    MPI_Win window = fenced();
    if (wrong)
        memory[3]++;
    else if (rank == 0)
        put(2, window);
    close_with(MPI_MODE_NOSTORE, window);
}

static void no_check(bool wrong)
{
    MPI_Win window = expose(memory, sizeof memory);
    OK(MPI_Win_post(ranks_from(1 - rank, 1), wrong ? 0 : MPI_MODE_NOCHECK, window));
    OK(MPI_Barrier(WORLD));
    OK(MPI_Win_start(ranks_from(1 - rank, 1), MPI_MODE_NOCHECK, window));
    OK(MPI_Win_complete(window));
    OK(MPI_Win_wait(window));
    OK(MPI_Win_free(&window));
}

static void unmapped(bool wrong)
{
    void *page = mmap(NULL, 64, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MPI_Win window = expose(page, 64);
    if (wrong)
        CHECK_EQ(munmap(page, 64), 0);
    OK(MPI_Win_free(&window));
}

static void freed(bool wrong)
{
    void *block = calloc(1, 700);
    MPI_Win window = expose(block, 700);
    free(wrong ? block : NULL);
    OK(MPI_Win_free(&window));
    free(wrong ? NULL : block);
}

static MPI_Win expose_local(bool keep)
{
    int local[4] = {0};
    MPI_Win window = expose(local, sizeof local);
    if (!keep)
        OK(MPI_Win_free(&window));
    return window;
}

static void returned(bool wrong)
{
    MPI_Win window = expose_local(wrong);
    if (wrong)
        OK(MPI_Win_free(&window));
}

MAIN(TWIN(two_origins), TWIN(one_origin), TWIN(posted), TWIN(two_windows), TWIN(types),
     TWIN(put_buffer), TWIN(get_buffer), TWIN(halos), TWIN(no_precede), TWIN(no_succeed),
     TWIN(no_put), TWIN(no_store), TWIN(no_check), TWIN(unmapped), TWIN(freed), TWIN(returned))
