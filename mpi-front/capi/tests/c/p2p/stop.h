/* Stops a rank with all its threads, so that it can take no part in a transfer. */
#include "pattern.h"

#include <signal.h>

/* The process of the other one of two ranks. Collective. */
static inline int other_process(void)
{
    int processes[2], own = getpid();
    OK(MPI_Allgather(&own, 1, MPI_INT, processes, 1, MPI_INT, WORLD));
    return processes[1 - rank];
}

static inline void await_stop(int process)
{
    char path[64], state = 0;
    snprintf(path, sizeof path, "/proc/%d/stat", process);
    while (state != 'T') {
        FILE *file = fopen(path, "r");
        CHECK(file && fscanf(file, "%*d (%*[^)]) %c", &state) == 1);
        fclose(file);
        usleep(1000);
    }
}
