// The state of MPI before, during and after its life.
// ranks: 0 2
#include "check.h"
#include <pthread.h>

static void expect_state(int initialized, int finalized)
{
    int flag = -1;
    OK(MPI_Initialized(&flag));
    CHECK_EQ(flag, initialized);
    OK(MPI_Finalized(&flag));
    CHECK_EQ(flag, finalized);
}

static void *ask_if_main(void *flag)
{
    OK(MPI_Is_thread_main(flag));
    return NULL;
}

int main(int argc, char **argv)
{
    int level = -1, flag = -1;
    pthread_t thread;
    expect_state(0, 0);
    start_threads(MPI_THREAD_MULTIPLE);
    expect_state(1, 0);
    OK(MPI_Query_thread(&level));
    CHECK_EQ(level, MPI_THREAD_MULTIPLE);

    ask_if_main(&flag);
    CHECK_EQ(flag, 1);
    pthread_create(&thread, NULL, ask_if_main, &flag);
    pthread_join(thread, NULL);
    CHECK_EQ(flag, 0);

    return_errors();
    CHECK_CLASS(MPI_Init(&argc, &argv), MPI_ERR_OTHER);
    OK(MPI_Finalize());
    expect_state(1, 1);
    return 0;
}
