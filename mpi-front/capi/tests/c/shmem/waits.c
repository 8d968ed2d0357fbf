// Waits, tests, signals, fences and locks: what a PE sees once it has been told that it may look.
// ranks: 2 3
// abis: standard openmpi
#include "symmetric.h"

static uint64_t global[8];

#define DEFINE(name, T)                                                                            \
    static void check_##name(void *memory)                                                         \
    {                                                                                              \
        T *ivars = memory, values[4] = {5, 6, 9, 9};                                               \
        size_t indices[4];                                                                         \
        const int mask[4] = {0, 0, 1, 1}, none[4] = {1, 1, 1, 1}, is_signed = (T) - 1 < (T)1;      \
        ivars[0] = ivars[1] = ivars[2] = 0, ivars[3] = (T) - 1;                                    \
        CHECK_EQ(shmem_##name##_test(ivars + 3, SHMEM_CMP_LT, 0), is_signed);                      \
        CHECK_EQ(shmem_##name##_test(ivars + 3, SHMEM_CMP_GT, 0), !is_signed);                     \
        CHECK(shmem_test(ivars, SHMEM_CMP_LE, 0) && shmem_test(ivars, SHMEM_CMP_GE, 0));           \
        CHECK(!shmem_test(ivars, SHMEM_CMP_LT, 0) && !shmem_test(ivars, SHMEM_CMP_NE, 0));         \
        CHECK(!shmem_##name##_test_all(ivars, 4, NULL, SHMEM_CMP_EQ, 0));                          \
        CHECK(shmem_##name##_test_all(ivars, 4, mask, SHMEM_CMP_EQ, 0));                           \
        CHECK(shmem_##name##_test_any(ivars, 4, mask, SHMEM_CMP_NE, 0) == SIZE_MAX);               \
        CHECK_EQ(shmem_##name##_test_some(ivars, 4, indices, NULL, SHMEM_CMP_EQ, 0), 3);           \
        CHECK(shmem_##name##_wait_until_any(ivars, 4, none, SHMEM_CMP_EQ, 1) == SIZE_MAX);         \
        CHECK_EQ(shmem_##name##_wait_until_some(ivars, 0, indices, NULL, SHMEM_CMP_EQ, 1), 0);     \
        shmem_barrier_all();                                                                       \
        shmem_##name##_atomic_set(ivars + 1, 6, right);                                            \
        CHECK_EQ(shmem_##name##_wait_until_any(ivars, 4, mask, SHMEM_CMP_NE, 0), 1);               \
        CHECK_EQ(shmem_##name##_wait_until_any_vector(ivars, 4, NULL, SHMEM_CMP_EQ, values), 1);   \
        CHECK_EQ(shmem_##name##_wait_until_some(ivars, 4, indices, NULL, SHMEM_CMP_EQ, 6), 1);     \
        CHECK_EQ(indices[0], 1);                                                                   \
        CHECK_EQ(shmem_##name##_test_any_vector(ivars, 4, NULL, SHMEM_CMP_EQ, values), 1);         \
        CHECK(!shmem_##name##_test_all_vector(ivars, 4, mask, SHMEM_CMP_EQ, values));              \
        shmem_barrier_all();                                                                       \
        shmem_##name##_p(ivars, 5, right);                                                         \
        shmem_##name##_wait_until_all(ivars, 4, mask, SHMEM_CMP_GE, 5);                            \
        shmem_##name##_wait_until_all_vector(ivars, 2, NULL, SHMEM_CMP_EQ, values);                \
        shmem_##name##_wait_until(ivars, SHMEM_CMP_EQ, 5);                                         \
        CHECK_EQ(shmem_##name##_test_some_vector(ivars, 4, indices, NULL, SHMEM_CMP_EQ, values),   \
                 2);                                                                               \
        CHECK_EQ(                                                                                  \
            shmem_##name##_wait_until_some_vector(ivars, 4, indices, mask, SHMEM_CMP_EQ, values),  \
            2);                                                                                    \
        shmem_barrier_all();                                                                       \
    }
ATOMIC_TYPES(DEFINE)

static void check_that_any_is_fair(int *ivars)
{
    int seen = 0;
    memset(ivars, 0, 5 * sizeof *ivars);
    for (int i = 0; i < 50; i++)
        seen |= 1 << shmem_int_test_any(ivars, 5, NULL, SHMEM_CMP_EQ, 0);
    CHECK_EQ(seen, 31);
}

/* A token goes round. Its data is short or long, and in the region of its flag or in another. */
static void check_order(int *data, uint64_t *flag)
{
    enum { LONG = 50000, ROUNDS = 16 };
    static int own[LONG];
    *flag = 0;
    shmem_barrier_all();
    for (int round = 1; round <= ROUNDS; round++) {
        int count = round & 1 ? 3 : LONG;
        for (int turn = 0; turn < 2; turn++) {
            if (turn == (rank == 0)) {
                shmem_uint64_wait_until(flag, SHMEM_CMP_GE, round);
                CHECK(data[0] == round && data[count - 1] == round);
                CHECK_EQ(shmem_signal_fetch(flag), round);
                continue;
            }
            own[0] = own[count - 1] = round;
            if (round & 2) {
                shmem_int_put_nbi(data, own, count, right);
                shmem_fence();
                shmem_uint64_atomic_inc(flag, right);
            } else if (round & 4) {
                shmem_put_signal(data, own, count, flag, round, SHMEM_SIGNAL_SET, right);
            } else {
                shmem_put32_signal_nbi(data, own, count, flag, 1, SHMEM_SIGNAL_ADD, right);
            }
        }
        shmem_quiet();
    }
    shmem_barrier_all();
#if HAS_1_6
    shmem_signal_set(flag, 40, right);
    shmem_fence();
    shmem_signal_add(SHMEM_CTX_DEFAULT, flag, 2, right);
    CHECK_EQ(shmem_signal_wait_until(flag, SHMEM_CMP_GT, 40), 42);
    shmem_barrier_all();
#endif
}

static void check_lock(long *lock, long *counter)
{
    enum { EACH = 60 };
    *lock = *counter = 0;
    shmem_barrier_all();
    for (int i = 0; i < EACH; i++) {
        if (i % 3 || shmem_test_lock(lock))
            shmem_set_lock(lock);
        shmem_long_p(counter, shmem_long_g(counter, size - 1) + 1, size - 1);
        shmem_clear_lock(lock);
    }
    shmem_barrier_all();
    CHECK(*lock == 0 && shmem_long_g(counter, size - 1) == EACH * size);
    shmem_barrier_all();
    CHECK(rank > 0 || shmem_test_lock(lock) == 0);
    shmem_barrier_all();
    CHECK(rank == 0 || shmem_test_lock(lock) == 1);
    shmem_barrier_all();
    if (rank == 0)
        shmem_clear_lock(lock);
}

int main(void)
{
    static short narrow;
    start_shmem();
    void *heap = shmem_malloc(sizeof global);
    int *data = shmem_malloc(50000 * sizeof(int));
    for (int place = 0; place < 2; place++) {
        void *memory = place ? heap : global;
        ATOMIC_TYPES(CALL)
        check_that_any_is_fair(memory);
        check_order(data, memory);
        check_lock((long *)memory + 2, (long *)data);
    }
    shmem_short_p(&narrow, -3, right);
    shmem_short_wait(&narrow, 0);
    CHECK(shmem_short_test(&narrow, SHMEM_CMP_LT, -2));
    return finish_shmem();
}
