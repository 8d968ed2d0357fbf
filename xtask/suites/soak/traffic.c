/* Random traffic with every byte checked: traffic SEED [FAULT VICTIM MICROSECONDS]
 * All ranks draw the same numbers, so each knows what the others do. */
#include "check.h"
#include <pthread.h>
#include <stdint.h>
#include <time.h>

enum { ROUNDS = 24, BURST = 24, ABORT_CODE = 42 };

static uint64_t state;

static uint64_t mix(uint64_t x)
{
    x = (x ^ x >> 31) * 0x9e3779b97f4a7c15u;
    return x ^ x >> 29;
}

static int below(int limit)
{
    return (int)(mix(state += 0x632be59bd9b4e019u) % (uint64_t)limit);
}

/* Mostly short, at times beyond every eager limit. */
static int some_length(void)
{
    return below(1 << below(below(8) ? 11 : 18));
}

static uint32_t word(int key, int index)
{
    return (uint32_t)mix((uint64_t)key << 32 | (uint32_t)index);
}

static uint32_t *blank(int count)
{
    uint32_t *words = calloc((size_t)count + 1, sizeof *words);
    CHECK(words);
    return words;
}

static uint32_t *pattern(int key, int count)
{
    uint32_t *words = blank(count);
    for (int i = 0; i < count; i++)
        words[i] = word(key, i);
    return words;
}

static void verify(const uint32_t *words, int key, int count, int stride)
{
    for (int i = 0; i < count; i++)
        CHECK_EQ(words[i * stride], word(key, i));
}

struct place {
    MPI_Comm comm;
    int rank, size;
};

/* Messages between random pairs. Few tags, so that only their order tells many apart. */
static void burst(struct place at)
{
    struct {
        int key, count, stride;
        uint32_t *sent, *received;
    } messages[BURST] = {0};
    MPI_Request requests[2 * BURST];
    int pending = 0;
    for (int m = 0; m < BURST; m++) {
        int from = below(at.size), to = below(at.size), tag = below(3);
        int synchronous = !below(4), any_tag = !below(4), stride = below(4) ? 1 : 3;
        int key = below(1 << 30), count = some_length();
        messages[m].key = key, messages[m].count = count, messages[m].stride = stride;
        if (at.rank == from) {
            messages[m].sent = pattern(key, count);
            OK((synchronous ? MPI_Issend : MPI_Isend)(messages[m].sent, count, MPI_UINT32_T, to,
                                                      tag, at.comm, &requests[pending++]));
        }
        if (at.rank == to) {
            MPI_Datatype layout;
            OK(MPI_Type_vector(count, 1, stride, MPI_UINT32_T, &layout));
            OK(MPI_Type_commit(&layout));
            messages[m].received = blank(count * stride);
            OK(MPI_Irecv(messages[m].received, 1, layout, from, any_tag ? MPI_ANY_TAG : tag,
                         at.comm, &requests[pending++]));
            OK(MPI_Type_free(&layout));
        }
    }
    OK(MPI_Waitall(pending, requests, MPI_STATUSES_IGNORE));
    for (int m = 0; m < BURST; m++) {
        if (messages[m].received)
            verify(messages[m].received, messages[m].key, messages[m].count, messages[m].stride);
        free(messages[m].sent);
        free(messages[m].received);
    }
}

/* Everyone writes to one rank, which probes for whoever comes first. */
static void funnel(struct place at)
{
    int root = below(at.size), key = below(1 << 30), count = some_length();
    uint32_t *words = pattern(key + at.rank, count);
    if (at.rank != root)
        OK(MPI_Send(words, count, MPI_UINT32_T, root, 7, at.comm));
    for (int others = at.size - 1; at.rank == root && others > 0; others--) {
        MPI_Message message;
        MPI_Status status;
        OK(MPI_Mprobe(MPI_ANY_SOURCE, 7, at.comm, &message, &status));
        OK(MPI_Mrecv(words, count, MPI_UINT32_T, &message, MPI_STATUS_IGNORE));
        verify(words, key + status.MPI_SOURCE, count, 1);
    }
    OK(MPI_Barrier(at.comm));
    free(words);
}

