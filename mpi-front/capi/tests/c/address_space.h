/* For the tests that limit or watch a rank's address space. */
#ifndef MUSTER_ADDRESS_SPACE_H
#define MUSTER_ADDRESS_SPACE_H

#include "check.h"

#include <unistd.h>

static inline long long mapped_bytes(void)
{
    long long pages;
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file && fscanf(file, "%lld", &pages) == 1);
    fclose(file);
    return pages * sysconf(_SC_PAGESIZE);
}

#endif
