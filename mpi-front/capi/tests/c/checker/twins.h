/* A twin is a function that makes one mistake if `wrong` is set, and is otherwise correct.
 * A job named for one runs it wrongly. The job `right` runs all of them, and must get no word. */
#ifndef MUSTER_TWINS_H
#define MUSTER_TWINS_H

#include <stdbool.h>

#include "check.h"

#define WORLD MPI_COMM_WORLD
#define TWIN(name) {#name, name}

struct twin {
    const char *name;
    void (*run)(bool wrong);
};

static inline int run_twins(const char *chosen, const struct twin *twins, int count)
{
    bool is_right = strcmp(chosen, "right") == 0;
    start();
    for (int i = 0; i < count; i++)
        if (is_right || strcmp(chosen, twins[i].name) == 0)
            twins[i].run(!is_right);
    return finish();
}

#define MAIN(...)                                                                                  \
    int main(int argc, char **argv)                                                                \
    {                                                                                              \
        const struct twin twins[] = {__VA_ARGS__};                                                 \
        CHECK_EQ(argc, 2);                                                                         \
        return run_twins(argv[1], twins, LENGTH(twins));                                           \
    }

static inline void send_int(int to, int tag)
{
    OK(MPI_Send(&tag, 1, MPI_INT, to, tag, WORLD));
}

static inline void receive_int(int from, int tag)
{
    int value;
    OK(MPI_Recv(&value, 1, MPI_INT, from, tag, WORLD, MPI_STATUS_IGNORE));
}

static inline void complete(MPI_Request *request)
{
    OK(MPI_Wait(request, MPI_STATUS_IGNORE));
}

/* Every other one of `count` ints. */
static inline MPI_Datatype alternate_ints(int count)
{
    MPI_Datatype type;
    OK(MPI_Type_vector(count, 1, 2, MPI_INT, &type));
    OK(MPI_Type_commit(&type));
    return type;
}

#endif
