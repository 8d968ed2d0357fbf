/* Reads the figures that MUSTER_PROFILE=figures.json leaves, which rank 0 has after MPI_Finalize.
 */
#ifndef MUSTER_PROFILE_H
#define MUSTER_PROFILE_H

#include "check.h"

/* The whole file, which is not freed. */
static inline const char *read_file(const char *path)
{
    FILE *file = fopen(path, "r");
    char *text = NULL;
    size_t room = 0;
    if (!file || getdelim(&text, &room, 0, file) < 0)
        FAIL("cannot read %s", path);
    fclose(file);
    return text;
}

/* Where the formatted text first occurs in `json`. */
__attribute__((format(printf, 2, 3))) static inline const char *find(const char *json,
                                                                     const char *format, ...)
{
    char wanted[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(wanted, sizeof wanted, format, arguments);
    va_end(arguments);
    const char *found = strstr(json, wanted);
    if (!found)
        FAIL("there is no %s in %s", wanted, json);
    return found;
}

/* The value of the next field with this name. */
static inline double number(const char *json, const char *name)
{
    return atof(find(json, "\"%s\":", name) + strlen(name) + 3);
}

#endif
