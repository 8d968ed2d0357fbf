#include "check.h"

/* The value of a key, or "(absent)". */
static inline const char *value_of(MPI_Info info, const char *key)
{
    static char value[MPI_MAX_INFO_VAL + 1];
    int room = sizeof value, found;
    OK(MPI_Info_get_string(info, key, &room, value, &found));
    return found ? value : "(absent)";
}

static inline MPI_Info info_with(const char *key, const char *value)
{
    MPI_Info info;
    OK(MPI_Info_create(&info));
    OK(MPI_Info_set(info, key, value));
    return info;
}
