/* Checks a datatype by the data that it selects. */
#include "check.h"

#define INTS(...) ((const int[]){__VA_ARGS__})
#define AINTS(...) ((const MPI_Aint[]){__VA_ARGS__})
#define COUNTS(...) ((const MPI_Count[]){__VA_ARGS__})

/* One element of the type, sent from an array whose a[i] is i, is these ints. Frees the type. */
#define CHECK_SELECTS(type, ...)                                                                   \
    check_selects(__LINE__, &type, INTS(__VA_ARGS__), LENGTH(INTS(__VA_ARGS__)))

static inline void check_selects(int line, MPI_Datatype *type, const int *expected, int count)
{
    int source[128], found[128], received;
    MPI_Status status;
    for (int i = 0; i < LENGTH(source); i++)
        source[i] = i - 32;
    OK(MPI_Type_commit(type));
    OK(MPI_Sendrecv(source + 32, 1, *type, (rank + 1) % size, 0, found, LENGTH(found), MPI_INT,
                    MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &status));
    OK(MPI_Get_count(&status, MPI_INT, &received));
    if (received != count || memcmp(found, expected, count * sizeof(int)) != 0)
        FAIL("line %d: the type selects %d other ints, from %d on", line, received, found[0]);
    OK(MPI_Type_free(type));
    CHECK(*type == MPI_DATATYPE_NULL);
}
