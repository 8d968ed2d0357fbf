/* A rank's receive queue and fastboxes lie on its own NUMA node, whoever writes to them first.
   It needs two ranks, and the guest's two nodes of two CPUs each. */
#define _GNU_SOURCE
#include "check.h"
#include <sched.h>

/* The pools of a receive queue and of a large fastbox, in pages of 4 KiB. */
enum { QUEUE_PAGES = 64, FASTBOX_PAGES = 96 };
/* Each page fault also maps its neighbours, and both ranks touch the control blocks. */
enum { STRAY_PAGES = 32 };

static char sent[1 << 13], received[sizeof sent];

/* How many pages of the shared segment this process has mapped on a NUMA node. */
static int pages_on(int node)
{
    char line[1024], key[16];
    int pages = 0;
    FILE *maps = fopen("/proc/self/numa_maps", "r");
    CHECK(maps);
    snprintf(key, sizeof key, " N%d=", node);
    while (fgets(line, sizeof line, maps))
        if (strstr(line, "memfd:muster") && strstr(line, key))
            pages += atoi(strstr(line, key) + strlen(key));
    fclose(maps);
    return pages;
}

/* Rank 0 goes to node 0 and rank 1 to node 1, before MPI starts. */
static void bind_to_own_node(void)
{
    const char *own = getenv("PMIX_RANK");
    unsigned cpu, node;
    cpu_set_t cpus;
    CHECK(own);
    CPU_ZERO(&cpus);
    CPU_SET(2 * atoi(own), &cpus);
    CHECK(sched_setaffinity(0, sizeof cpus, &cpus) == 0 && getcpu(&cpu, &node) == 0);
    CHECK_EQ(node, atoi(own));
}

/* Enough to go round each ring several times. */
static void stream(int to, int from)
{
    for (int i = 0; i < 400; i++)
        OK(MPI_Sendrecv(sent, sizeof sent, MPI_CHAR, to, 0, received, sizeof received, MPI_CHAR,
                        from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
}

int main(void)
{
    bind_to_own_node();
    start();
    CHECK_EQ(size, 2);

    /* A rank's messages to itself pass through its receive queue. */
    stream(rank, rank);
    int before[] = {pages_on(0), pages_on(1)};
    if (before[rank] < QUEUE_PAGES || before[1 - rank] > STRAY_PAGES)
        FAIL("the queue has %d pages on node 0 and %d on node 1", before[0], before[1]);

    /* Rank 0 writes every page of the fastbox first, but rank 1 owns it. */
    OK(MPI_Barrier(MPI_COMM_WORLD));
    stream(rank == 0 ? 1 : MPI_PROC_NULL, rank == 1 ? 0 : MPI_PROC_NULL);
    int gained[] = {pages_on(0) - before[0], pages_on(1) - before[1]};
    if (gained[1] < FASTBOX_PAGES || gained[0] > STRAY_PAGES)
        FAIL("the fastbox has %d pages on node 0 and %d on node 1", gained[0], gained[1]);
    return finish();
}
