#include "check.h"
#include <pthread.h>

enum { MOST_THREADS = 8 };

struct member {
    pthread_t thread;
    void (*work)(int);
    int index;
};

static inline void *run_member(void *argument)
{
    struct member *member = argument;
    member->work(member->index);
    return NULL;
}

/* Runs work(0) to work(count - 1) at once, the first of them on this thread. */
static inline void in_threads(int count, void (*work)(int))
{
    struct member members[MOST_THREADS];
    for (int i = 1; i < count; i++) {
        members[i] = (struct member){.work = work, .index = i};
        CHECK_EQ(pthread_create(&members[i].thread, NULL, run_member, &members[i]), 0);
    }
    work(0);
    for (int i = 1; i < count; i++)
        CHECK_EQ(pthread_join(members[i].thread, NULL), 0);
}
