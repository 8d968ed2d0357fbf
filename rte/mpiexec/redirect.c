/* An audit library, as in rtld-audit(7), through which mpiexec has the loader
 * open Muster's libraries whatever folder a program asks for them in.
 *
 * It is loaded into every process that a rank starts, so it stands alone: with
 * no C library it costs one mapping, and no run-time is started twice. */
#define _GNU_SOURCE
#include <link.h>
#include <stddef.h>

/* NAME=PATH entries, each ended by a NUL, then an empty one. A copy, because
 * programs may overwrite their environment. */
static char table[1 << 16];

/* What follows `start` in `text`, or NULL if `text` starts otherwise. */
static const char *after(const char *text, const char *start)
{
    while (*start)
        if (*text++ != *start++)
            return NULL;
    return text;
}

__attribute__((constructor)) static void read_table(int argc, char **argv, char **environment)
{
    (void)argc, (void)argv;
    for (; environment && *environment; environment++) {
        const char *value = after(*environment, "_MUSTER_LIBRARIES=");
        for (size_t i = 0; value && value[i] && i < sizeof table - 2; i++)
            table[i] = value[i] == ':' ? 0 : value[i];
    }
}

/* The calls used here have been the same since version 1. */
unsigned int la_version(unsigned int version)
{
    return version < LAV_CURRENT ? version : LAV_CURRENT;
}

char *la_objsearch(const char *name, uintptr_t *cookie, unsigned int flag)
{
    (void)cookie;
    if (flag != LA_SER_ORIG)
        return (char *)name;
    const char *file = name;
    for (const char *letter = name; *letter; letter++)
        if (*letter == '/')
            file = letter + 1;
    for (const char *entry = table; *entry; entry++) {
        const char *rest = after(entry, file);
        if (rest && *rest == '=')
            return (char *)rest + 1;
        while (*entry)
            entry++;
    }
    return (char *)name;
}
