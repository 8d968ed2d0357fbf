// The collectives of every type, on teams and on active sets.
// ranks: 1 2 5
// abis: standard openmpi
#include "symmetric.h"
#include <complex.h>

enum { MOST = 64 };

static _Alignas(16) char source_bytes[16 * MOST], dest_bytes[16 * MOST], work[64];
static long sync_array[SHMEM_SYNC_SIZE];
/* The team under test, and this PE's place in it. */
static shmem_team_t team;
static int me, pes;

#define BUFFERS(T) T *source = (void *)source_bytes, *dest = (void *)dest_bytes

/* The next collective may write to `dest` only once all have looked at it. */
#define EXPECT(call, count, value)                                                                 \
    for (int i = 0; i < MOST; i++)                                                                 \
        dest[i] = 0;                                                                               \
    shmem_team_sync(team);                                                                         \
    call;                                                                                          \
    for (int i = 0; i <= (count); i++)                                                             \
        if (dest[i] != (i < (count) ? (value) : 0))                                                \
    FAIL("%s: element %d is wrong", #call, i)

static int owner_in_triangle(int index)
{
    int pe = 0;
    while (index >= pe)
        index -= pe++;
    return 10 * pe + index + 1;
}

#define MOVEMENT(name, T)                                                                          \
    static void check_movement_##name(void)                                                        \
    {                                                                                              \
        BUFFERS(T);                                                                                \
        for (int i = 0; i < MOST; i++)                                                             \
            source[i] = 10 * me + i + 1;                                                           \
        EXPECT(shmem_##name##_broadcast(team, dest, source, 3, pes - 1), 3,                        \
               (T)(10 * pes + i - 9));                                                             \
        EXPECT(shmem_##name##_fcollect(team, dest, source, 2), 2 * pes,                            \
               (T)(i / 2 * 10 + i % 2 + 1));                                                       \
        EXPECT(shmem_collect(team, dest, source, me), pes * (pes - 1) / 2,                         \
               (T)owner_in_triangle(i));                                                           \
        EXPECT(shmem_##name##_alltoall(team, dest, source, 1), pes, (T)(10 * i + me + 1));         \
        EXPECT(shmem_##name##_alltoalls(team, dest, source, 2, 3, 2), 4 * pes,                     \
               (T)(i % 2 ? 0 : i / 4 * 10 + 6 * me + i % 4 / 2 * 3 + 1));                          \
        EXPECT(shmem_##name##_max_reduce(team, dest, source, 2), 2, (T)(10 * pes + i - 9));        \
        source[0] = me ? 1 : (T) - 1;                                                              \
        EXPECT(shmem_min_reduce(team, dest, source, 1), 1,                                         \
               pes == 1 || (T) - 1 < (T)1 ? (T) - 1 : 1);                                          \
    }
RMA_TYPES(MOVEMENT)

#if HAS_1_6
#define SCANS(name, T)                                                                             \
    EXPECT(shmem_##name##_sum_inscan(team, dest, source, 1), 1, (T)(me + 2));                      \
    EXPECT(shmem_sum_exscan(team, dest, source, 1), 1, (T)(me ? me + 1 : 0));                      \
    shmem_##name##_sum_exscan(team, source, source, 1);                                            \
    CHECK(source[0] == (T)(me ? me + 1 : 0))
#else
#define SCANS(name, T) (void)0
#endif

#define ARITHMETIC(name, T)                                                                        \
    static void check_arithmetic_##name(void)                                                      \
    {                                                                                              \
        BUFFERS(T);                                                                                \
        source[0] = me ? 1 : 2, source[1] = 2;                                                     \
        EXPECT(shmem_##name##_sum_reduce(team, dest, source, 2), 2, (T)(i ? 2 * pes : pes + 1));   \
        EXPECT(shmem_prod_reduce(team, dest, source, 2), 2, (T)(i ? 1 << pes : 2));                \
        SCANS(name, T);                                                                            \
    }
#define ARITHMETIC_TYPES(X)                                                                        \
    RMA_TYPES(X) X(complexf, float complex)                                                        \
    X(complexd, double complex)
ARITHMETIC_TYPES(ARITHMETIC)

#define BITWISE(name, T)                                                                           \
    static void check_bits_##name(void)                                                            \
    {                                                                                              \
        BUFFERS(T);                                                                                \
        source[0] = 2 << me | 1;                                                                   \
        EXPECT(shmem_##name##_and_reduce(team, dest, source, 1), 1, (T)(pes > 1 ? 1 : 3));         \
        EXPECT(shmem_##name##_or_reduce(team, dest, source, 1), 1, (T)((2 << pes) - 1));           \
        EXPECT(shmem_##name##_xor_reduce(team, dest, source, 1), 1,                                \
               (T)((2 << pes) - 2 + pes % 2));                                                     \
    }
BITWISE_TYPES(BITWISE)
NARROW_TYPES(BITWISE)

/* The team's PEs are this active set. */
static void check_active_set(int first, int log_stride)
{
#define SET first, log_stride, pes
    BUFFERS(int);
    for (int i = 0; i < MOST; i++)
        source[i] = 10 * me + i + 1;
    EXPECT(shmem_broadcast32(dest, source, 3, 0, SET, sync_array), me ? 3 : 0, i + 1);
    EXPECT(shmem_fcollect64(dest, source, 1, SET, sync_array), 2 * pes, i / 2 * 10 + i % 2 + 1);
    EXPECT(shmem_collect32(dest, source, me, SET, sync_array), pes * (pes - 1) / 2,
           owner_in_triangle(i));
    EXPECT(shmem_alltoall32(dest, source, 1, SET, sync_array), pes, 10 * i + me + 1);
    EXPECT(shmem_alltoalls32(dest, source, 1, 2, 1, SET, sync_array), pes, 10 * i + 2 * me + 1);
    EXPECT(shmem_int_sum_to_all(dest, source, 1, SET, (int *)work, sync_array), 1,
           5 * pes * (pes - 1) + pes);
    EXPECT(shmem_int_max_to_all(dest, source, 2, SET, (int *)work, sync_array), 2,
           10 * pes + i - 9);
    EXPECT(shmem_int_and_to_all(dest, source, 1, SET, (int *)work, sync_array), 1, 1);
    EXPECT(shmem_broadcastmem(team, dest, source, sizeof(int), 0), 1, 1);
    shmem_sync(SET, sync_array);
    shmem_int_p(dest, me + 1, first + ((me + 1) % pes << log_stride));
    shmem_barrier(SET, sync_array);
    CHECK_EQ(dest[0], (me + pes - 1) % pes + 1);
    for (int i = 0; i < SHMEM_SYNC_SIZE; i++)
        CHECK_EQ(sync_array[i], SHMEM_SYNC_VALUE);
}

int main(void)
{
    for (int i = 0; i < SHMEM_SYNC_SIZE; i++)
        sync_array[i] = SHMEM_SYNC_VALUE;
    start_shmem();
    for (int is_half = 0; is_half < 2; is_half++) {
        team = SHMEM_TEAM_WORLD;
        for (int first = 0; is_half && first < 2 && first < size; first++) {
            shmem_team_t half;
            CHECK_EQ(shmem_team_split_strided(SHMEM_TEAM_WORLD, first, 2, (size + 1 - first) / 2,
                                              NULL, 0, &half),
                     0);
            team = half == SHMEM_TEAM_INVALID ? team : half;
        }
        me = shmem_team_my_pe(team), pes = shmem_team_n_pes(team);
#define MOVES(name, T) check_movement_##name();
#define SUMS(name, T) check_arithmetic_##name();
#define BITS(name, T) check_bits_##name();
        RMA_TYPES(MOVES) ARITHMETIC_TYPES(SUMS) BITWISE_TYPES(BITS) NARROW_TYPES(BITS);
        check_active_set(rank % 2 * is_half, is_half);
    }
    return finish_shmem();
}
