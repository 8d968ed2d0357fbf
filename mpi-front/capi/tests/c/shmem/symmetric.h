/* What the OpenSHMEM tests share. Open MPI's header stops short of version 1.6. */
#ifndef MUSTER_SYMMETRIC_H
#define MUSTER_SYMMETRIC_H

#include "check.h"
#include <shmem.h>
#include <stdint.h>

#define HAS_1_6 (SHMEM_MINOR_VERSION >= 6)

/* The neighbours in a ring of all PEs. */
static int left, right;

static inline void note_place(void)
{
    rank = shmem_my_pe();
    size = shmem_n_pes();
    left = (rank + size - 1) % size;
    right = (rank + 1) % size;
}

/* Starts OpenSHMEM, and checks that the library is Muster. */
static inline void start_shmem(void)
{
    char name[SHMEM_MAX_NAME_LEN];
    shmem_init();
    note_place();
    shmem_info_get_name(name);
    CHECK_STR(name, "Muster");
}

static inline int finish_shmem(void)
{
    shmem_finalize();
    return 0;
}

/* The specification's lists of types, as X(NAME, TYPE). */
#define BITWISE_TYPES(X)                                                                           \
    X(uint, unsigned)                                                                              \
    X(ulong, unsigned long)                                                                        \
    X(ulonglong, unsigned long long)                                                               \
    X(int32, int32_t)                                                                              \
    X(int64, int64_t)                                                                              \
    X(uint32, uint32_t)                                                                            \
    X(uint64, uint64_t)
#define OLD_TYPES(X)                                                                               \
    X(int, int)                                                                                    \
    X(long, long)                                                                                  \
    X(longlong, long long)
#define ATOMIC_TYPES(X)                                                                            \
    BITWISE_TYPES(X) OLD_TYPES(X) X(size, size_t)                                                  \
    X(ptrdiff, ptrdiff_t)
#define FLOAT_TYPES(X)                                                                             \
    X(float, float)                                                                                \
    X(double, double)
#define NARROW_TYPES(X)                                                                            \
    X(uchar, unsigned char)                                                                        \
    X(ushort, unsigned short)                                                                      \
    X(int8, int8_t)                                                                                \
    X(int16, int16_t)                                                                              \
    X(uint8, uint8_t)                                                                              \
    X(uint16, uint16_t)
#define RMA_TYPES(X)                                                                               \
    ATOMIC_TYPES(X) FLOAT_TYPES(X) NARROW_TYPES(X) X(char, char)                                   \
    X(schar, signed char)                                                                          \
    X(short, short)                                                                                \
    X(longdouble, long double)

#define CALL(name, T) check_##name(memory);

#endif
