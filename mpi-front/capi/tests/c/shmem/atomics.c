// Every atomic of every type gives the old value and leaves the new one, and none is ever lost.
// ranks: 1 4
// abis: standard openmpi
#include "symmetric.h"

static uint64_t global[4];
static shmem_ctx_t ctx;

/* Each PE has the word on its right to itself. The words beside that must not change. */
#define BEGIN(T, first)                                                                            \
    T *word = (T *)memory + 1, old;                                                                \
    word[-1] = word[1] = 77, *word = first;                                                        \
    shmem_barrier_all()

#define FETCHES(call, expected)                                                                    \
    (call, shmem_quiet(), ((old == (expected)) ? (void)0 : FAIL("%s", #call)))

#define END(last)                                                                                  \
    shmem_barrier_all();                                                                           \
    CHECK(*word == (last) && word[-1] == 77 && word[1] == 77)

#define EXTENDED(name, T)                                                                          \
    static void check_moves_##name(void *memory)                                                   \
    {                                                                                              \
        BEGIN(T, 1);                                                                               \
        CHECK(shmem_##name##_atomic_fetch(word, right) == 1);                                      \
        shmem_ctx_##name##_atomic_set(ctx, word, (T) - 2, right);                                  \
        shmem_ctx_quiet(ctx);                                                                      \
        CHECK(shmem_##name##_atomic_swap(word, 3, right) == (T) - 2);                              \
        FETCHES(shmem_##name##_atomic_swap_nbi(&old, word, 4, right), 3);                          \
        FETCHES(shmem_##name##_atomic_fetch_nbi(&old, word, right), 4);                            \
        CHECK(shmem_atomic_swap(ctx, word, 5, right) == 4);                                        \
        END(5);                                                                                    \
    }
ATOMIC_TYPES(EXTENDED)
FLOAT_TYPES(EXTENDED)

#define STANDARD(name, T)                                                                          \
    static void check_sums_##name(void *memory)                                                    \
    {                                                                                              \
        BEGIN(T, (T) - 1);                                                                         \
        CHECK(shmem_##name##_atomic_fetch_inc(word, right) == (T) - 1);                            \
        shmem_##name##_atomic_inc(word, right);                                                    \
        shmem_atomic_add(word, 4, right);                                                          \
        shmem_fence();                                                                             \
        CHECK(shmem_ctx_##name##_atomic_fetch_add(ctx, word, 5, right) == 5);                      \
        CHECK(shmem_##name##_atomic_compare_swap(word, 9, 1, right) == 10);                        \
        CHECK(shmem_atomic_compare_swap(word, 10, 20, right) == 10);                               \
        FETCHES(shmem_##name##_atomic_compare_swap_nbi(&old, word, 20, 30, right), 20);            \
        FETCHES(shmem_##name##_atomic_fetch_inc_nbi(&old, word, right), 30);                       \
        FETCHES(shmem_##name##_atomic_fetch_add_nbi(&old, word, (T) - 2, right), 31);              \
        END(29);                                                                                   \
    }
ATOMIC_TYPES(STANDARD)

#define BITWISE(name, T)                                                                           \
    static void check_bits_##name(void *memory)                                                    \
    {                                                                                              \
        BEGIN(T, 0xff);                                                                            \
        CHECK(shmem_##name##_atomic_fetch_and(word, 0x13c, right) == 0xff);                        \
        CHECK(shmem_ctx_##name##_atomic_fetch_or(ctx, word, 0x5, right) == 0x3c);                  \
        CHECK(shmem_atomic_fetch_xor(word, 0x111, right) == 0x3d);                                 \
        FETCHES(shmem_##name##_atomic_fetch_and_nbi(&old, word, 0x10f, right), 0x12c);             \
        FETCHES(shmem_##name##_atomic_fetch_or_nbi(&old, word, 0x14, right), 0x10c);               \
        FETCHES(shmem_##name##_atomic_fetch_xor_nbi(&old, word, 0x6, right), 0x11c);               \
        shmem_##name##_atomic_and(word, 0xf3, right);                                              \
        shmem_fence();                                                                             \
        shmem_##name##_atomic_or(word, 0x42, right);                                               \
        shmem_fence();                                                                             \
        shmem_##name##_atomic_xor(word, 0x3, right);                                               \
        END(0x51);                                                                                 \
    }
BITWISE_TYPES(BITWISE)

#define DEPRECATED(name, T)                                                                        \
    static void check_old_##name(void *memory)                                                     \
    {                                                                                              \
        BEGIN(T, 0);                                                                               \
        shmem_##name##_set(word, 1, right);                                                        \
        shmem_fence();                                                                             \
        shmem_##name##_add(word, 2, right);                                                        \
        shmem_##name##_inc(word, right);                                                           \
        shmem_fence();                                                                             \
        old = shmem_##name##_fadd(word, 2, right);                                                 \
        CHECK(old == 4 && shmem_##name##_finc(word, right) == 6);                                  \
        CHECK(shmem_##name##_cswap(word, 7, 8, right) == 7);                                       \
        CHECK(shmem_##name##_swap(word, 9, right) == 8 && shmem_##name##_fetch(word, right) == 9); \
        END(9);                                                                                    \
    }
OLD_TYPES(DEPRECATED)

/* PEs that map the word and PEs that send messages count together, and each number is drawn once.
 */
static void check_contention(uint64_t *words)
{
    enum { EACH = 300 };
    uint64_t sum = 0, total = (uint64_t)EACH * size;
    words[0] = words[1] = words[2] = 0;
    shmem_barrier_all();
    for (int i = 0; i < EACH; i++) {
        sum += shmem_uint64_atomic_fetch_inc(&words[0], 0);
        uint64_t seen = 0, found;
        while ((found = shmem_uint64_atomic_compare_swap(&words[1], seen, seen + 1, 0)) != seen)
            seen = found;
    }
    shmem_uint64_atomic_add(&words[2], sum, 0);
    shmem_barrier_all();
    CHECK(rank > 0 ||
          (words[0] == total && words[1] == total && words[2] == total * (total - 1) / 2));
}

int main(void)
{
    start_shmem();
    CHECK_EQ(shmem_ctx_create(0, &ctx), 0);
    void *heap = shmem_malloc(sizeof global);
    for (int place = 0; place < 2; place++) {
        void *memory = place ? heap : global;
#define MOVES(name, T) check_moves_##name(memory);
#define SUMS(name, T) check_sums_##name(memory);
#define BITS(name, T) check_bits_##name(memory);
#define OLD(name, T) check_old_##name(memory);
        ATOMIC_TYPES(MOVES)
        FLOAT_TYPES(MOVES) ATOMIC_TYPES(SUMS) BITWISE_TYPES(BITS) OLD_TYPES(OLD);
        check_contention(memory);
    }
    return finish_shmem();
}
