// Spawning: arguments, info keys, several programs, grandchildren and failures, with and without a
// launcher.
// ranks: 0 1 3
#define _GNU_SOURCE
#include "groups.h"

#include <sched.h>

static char *program;
static char awkward[] = "two words, a \"quote\",\na line and $HOME \xff";

static int app_number(void)
{
    int *number, is_set;
    OK(MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &number, &is_set));
    CHECK(is_set);
    return *number;
}

static void spawn_one_program(void)
{
    MPI_Comm children;
    int root = size - 1, codes[2] = {-1, -1};
    char parents[16];
    snprintf(parents, sizeof parents, "%d", size);
    char *arguments[] = {"plain", parents, awkward, "", NULL};
    if (rank == root)
        OK(MPI_Comm_spawn(program, arguments, 2, MPI_INFO_NULL, root, MPI_COMM_WORLD, &children,
                          codes));
    else
        OK(MPI_Comm_spawn(NULL, NULL, -1, MPI_INFO_NULL, root, MPI_COMM_WORLD, &children, codes));
    CHECK(codes[0] == MPI_SUCCESS && codes[1] == MPI_SUCCESS);
    check_intercomm(children, 2, 0);
    OK(MPI_Comm_disconnect(&children));
    CHECK(children == MPI_COMM_NULL);
}

static void spawn_several_programs(void)
{
    MPI_Comm children;
    char *commands[] = {program, program}, *first[] = {"first", "1", NULL},
         *second[] = {"second", "1", NULL};
    char **arguments[] = {first, second};
    MPI_Info infos[] = {info_with("wdir", "/"), info_with("soft", "1:8:2")};
    OK(MPI_Info_set(infos[0], "env", "ONE=1\nTWO=a=b"));
    OK(MPI_Info_set(infos[0], "bind_to", "hwthread"));
    OK(MPI_Info_set(infos[1], "appnum", "42"));
    OK(MPI_Info_set(infos[1], "mpi_initial_errhandler", "mpi_errors_return"));
    int counts[] = {1, 2}, codes[3];
    OK(MPI_Comm_spawn_multiple(2, commands, arguments, counts, infos, 0, MPI_COMM_SELF, &children,
                               codes));
    CHECK(codes[0] == MPI_SUCCESS && codes[1] == MPI_SUCCESS);
    CHECK_CLASS(codes[2], MPI_ERR_SPAWN);
    check_intercomm(children, 2, 0);
    OK(MPI_Comm_disconnect(&children));
    OK(MPI_Info_free(&infos[0]));
    OK(MPI_Info_free(&infos[1]));
}

// The communicator stays connected until both sides finalize.
static void spawn_with_role(char *role)
{
    MPI_Comm child;
    OK(MPI_Comm_spawn(program, (char *[]){role, "1", NULL}, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF,
                      &child, MPI_ERRCODES_IGNORE));
    check_intercomm(child, 1, 0);
}

static void failures_reach_every_rank(void)
{
    MPI_Comm children = MPI_COMM_WORLD;
    int codes[2] = {MPI_SUCCESS, MPI_SUCCESS};
    return_errors();
    CHECK_CLASS(MPI_Comm_spawn("./no such program", MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0,
                               MPI_COMM_WORLD, &children, codes),
                MPI_ERR_SPAWN);
    CHECK(children == MPI_COMM_NULL);
    CHECK_CLASS(codes[1], MPI_ERR_SPAWN);
    CHECK_CLASS(MPI_Comm_spawn(program, MPI_ARGV_NULL, -1, MPI_INFO_NULL, 0, MPI_COMM_WORLD,
                               &children, codes),
                MPI_ERR_ARG);
    CHECK_CLASS(MPI_Comm_spawn(program, MPI_ARGV_NULL, 1, MPI_INFO_NULL, size, MPI_COMM_WORLD,
                               &children, codes),
                MPI_ERR_ROOT);
    // A key that says where to run is never ignored.
    const char *keys[][2] = {{"arch", "vax"}, {"map_by", "shelf"}, {"add-hostfile", "missing"}};
    for (int key = 0; key < 3; key++) {
        MPI_Info info = info_with(keys[key][0], keys[key][1]);
        CHECK_CLASS(
            MPI_Comm_spawn(program, MPI_ARGV_NULL, 1, info, 0, MPI_COMM_WORLD, &children, codes),
            MPI_ERR_SPAWN);
        OK(MPI_Info_free(&info));
    }
    MPI_Comm world = MPI_COMM_WORLD;
    CHECK_CLASS(MPI_Comm_disconnect(&world), MPI_ERR_COMM);
}

static void be_child(MPI_Comm parents, int argc, char **argv)
{
    char name[MPI_MAX_OBJECT_NAME], folder[8];
    int length;
    MPI_Comm again;
    OK(MPI_Comm_get_name(parents, name, &length));
    CHECK_STR(name, "MPI_COMM_PARENT");
    OK(MPI_Comm_get_parent(&again));
    CHECK(again == parents);
    check_intercomm(parents, atoi(argv[2]), 1);

    if (strcmp(argv[1], "plain") == 0) {
        CHECK_EQ(argc, 5);
        CHECK_STR(argv[3], awkward);
        CHECK_STR(argv[4], "");
    } else if (strcmp(argv[1], "first") == 0) {
        CHECK(rank == 0 && app_number() == 0 && getcwd(folder, sizeof folder));
        CHECK_STR(folder, "/");
        CHECK_STR(getenv("TWO"), "a=b");
#ifndef PORTABLE
        cpu_set_t cpus;
        CHECK(sched_getaffinity(0, sizeof cpus, &cpus) == 0 && CPU_COUNT(&cpus) == 1);
#endif
    } else if (strcmp(argv[1], "second") == 0) {
        CHECK(rank == 1 && app_number() == 42 && !getenv("TWO"));
        CHECK_CLASS(MPI_Send(NULL, 0, MPI_INT, 99, 0, parents), MPI_ERR_RANK);
    } else {
        if (strcmp(argv[1], "middle") == 0)
            spawn_with_role("last");
        return;
    }
    OK(MPI_Comm_disconnect(&parents));
    OK(MPI_Comm_get_parent(&again));
    CHECK(again == MPI_COMM_NULL);
}

int main(int argc, char **argv)
{
    MPI_Comm parents;
    start();
    program = argv[0];
    OK(MPI_Comm_get_parent(&parents));
    CHECK_EQ(parents != MPI_COMM_NULL, argc > 1);
    if (parents != MPI_COMM_NULL) {
        be_child(parents, argc, argv);
    } else {
        failures_reach_every_rank();
        spawn_one_program();
        if (rank == 0)
            spawn_several_programs();
        if (rank == size - 1)
            spawn_with_role("middle");
    }
    return finish();
}
