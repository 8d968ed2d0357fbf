// Teams and contexts number their PEs as the specification says, also with several threads.
// ranks: 1 5
// abis: standard openmpi
#include "symmetric.h"
#include <pthread.h>

enum { THREADS = 3, ROUNDS = 20 };

static int word, counter, sums[THREADS], work[THREADS][2];
static long sync_arrays[THREADS][SHMEM_SYNC_SIZE];

static void check_reversed_team(void)
{
    shmem_team_t team, found;
    shmem_team_config_t config = {.num_contexts = 3}, got = {0};
    CHECK_EQ(shmem_team_split_strided(SHMEM_TEAM_WORLD, size - 1, -1, size, &config,
                                      SHMEM_TEAM_NUM_CONTEXTS, &team),
             0);
    CHECK_EQ(shmem_team_my_pe(team), size - 1 - rank);
    CHECK(shmem_team_get_config(team, SHMEM_TEAM_NUM_CONTEXTS, &got) == 0 && got.num_contexts == 3);
    CHECK_EQ(shmem_team_translate_pe(team, 0, SHMEM_TEAM_WORLD), size - 1);
    CHECK_EQ(shmem_team_translate_pe(team, size, SHMEM_TEAM_WORLD), -1);
    shmem_ctx_t ctx;
    CHECK_EQ(shmem_team_create_ctx(team, 0, &ctx), 0);
    CHECK(shmem_ctx_get_team(ctx, &found) == 0 && found == team);
    shmem_ctx_int_p(ctx, &word, rank + 1, rank);
    shmem_ctx_quiet(ctx);
    shmem_sync(team);
    CHECK_EQ(word, size - rank);
    shmem_team_destroy(team);
}

static void check_grid(int width)
{
    shmem_team_t row, column;
    CHECK_EQ(shmem_team_split_2d(SHMEM_TEAM_WORLD, width, NULL, 0, &row, NULL, 0, &column), 0);
    int in_row = 0, in_column = 0;
    for (int pe = 0; pe < size; pe++) {
        CHECK_EQ(shmem_team_translate_pe(SHMEM_TEAM_WORLD, pe, row),
                 pe / width == rank / width ? in_row++ : -1);
        CHECK_EQ(shmem_team_translate_pe(SHMEM_TEAM_WORLD, pe, column),
                 pe % width == rank % width ? in_column++ : -1);
    }
    CHECK(shmem_team_n_pes(row) == in_row && shmem_team_n_pes(column) == in_column);
    shmem_team_destroy(row);
    shmem_team_destroy(column);
}

static void check_invalid_handles(void)
{
    shmem_team_t team = SHMEM_TEAM_WORLD;
    shmem_ctx_t ctx;
    CHECK(shmem_team_split_strided(team, 0, 1, size + 1, NULL, 0, &team) != 0 &&
          team == SHMEM_TEAM_INVALID);
    CHECK(shmem_team_split_strided(team, 0, 1, 1, NULL, 0, &team) != 0);
    CHECK(shmem_team_my_pe(team) == -1 && shmem_team_n_pes(team) == -1);
    CHECK(shmem_team_create_ctx(team, 0, &ctx) != 0 && ctx == SHMEM_CTX_INVALID);
    CHECK(shmem_ctx_get_team(ctx, &team) != 0);
    shmem_ctx_quiet(ctx);
    shmem_ctx_destroy(ctx);
    shmem_team_destroy(team);
    CHECK(shmem_ctx_get_team(SHMEM_CTX_DEFAULT, &team) == 0 && team == SHMEM_TEAM_WORLD);
}

static void check_shared_team(void)
{
    int *block = shmem_malloc(sizeof *block);
    *block = rank;
    shmem_barrier_all();
    for (int pe = 0; pe < size; pe++) {
        int place = shmem_team_translate_pe(SHMEM_TEAM_WORLD, pe, SHMEM_TEAM_SHARED);
        const int *theirs = shmem_ptr(block, pe);
        CHECK(place < 0 ? !theirs : theirs && *theirs == pe);
#if HAS_1_6
        CHECK(shmem_team_ptr(SHMEM_TEAM_SHARED, block, place) == theirs);
#endif
    }
    CHECK(shmem_ptr(block, rank) == block && !shmem_ptr(block, size) && !shmem_ptr(&block, rank));
    shmem_free(block);
}

/* Only the work arrays keep the threads' reductions apart. */
static void *in_thread(void *number)
{
    int own = (intptr_t)number;
    shmem_ctx_t ctx;
    CHECK_EQ(shmem_ctx_create(SHMEM_CTX_PRIVATE, &ctx), 0);
    for (int round = 0; round < ROUNDS; round++) {
        shmem_ctx_int_atomic_inc(ctx, &counter, right);
        sums[own] = own + round;
        shmem_int_sum_to_all(&sums[own], &sums[own], 1, 0, 0, size, work[own], sync_arrays[own]);
        CHECK_EQ(sums[own], size * (own + round));
    }
    shmem_ctx_destroy(ctx);
    return NULL;
}

int main(void)
{
    int provided, queried;
    CHECK_EQ(shmem_init_thread(SHMEM_THREAD_MULTIPLE, &provided), 0);
    shmem_query_thread(&queried);
    CHECK(provided == SHMEM_THREAD_MULTIPLE && queried == provided);
    note_place();
    check_reversed_team();
    for (int width = 1; width < 8; width += 2)
        check_grid(width);
    check_invalid_handles();
    check_shared_team();
    pthread_t threads[THREADS];
    for (intptr_t i = 0; i < THREADS; i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, in_thread, (void *)i), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    shmem_barrier_all();
    CHECK_EQ(counter, THREADS * ROUNDS);
    return finish_shmem();
}
