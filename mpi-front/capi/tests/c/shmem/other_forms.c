// The forms that count bytes or bits, the oldest names, and Open MPI's extensions.
// ranks: 3
// abis: standard
#include "symmetric.h"

#include <shmemx.h>

static long sync_words[SHMEM_SYNC_SIZE];

static void check_transfers(void)
{
    static int32_t there[16];
    static uint64_t signal;
    int32_t own[4] = {rank + 1, rank + 2, rank + 3, rank + 4}, got[8] = {0};
    shmem_ctx_signal_set(SHMEM_CTX_DEFAULT, &signal, 100, right);
    shmem_ctx_fence(SHMEM_CTX_DEFAULT);
    shmem_putmem_nbi(there, own, 4, right);
    shmem_ibput32(there + 1, own, 3, 2, 2, 2, right);
    shmem_fence();
    shmem_put32_signal(there + 6, own, 1, &signal, 1, SHMEM_SIGNAL_ADD, right);
    shmem_putmem_signal(there + 7, own + 1, 4, &signal, 2, SHMEM_SIGNAL_ADD, right);
    shmem_putmem_signal_nbi(there + 8, own + 2, 4, &signal, 4, SHMEM_SIGNAL_ADD, right);
    shmem_int32_put_signal_nbi(there + 9, own + 3, 1, &signal, 8, SHMEM_SIGNAL_ADD, right);
    shmem_signal_add(&signal, 16, right);
    shmem_quiet();
    shmem_signal_wait_until(&signal, SHMEM_CMP_EQ, 131);
    const int added[11] = {1, 1, 2, 0, 3, 4, 1, 2, 3, 4, 0};
    for (int i = 0; i < 11; i++)
        CHECK_EQ(there[i], added[i] ? left + added[i] : 0);
    shmem_get32_nbi(got, there, 1, right);
    shmem_getmem_nbi(got + 1, there + 2, 4, right);
    shmem_ibget32(got + 2, there + 4, 3, 4, 2, 2, right);
    shmem_quiet();
    const int fetched[8] = {1, 2, 3, 4, 0, 3, 4, 0};
    for (int i = 0; i < 8; i++)
        CHECK_EQ(got[i], fetched[i] ? rank + fetched[i] : 0);
}

static void check_movement(void)
{
    static char source[8], dest[4][8];
    snprintf(source, sizeof source, "%s", (const char *[]){"abcdef", "ghijkl", "mnopqr"}[rank]);
    shmem_sync_deprecated(0, 0, size, sync_words);
    OK(shmem_fcollectmem(SHMEM_TEAM_WORLD, dest[0], source, 2));
    OK(shmem_collectmem(SHMEM_TEAM_WORLD, dest[1], source, rank + 1));
    OK(shmem_alltoallmem(SHMEM_TEAM_WORLD, dest[2], source, 1));
    OK(shmem_alltoallsmem(SHMEM_TEAM_WORLD, dest[3], source, 1, 2, 1));
    CHECK_STR(dest[0], "abghmn");
    CHECK_STR(dest[1], "aghmno");
    CHECK_STR(dest[2], ((const char *[]){"agm", "bhn", "cio"})[rank]);
    CHECK_STR(dest[3], ((const char *[]){"agm", "cio", "ekq"})[rank]);
}

#define CHECK_REDUCTION(op, expected)                                                              \
    shmem_int_##op##_to_all(dest, &source, 1, 0, 0, size, work, sync_words);                       \
    shmemx_int32_##op##_to_all(dest + 1, &source, 1, 0, 0, size, work, sync_words);                \
    CHECK(dest[0] == (expected) && dest[1] == (expected))

static void check_reductions(void)
{
    static int source, dest[2], work[SHMEM_REDUCE_MIN_WRKDATA_SIZE];
    source = (int[]){7, 14, 22}[rank];
    CHECK_REDUCTION(and, 6);
    CHECK_REDUCTION(or, 31);
    CHECK_REDUCTION(xor, 7 ^ 14 ^ 22);
    CHECK_REDUCTION(min, 7);
    CHECK_REDUCTION(max, 22);
    CHECK_REDUCTION(sum, 43);
    CHECK_REDUCTION(prod, 2156);
}

static void check_extensions(void)
{
    int32_t *word = shmemx_malloc_with_hint(sizeof *word, 0);
    *word = 0;
    shmem_barrier_all();
    shmemx_int32_p(word, 1, right);
    shmemx_int32_wait(word, 0);
    shmem_barrier_all();
    CHECK_EQ(shmemx_int32_g(word, right), 1);
    shmemx_int32_set(word, 2, right);
    shmemx_int32_add(word, 3, right);
    shmemx_int32_inc(word, right);
    CHECK_EQ(shmemx_int32_finc(word, right), 6);
    CHECK_EQ(shmemx_int32_fadd(word, 2, right), 7);
    CHECK_EQ(shmemx_int32_cswap(word, 9, 10, right), 9);
    CHECK_EQ(shmemx_int32_swap(word, 12, right), 10);
    CHECK_EQ(shmemx_int32_atomic_fetch_and(word, 6, right), 12);
    CHECK_EQ(shmemx_int32_atomic_fetch_or(word, 5, right), 4);
    CHECK_EQ(shmemx_int32_atomic_fetch_xor(word, 3, right), 5);
    shmemx_int32_atomic_and(word, 3, right);
    shmemx_int32_atomic_or(word, 34, right);
    shmemx_int32_atomic_xor(word, 10, right);
    CHECK_EQ(shmemx_int32_fetch(word, right), 40);
    shmemx_int32_wait_until(word, SHMEM_CMP_EQ, 40);
    shmem_free(word);
}

static void check_oldest_names(void)
{
    long *word = shmemalign(4096, sizeof *word);
    CHECK(my_pe() == rank && num_pes() == size && (uintptr_t)word % 4096 == 0);
    *word = 5;
    shmem_set_cache_inv();
    shmem_set_cache_line_inv(word);
    shmem_clear_cache_line_inv(word);
    shmem_clear_cache_inv();
    shmem_udcflush_line(word);
    shmem_udcflush();
    shmem_barrier_all();
    CHECK_EQ((shmem_swap)(word, 10 + rank, right), 5);
    (shmem_wait)(word, 5);
    CHECK_EQ(*word, 10 + left);
    (shmem_wait_until)(word, SHMEM_CMP_GE, 10);
}

int main(void)
{
    start_shmem();
    check_transfers();
    check_movement();
    check_reductions();
    check_extensions();
    check_oldest_names();
    return finish_shmem();
}
