/* Where the ranks are: the suite also runs on several nodes. */
#ifndef MUSTER_PLACEMENT_H
#define MUSTER_PLACEMENT_H

#include "check.h"

/* The ranks that can share memory with this one. Collective; the caller frees it. */
static inline MPI_Comm split_by_node(void)
{
    MPI_Comm node;
    OK(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node));
    return node;
}

/* How many ranks the launcher put on this node. */
static inline int ranks_launched_here(void)
{
    const char *count = getenv("MPI_LOCALNRANKS");
    return count ? atoi(count) : 1;
}

static inline int job_spans_nodes(void)
{
    return ranks_launched_here() < size;
}

#endif
