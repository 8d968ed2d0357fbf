// Communicators, each with the model's own account of its members. A program makes each kind once.
#include "random.h"

static Comm comms[COMM_END];

static int color_of(int kind, int rank)
{
    switch (kind) {
    case HALVES:
        return rank % 2;
    case PAIRS:
        return rank / 2;
    case SELF:
        return rank;
    case INTER:
        return rank % 3 == 1;
    default:
        return 0;
    }
}

static int key_of(int kind, int rank)
{
    return kind == REVERSED ? -rank : kind == SHUFFLED ? (int)(mix(rank, world_size) % 8) : 0;
}

static int list_members(int kind, int color, int *members)
{
    int count = 0;
    for (int rank = 0; rank < world_size; rank++) {
        if (color_of(kind, rank) != color)
            continue;
        int at = count++;
        for (; at > 0 && key_of(kind, members[at - 1]) > key_of(kind, rank); at--)
            members[at] = members[at - 1];
        members[at] = rank;
    }
    return count;
}

static void make_grid(Comm *comm, int is_periodic)
{
    int rows = world_size % 3 == 0 ? 3 : world_size % 2 == 0 ? 2 : 1, columns = world_size / rows;
    MPI_Cart_create(MPI_COMM_WORLD, 2, (int[]){rows, columns}, (int[]){is_periodic, is_periodic}, 0,
                    &comm->handle);
    comm->source_count = comm->destination_count = 4;
    for (int i = 0; i < 4; i++) {
        int row = world_rank / columns + (i == 1) - (i == 0);
        int column = world_rank % columns + (i == 3) - (i == 2);
        bool is_outside = row < 0 || row == rows || column < 0 || column == columns;
        int wrapped = (row + rows) % rows * columns + (column + columns) % columns;
        comm->sources[i] = comm->destinations[i] =
            is_outside && !is_periodic ? MPI_PROC_NULL : wrapped;
    }
}

static void make_graph(Comm *comm)
{
    int weights[MOST_RANKS] = {0};
    for (int rank = 0; rank < world_size; rank++) {
        int other = world_size - 1 - rank;
        if (mix(mix(world_size, rank), world_rank) % 2)
            comm->sources[comm->source_count++] = rank;
        if (mix(mix(world_size, world_rank), other) % 2)
            comm->destinations[comm->destination_count++] = other;
    }
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, comm->source_count, comm->sources, weights,
                                   comm->destination_count, comm->destinations, weights,
                                   MPI_INFO_NULL, 0, &comm->handle);
}

// Only the library knows which ranks share a node.
static void make_node(Comm *comm)
{
    MPI_Group node, world;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm->handle);
    MPI_Comm_size(comm->handle, &comm->size);
    MPI_Comm_group(comm->handle, &node);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    for (int rank = 0; rank < comm->size; rank++)
        MPI_Group_translate_ranks(node, 1, &rank, world, &comm->members[rank]);
    MPI_Group_free(&node);
    MPI_Group_free(&world);
}

const Comm *comm_of(const Step *step)
{
    int kind = step->comm == INTER && world_size == 1 ? WORLD : step->comm;
    Comm *comm = &comms[kind];
    if (comm->size)
        return comm;
    int color = color_of(kind, world_rank);
    comm->size = list_members(kind, color, comm->members);
    if (kind == WORLD || kind == SELF)
        comm->handle = kind == WORLD ? MPI_COMM_WORLD : MPI_COMM_SELF;
    else if (kind == DUP)
        MPI_Comm_dup(MPI_COMM_WORLD, &comm->handle);
    else if (kind == NODE)
        make_node(comm);
    else if (kind == GRID || kind == TORUS)
        make_grid(comm, kind == TORUS);
    else if (kind == GRAPH)
        make_graph(comm);
    else
        MPI_Comm_split(MPI_COMM_WORLD, color, key_of(kind, world_rank), &comm->handle);
    comm->peer_count = comm->size;
    memcpy(comm->peers, comm->members, sizeof comm->peers);
    if (kind == INTER) {
        // The leaders meet where no receive with a wildcard is outstanding.
        MPI_Comm local = comm->handle, bridge;
        comm->is_inter = true;
        comm->side = color;
        comm->peer_count = list_members(kind, !color, comm->peers);
        MPI_Comm_dup(MPI_COMM_WORLD, &bridge);
        MPI_Intercomm_create(local, 0, bridge, comm->peers[0], 0, &comm->handle);
        MPI_Comm_free(&bridge);
        MPI_Comm_free(&local);
    }
    int size;
    MPI_Comm_rank(comm->handle, &comm->rank);
    MPI_Comm_size(comm->handle, &size);
    if (size != comm->size || comm->members[comm->rank] != world_rank)
        fail(step, "the communicator makes this rank %d of %d", comm->rank, size);
    return comm;
}

int root_of(const Step *step, const Comm *comm, int *in_world)
{
    int index = comm->is_inter ? step->root / 2 : step->root;
    if (comm->is_inter && step->root % 2 == comm->side) {
        *in_world = comm->members[index % comm->size];
        return *in_world == world_rank ? MPI_ROOT : MPI_PROC_NULL;
    }
    *in_world = comm->peers[index % comm->peer_count];
    return index % comm->peer_count;
}

void free_comms(void)
{
    for (int kind = 0; kind < COMM_END; kind++) {
        if (comms[kind].size && kind != WORLD && kind != SELF)
            MPI_Comm_free(&comms[kind].handle);
        if (comms[kind].size)
            comms[kind] = (Comm){0};
    }
}
