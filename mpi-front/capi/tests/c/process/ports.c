// Ports and the name service within a job, and calls that nobody answers.
// ranks: 2 5
#include "groups.h"

static const char service[] = "a service; with=signs";

static void groups_meet_by_name(void)
{
    char port[MPI_MAX_PORT_NAME];
    int serves = rank % 2 == 0, side_rank;
    MPI_Comm side, inter;
    OK(MPI_Comm_split(MPI_COMM_WORLD, serves, 0, &side));
    OK(MPI_Comm_rank(side, &side_rank));
    if (rank == 0) {
        OK(MPI_Open_port(MPI_INFO_NULL, port));
        OK(MPI_Publish_name(service, MPI_INFO_NULL, port));
        CHECK_CLASS(MPI_Publish_name(service, MPI_INFO_NULL, port), MPI_ERR_SERVICE);
    }
    OK(MPI_Barrier(MPI_COMM_WORLD));
    if (rank == 1)
        OK(MPI_Lookup_name(service, MPI_INFO_NULL, port));
    for (int round = 0; round < 2; round++) {
        if (serves)
            OK(MPI_Comm_accept(side_rank == 0 ? port : NULL, MPI_INFO_NULL, 0, side, &inter));
        else
            OK(MPI_Comm_connect(side_rank == 0 ? port : NULL, MPI_INFO_NULL, 0, side, &inter));
        check_intercomm(inter, serves ? size / 2 : size - size / 2, serves);
        OK(MPI_Comm_disconnect(&inter));
    }
    if (rank == 0) {
        OK(MPI_Unpublish_name(service, MPI_INFO_NULL, port));
        CHECK_CLASS(MPI_Unpublish_name(service, MPI_INFO_NULL, port), MPI_ERR_SERVICE);
        OK(MPI_Close_port(port));
        CHECK_CLASS(MPI_Lookup_name(service, MPI_INFO_NULL, port), MPI_ERR_NAME);
    }
    OK(MPI_Comm_free(&side));
}

static void open_for_all(char *port)
{
    if (rank == 0)
        OK(MPI_Open_port(MPI_INFO_NULL, port));
    OK(MPI_Bcast(port, MPI_MAX_PORT_NAME, MPI_CHAR, 0, MPI_COMM_WORLD));
}

// Each caller first gives up once. Of the second calls, all but one are then accepted in turn.
static void callers_queue(void)
{
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm inter;
    MPI_Info brief = info_with("timeout", "0.05");
    open_for_all(port);
    if (rank > 0)
        CHECK_CLASS(MPI_Comm_connect(port, brief, 0, MPI_COMM_SELF, &inter), MPI_ERR_PORT);
    OK(MPI_Barrier(MPI_COMM_WORLD));

    int accepted = 0;
    if (rank == 0) {
        for (int caller = 2; caller < size; caller++) {
            OK(MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &inter));
            OK(MPI_Comm_disconnect(&inter));
        }
        OK(MPI_Close_port(port));
    } else {
        int code = MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &inter);
        accepted = code == MPI_SUCCESS;
        if (accepted)
            OK(MPI_Comm_disconnect(&inter));
        else
            CHECK_CLASS(code, MPI_ERR_PORT);
    }
    OK(MPI_Allreduce(MPI_IN_PLACE, &accepted, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD));
    CHECK_EQ(accepted, size - 2);
    OK(MPI_Info_free(&brief));
}

static void bad_ports_fail_on_every_rank(void)
{
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm inter;
    open_for_all(port);
    if (rank == 0)
        OK(MPI_Close_port(port));
    CHECK_CLASS(MPI_Close_port(port), MPI_ERR_PORT);
    CHECK_CLASS(MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter), MPI_ERR_PORT);
    CHECK_CLASS(MPI_Comm_connect(port, MPI_INFO_NULL, 1, MPI_COMM_WORLD, &inter), MPI_ERR_PORT);
    CHECK_CLASS(MPI_Comm_connect("no port", MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter),
                MPI_ERR_PORT);
}

int main(void)
{
    start();
    return_errors();
    groups_meet_by_name();
    callers_queue();
    bad_ports_fail_on_every_rank();
    return finish();
}
