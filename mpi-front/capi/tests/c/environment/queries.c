// The version, the clock, the host and the predefined attributes.
// transports: shm
#include "placement.h"
#include <limits.h>

static int attribute(int key)
{
    int *value, found;
    OK(MPI_Comm_get_attr(MPI_COMM_WORLD, key, &value, &found));
    CHECK(found);
    return *value;
}

int main(void)
{
    char name[MPI_MAX_PROCESSOR_NAME], host[256];
    int major, minor, length;
    OK(MPI_Get_version(&major, &minor));
#ifdef ABI_OPENMPI
    CHECK(major == 4 && minor == 0);
#else
    CHECK(major == MPI_VERSION && minor == MPI_SUBVERSION);
#endif
    start();
    OK(MPI_Get_processor_name(name, &length));
    CHECK_EQ(gethostname(host, sizeof host), 0);
    /* On several nodes, each of the two ranks has the name that the launcher was given. */
    if (job_spans_nodes())
        strcpy(host, rank ? "b" : "a");
    CHECK_STR(name, host);
    CHECK_EQ(length, strlen(host));
    OK(MPI_Pcontrol(2, "ignored"));

    double before = MPI_Wtime();
    usleep(20000);
    if (!job_spans_nodes())
        OK(MPI_Bcast(&before, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD));
    CHECK(MPI_Wtime() - before >= 0.02 && MPI_Wtime() - before < 60);
    CHECK(MPI_Wtick() > 0 && MPI_Wtick() <= 0.01);

    CHECK_EQ(attribute(MPI_WTIME_IS_GLOBAL), !job_spans_nodes());
    CHECK_EQ(attribute(MPI_TAG_UB), INT_MAX);
    CHECK_EQ(attribute(MPI_IO), MPI_ANY_SOURCE);
    CHECK_EQ(attribute(MPI_HOST), MPI_PROC_NULL);
    CHECK_EQ(attribute(MPI_APPNUM), 0);
    CHECK(attribute(MPI_UNIVERSE_SIZE) >= size);
    return finish();
}
