// Sessions make communicators without MPI_Init, one after another, and beside the World model.
// ranks: 0 3
// case: alone
// case: after-world
#include "../info/value.h"
#include "placement.h"

static void describe(MPI_Session session)
{
    char name[MPI_MAX_PSET_NAME_LEN];
    int sets, room = 0;
    MPI_Info info;
    OK(MPI_Session_get_info(session, &info));
    CHECK_STR(value_of(info, "thread_level"), "MPI_THREAD_FUNNELED");
    OK(MPI_Info_free(&info));
    OK(MPI_Session_get_num_psets(session, MPI_INFO_NULL, &sets));
    CHECK(sets >= 2);
    OK(MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 1, &room, name));
    CHECK_EQ(room, sizeof "mpi://SELF");
    OK(MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 1, &room, name));
    CHECK_STR(name, "mpi://SELF");
    OK(MPI_Session_get_pset_info(session, name, &info));
    CHECK_STR(value_of(info, "mpi_size"), "1");
#ifdef ABI_STANDARD
    int MPI_Session_set_info(MPI_Session, MPI_Info);
    OK(MPI_Session_set_info(session, info));
#endif
    OK(MPI_Info_free(&info));
}

static void join_first_to_rest(MPI_Group world)
{
    MPI_Group sides[2];
    MPI_Comm inter;
    int others;
    OK(MPI_Group_incl(world, 1, (int[]){0}, &sides[0]));
    OK(MPI_Group_excl(world, 1, (int[]){0}, &sides[1]));
    OK(MPI_Intercomm_create_from_groups(sides[rank > 0], 0, sides[rank == 0], 0, "sides",
                                        MPI_INFO_NULL, MPI_ERRORS_RETURN, &inter));
    OK(MPI_Allreduce(&(int){1}, &others, 1, MPI_INT, MPI_SUM, inter));
    CHECK_EQ(others, rank ? 1 : size - 1);
    OK(MPI_Comm_free(&inter));
    OK(MPI_Group_free(&sides[0]));
    OK(MPI_Group_free(&sides[1]));
}

static void use_a_session(void)
{
    MPI_Info info = info_with("thread_level", "MPI_THREAD_FUNNELED");
    MPI_Session session;
    MPI_Group world;
    MPI_Comm comm;
    int sum;
    OK(MPI_Session_init(info, MPI_ERRORS_RETURN, &session));
    OK(MPI_Info_free(&info));
    describe(session);
    OK(MPI_Group_from_session_pset(session, "mpi://WORLD", &world));
    OK(MPI_Comm_create_from_group(world, "all", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm));
    OK(MPI_Comm_rank(comm, &rank));
    OK(MPI_Comm_size(comm, &size));
    OK(MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm));
    CHECK_EQ(sum, size * (size - 1) / 2);
    if (size > 1)
        join_first_to_rest(world);
    OK(MPI_Group_free(&world));
    OK(MPI_Comm_free(&comm));
    OK(MPI_Session_finalize(&session));
    CHECK(session == MPI_SESSION_NULL);
}

int main(int argc, char **argv)
{
    int initialized;
    use_a_session();
    use_a_session();
    OK(MPI_Initialized(&initialized));
    CHECK(!initialized);
    if (strcmp(argv[argc - 1], "after-world") == 0) {
        start();
        use_a_session();
        finish();
        const char *transport = getenv("MUSTER_TRANSPORT");
        MPI_Session late;
        int is_forced = transport && strcmp(transport, "auto") != 0;
        if (size == 1 || (!is_forced && !job_spans_nodes()))
            use_a_session();
        else
            CHECK_CLASS(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &late), MPI_ERR_OTHER);
    }
    return 0;
}
