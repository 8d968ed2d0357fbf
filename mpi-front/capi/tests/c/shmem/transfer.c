// Puts and gets of every type and form, on the heap and on global variables.
// ranks: 1 3
// abis: standard openmpi
#include "symmetric.h"

enum { LONG = 300001 };

static _Alignas(16) unsigned char global[LONG];
static const int constant[2] = {41, 42};
static shmem_ctx_t ctx;

/* The generic shmem_g of Open MPI's header takes no pointer to const. */
#if HAS_1_6
#define SOURCE const
#else
#define SOURCE
#endif

#define DEFINE(name, T)                                                                            \
    static void check_##name(void *memory)                                                         \
    {                                                                                              \
        T *there = memory, own[3] = {rank + 1, rank + 2, rank + 3}, got[16] = {0};                 \
        memset(memory, 0, sizeof got);                                                             \
        shmem_barrier_all();                                                                       \
        shmem_##name##_put(there, own, 2, right);                                                  \
        shmem_ctx_##name##_put_nbi(ctx, there + 2, own + 2, 1, right);                             \
        shmem_##name##_p(there + 3, rank + 4, right);                                              \
        shmem_ctx_##name##_iput(ctx, there + 4, own, 3, 2, 2, right);                              \
        shmem_put(there + 8, own, 1, right);                                                       \
        shmem_p(ctx, there + 9, (T)(rank + 5), right);                                             \
        shmem_ctx_quiet(ctx);                                                                      \
        shmem_barrier_all();                                                                       \
        const int added[11] = {1, 2, 3, 4, 1, 0, 0, 3, 1, 5, 0};                                   \
        for (int i = 0; i < 11; i++)                                                               \
            CHECK_EQ(there[i], added[i] ? left + added[i] : 0);                                    \
        shmem_##name##_get(got, there, 2, right);                                                  \
        shmem_ctx_##name##_get_nbi(ctx, got + 2, there + 2, 1, right);                             \
        got[3] = shmem_ctx_##name##_g(ctx, there + 3, right);                                      \
        shmem_##name##_iget(got + 4, there + 4, 3, 3, 2, right);                                   \
        shmem_get_nbi(got + 8, there + 8, 1, right);                                               \
        got[9] = shmem_g((SOURCE T *)there + 9, right);                                            \
        shmem_ctx_quiet(ctx);                                                                      \
        shmem_quiet();                                                                             \
        for (int i = 0; i < 11; i++)                                                               \
            CHECK_EQ(got[i], added[i] ? rank + added[i] : 0);                                      \
        shmem_barrier_all();                                                                       \
    }
RMA_TYPES(DEFINE)

static unsigned char pattern(int pe, int index)
{
    return 1 + (pe * 7 + index) % 250;
}

static void fill(unsigned char *bytes, int pe)
{
    for (int i = 0; i < LONG; i++)
        bytes[i] = pattern(pe, i);
}

/* Lengths beside those of a word and of a put that is copied at once, at an odd address too. */
static void check_lengths(unsigned char *there, unsigned char *own)
{
    const int lengths[] = {0, 1, 2, 3, 8, 9, 4096, 4097, LONG - 2, LONG - 2};
    for (int i = 0; i < 2 * LENGTH(lengths); i++) {
        int length = lengths[i / 2], at = i % 2;
        memset(there, 0, length + 2);
        fill(own, rank);
        shmem_barrier_all();
        shmem_putmem(there + at, own, length, right);
        memset(own, 0, LONG);
        shmem_barrier_all();
        for (int j = 0; j < length; j++)
            CHECK_EQ(there[at + j], pattern(left, j));
        CHECK_EQ(there[at + length], 0);
        shmem_getmem(own, there + at, length, right);
        for (int j = 0; j <= length; j++)
            CHECK_EQ(own[j], j < length ? pattern(rank, j) : 0);
        shmem_barrier_all();
    }
}

static void check_sizes(unsigned char *there, unsigned char *own)
{
    unsigned char got[32] = {0};
    fill(own, rank);
    memset(there, 0, 128);
    shmem_barrier_all();
    shmem_put8(there, own, 2, right);
    shmem_put16_nbi(there + 2, own + 2, 1, right);
    shmem_ctx_put32(ctx, there + 4, own + 4, 1, right);
    shmem_put64(there + 8, own + 8, 1, right);
    shmem_iput128(there + 16, own + 16, 2, 2, 2, right);
    shmem_ctx_quiet(ctx);
    shmem_barrier_all();
    for (int i = 0; i < 70; i++)
        CHECK_EQ(there[i], i < 32 || (i >= 48 && i < 64) ? pattern(left, i) : 0);
    shmem_get128(got, there, 1, right);
    shmem_iget32(got + 16, there + 16, 1, 1, 4, right);
    CHECK(memcmp(got, own, sizeof got) == 0);
    shmem_barrier_all();
}

#if HAS_1_6
static void check_blocks_in_a_session(int *there)
{
    int own[9], got[6] = {0};
    for (int i = 0; i < 9; i++)
        own[i] = 10 * rank + i + 1;
    memset(there, 0, 16 * sizeof(int));
    shmem_barrier_all();
    shmem_ctx_session_config_t config = {.total_ops = 1};
    shmem_ctx_session_start(ctx, SHMEM_CTX_SESSION_BATCH, &config, SHMEM_CTX_SESSION_TOTAL_OPS);
    shmem_ibput(ctx, there, own, 4, 3, 2, 3, right);
    shmem_ctx_session_stop(ctx);
    shmem_ctx_pe_quiet(ctx, &right, 1);
    shmem_pe_quiet(NULL, 0);
    shmem_sync_all();
    for (int i = 0; i < 16; i++)
        CHECK_EQ(there[i], i < 12 && i % 4 < 2 ? 10 * left + i / 4 * 3 + i % 4 + 1 : 0);
    shmem_int_ibget(got, there, 2, 4, 2, 3, right);
    for (int i = 0; i < 6; i++)
        CHECK_EQ(got[i], own[i / 2 * 3 + i % 2]);
    shmem_barrier_all();
}
#endif

int main(void)
{
    start_shmem();
    CHECK_EQ(shmem_ctx_create(SHMEM_CTX_PRIVATE, &ctx), 0);
    unsigned char *heap = shmem_malloc(LONG), *own = malloc(LONG);
    for (int place = 0; place < 2; place++) {
        void *memory = place ? heap : global;
        RMA_TYPES(CALL)
        check_lengths(memory, own);
        check_sizes(memory, own);
#if HAS_1_6
        check_blocks_in_a_session(memory);
#endif
    }
    CHECK_EQ(shmem_int_g(&constant[1], right), 42);
    shmem_putmem(NULL, NULL, 0, right);
    CHECK(shmem_addr_accessible(heap, right) && shmem_addr_accessible(global, right));
    CHECK(!shmem_addr_accessible(own, right) && !shmem_addr_accessible(heap, size));
    CHECK(shmem_pe_accessible(size - 1) && !shmem_pe_accessible(size) && !shmem_pe_accessible(-1));
    shmem_ctx_destroy(ctx);
    free(own);
    return finish_shmem();
}
