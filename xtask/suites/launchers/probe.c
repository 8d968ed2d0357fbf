// Uses all that a launcher gives a job: probe SCENARIO [LATE_RANK]
#define _GNU_SOURCE
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int rank, size;

static void require(int holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "rank %d: wrong %s\n", rank, what);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

static unsigned long environment_digest(void)
{
    unsigned long digest = 0;
    for (char **variable = environ; *variable; variable++)
        for (const char *letter = *variable; *letter; letter++)
            digest = digest * 31 + (unsigned char)*letter;
    return digest;
}

static void delay_if_rank(const char *late)
{
    const char *own = getenv("PMIX_RANK") ? getenv("PMIX_RANK") : getenv("PMI_RANK");
    // Longer than the two seconds for which libpmix holds a get.
    if (own && strcmp(own, late) == 0)
        sleep(3);
}

static int sum(int value, MPI_Comm comm)
{
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, comm);
    return value;
}

static void work(void)
{
    int *sent = calloc(size, sizeof *sent), *received = calloc(size, sizeof *received);
    for (int peer = 0; peer < size; peer++)
        sent[peer] = rank * size + peer;
    MPI_Alltoall(sent, 1, MPI_INT, received, 1, MPI_INT, MPI_COMM_WORLD);
    for (int peer = 0; peer < size; peer++)
        require(received[peer] == peer * size + rank, "data");

    MPI_Comm node;
    int local_rank, *app, has_app;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &local_rank);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &app, &has_app);
    int nodes = sum(local_rank == 0, MPI_COMM_WORLD),
        apps = sum(has_app ? *app : 0, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%d ranks on %d nodes; application numbers add up to %d\n", size, nodes, apps);
}

static void names(void)
{
    const char *name = "a name; with=signs";
    char port[MPI_MAX_PORT_NAME] = "", found[MPI_MAX_PORT_NAME];
    if (rank == 0) {
        MPI_Open_port(MPI_INFO_NULL, port);
        MPI_Publish_name(name, MPI_INFO_NULL, port);
    }
    MPI_Bcast(port, sizeof port, MPI_CHAR, 0, MPI_COMM_WORLD);
    MPI_Lookup_name(name, MPI_INFO_NULL, found);
    require(strcmp(port, found) == 0, "port");
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        MPI_Unpublish_name(name, MPI_INFO_NULL, port);
        MPI_Close_port(port);
        puts("the name was found");
    }
}

static void spawn(char *program)
{
    MPI_Comm others;
    MPI_Comm_get_parent(&others);
    int is_parent = others == MPI_COMM_NULL, one = 1, count;
    if (is_parent)
        MPI_Comm_spawn(program, (char *[]){"spawn", NULL}, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD,
                       &others, MPI_ERRCODES_IGNORE);
    MPI_Allreduce(&one, &count, 1, MPI_INT, MPI_SUM, others);
    MPI_Comm_disconnect(&others);
    if (is_parent && rank == 0)
        printf("%d children answered\n", count);
}

int main(int argc, char **argv)
{
    const char *scenario = argc > 1 ? argv[1] : "";
    if (argc > 2)
        delay_if_rank(argv[2]);
    unsigned long environment = environment_digest();
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    require(environment_digest() == environment, "environment");
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    MPI_Get_library_version(version, &length);
    require(strncmp(version, "Muster", 6) == 0, "library");

    if (strcmp(scenario, "work") == 0)
        work();
    else if (strcmp(scenario, "names") == 0)
        names();
    else if (strcmp(scenario, "spawn") == 0)
        spawn(argv[0]);
    else if (strcmp(scenario, "abort") == 0 && rank == 1)
        MPI_Abort(MPI_COMM_WORLD, 7);
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
