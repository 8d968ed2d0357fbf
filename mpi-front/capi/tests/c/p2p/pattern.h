/* Messages whose every element can be checked. */
#ifndef MUSTER_PATTERN_H
#define MUSTER_PATTERN_H

#include "check.h"

#define WORLD MPI_COMM_WORLD

/* From nothing to well past any eager limit. */
enum { LONGEST = 100003 };
static const int lengths[] __attribute__((unused)) = {0, 1, 11, 3000, LONGEST};

static inline int *fill(int *data, int count, int seed)
{
    for (int i = 0; i < count; i++)
        data[i] = seed * 1000003 + i;
    return data;
}

static inline void expect_data(const int *data, int count, int seed)
{
    for (int i = 0; i < count; i++)
        CHECK_EQ(data[i], seed * 1000003 + i);
}

static inline void expect_status(const MPI_Status *status, int source, int tag, int count)
{
    int received = -1, cancelled = -1;
    OK(MPI_Get_count(status, MPI_INT, &received));
    OK(MPI_Test_cancelled(status, &cancelled));
    CHECK_EQ(status->MPI_SOURCE, source);
    CHECK_EQ(status->MPI_TAG, tag);
    CHECK_EQ(received, count);
    CHECK_EQ(cancelled, 0);
}

#endif
