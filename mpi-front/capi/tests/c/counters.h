/* The counters that tell how long data has moved. */
#ifndef MUSTER_COUNTERS_H
#define MUSTER_COUNTERS_H

#include "check.h"

/* The bytes that a performance variable has counted since the last call for it. */
static inline unsigned long long counted(MPI_T_pvar_handle *handle, const char *name)
{
    static MPI_T_pvar_session session;
    unsigned long long bytes;
    int number, index;
    if (!session) {
        OK(MPI_T_init_thread(MPI_THREAD_SINGLE, &number));
        OK(MPI_T_pvar_session_create(&session));
    }
    if (!*handle) {
        OK(MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_AGGREGATE, &index));
        OK(MPI_T_pvar_handle_alloc(session, index, NULL, handle, &number));
        OK(MPI_T_pvar_start(session, *handle));
    }
    OK(MPI_T_pvar_readreset(session, *handle, &bytes));
    return bytes;
}

static inline unsigned long long fragment_bytes(void)
{
    static MPI_T_pvar_handle handle;
    return counted(&handle, "fragment_bytes");
}

static inline unsigned long long one_sided_bytes(void)
{
    static MPI_T_pvar_handle handle;
    return counted(&handle, "one_sided_bytes");
}

static inline void reset_counters(void)
{
    fragment_bytes();
    one_sided_bytes();
}

#endif