static void sum_during_broadcast(struct place at)
{
    int root = below(at.size), key = below(1 << 30), count = some_length(), terms = some_length();
    uint32_t *news = at.rank == root ? pattern(key, count) : blank(count);
    uint32_t *sums = pattern(key + at.rank, terms);
    MPI_Request request;
    OK(MPI_Ibcast(news, count, MPI_UINT32_T, root, at.comm, &request));
    OK(MPI_Allreduce(MPI_IN_PLACE, sums, terms, MPI_UINT32_T, MPI_SUM, at.comm));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    verify(news, key, count, 1);
    for (int other = 1; other < at.size; other++)
        for (int i = 0; i < terms; i++)
            sums[i] -= word(key + other, i);
    verify(sums, key, terms, 1);
    free(news);
    free(sums);
}

static void exchange(struct place at)
{
    int key = below(1 << 30), count = some_length() / at.size;
    uint32_t *out = pattern(key + at.rank, count * at.size), *in = blank(count * at.size);
    OK(MPI_Alltoall(out, count, MPI_UINT32_T, in, count, MPI_UINT32_T, at.comm));
    for (int i = 0; i < count * at.size; i++)
        CHECK_EQ(in[i], word(key + i / count, at.rank * count + i % count));
    free(out);
    free(in);
}

static void shift_through_window(struct place at)
{
    int key = below(1 << 30), count = some_length(), allocated = below(2);
    int next = (at.rank + 1) % at.size;
    uint32_t *out = pattern(key + next, count), *own = blank(count), *memory = own;
    MPI_Win window;
    if (allocated)
        OK(MPI_Win_allocate(4 * count, 4, MPI_INFO_NULL, at.comm, &memory, &window));
    else
        OK(MPI_Win_create(memory, 4 * count, 4, MPI_INFO_NULL, at.comm, &window));
    OK(MPI_Win_fence(0, window));
    OK(MPI_Put(out, count, MPI_UINT32_T, next, 0, count, MPI_UINT32_T, window));
    OK(MPI_Win_fence(0, window));
    verify(memory, key + at.rank, count, 1);
    OK(MPI_Win_free(&window));
    free(out);
    free(own);
}

static void pause_for(long microseconds)
{
    nanosleep(&(struct timespec){microseconds / 1000000, microseconds % 1000000 * 1000}, NULL);
}

/* One rank is slow: at times so slow that a careless deadlock detector would fire. */
static void dawdle(struct place at)
{
    int slow = below(at.size), microseconds = below(500) ? below(2000) : 3000000;
    if (at.rank == slow)
        pause_for(microseconds);
}

static void play_round(void)
{
    static void (*const steps[])(struct place) = {
        burst, burst, funnel, sum_during_broadcast, exchange, shift_through_window, dawdle};
    int step = below(LENGTH(steps)), teams = below(3);
    struct place at = {MPI_COMM_WORLD, rank, size};
    if (teams) {
        OK(MPI_Comm_split(MPI_COMM_WORLD, rank % teams, -rank, &at.comm));
        OK(MPI_Comm_rank(at.comm, &at.rank));
        OK(MPI_Comm_size(at.comm, &at.size));
    }
    /* Every draw of a step happens on every rank, so the teams stay in step. */
    steps[step](at);
    if (teams)
        OK(MPI_Comm_free(&at.comm));
}

static void *strike(void *arguments)
{
    char **argv = arguments;
    pause_for(atol(argv[4]));
    if (strcmp(argv[2], "abort") == 0)
        MPI_Abort(MPI_COMM_WORLD, ABORT_CODE);
    _exit(ABORT_CODE);
}

int main(int argc, char **argv)
{
    const char *given_rank = getenv("PMIX_RANK");
    CHECK(argc >= 2 && given_rank);
    state = strtoull(argv[1], NULL, 10);
    pthread_t striker;
    if (argc == 5 && strcmp(given_rank, argv[3]) == 0)
        CHECK_EQ(pthread_create(&striker, NULL, strike, argv), 0);
    start_threads(MPI_THREAD_MULTIPLE);
    for (int round = 0; round < ROUNDS; round++)
        play_round();
    finish();
    puts("finished");
    return 0;
}
