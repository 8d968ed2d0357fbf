/* What the drills' programs share. */
#define _GNU_SOURCE
#include "check.h"

#include <pthread.h>

struct scenario {
    const char *name;
    void (*body)(void);
};
#define SCENARIO(name) {#name, name}

static inline void announce(void)
{
    OK(MPI_Barrier(MPI_COMM_WORLD));
    if (rank == 0) {
        puts("ready");
        fflush(stdout);
    }
    OK(MPI_Barrier(MPI_COMM_WORLD));
}

static inline void in_four_threads(void *(*body)(void *))
{
    pthread_t threads[4];
    for (int i = 0; i < LENGTH(threads); i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, body, NULL), 0);
    for (int i = 0; i < LENGTH(threads); i++)
        CHECK_EQ(pthread_join(threads[i], NULL), 0);
}

static inline int play(const struct scenario *scenarios, int count, const char *name)
{
    for (int i = 0; i < count; i++) {
        if (strcmp(scenarios[i].name, name) != 0)
            continue;
        start_threads(strstr(name, "threaded") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
        scenarios[i].body();
        finish();
        if (rank == 0)
            printf("done %d\n", size);
        return 0;
    }
    FAIL("there is no scenario %s", name);
}
