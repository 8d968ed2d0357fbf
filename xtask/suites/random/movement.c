// The collectives that move data. To the model each is a block from some ranks to some others.
#include "random.h"

enum {
    FROM_ROOT = 1,
    TO_ROOT = 2,
    // A rank sends the same block to all.
    ONE_BLOCK = 4,
    // Blocks have their own counts and places, and their own datatypes.
    UNEVEN = 8,
    TYPED = 16,
};

static const int SHAPES[] = {
    [BCAST] = FROM_ROOT | ONE_BLOCK,
    [GATHER] = TO_ROOT | ONE_BLOCK,
    [GATHERV] = TO_ROOT | ONE_BLOCK | UNEVEN,
    [SCATTER] = FROM_ROOT,
    [SCATTERV] = FROM_ROOT | UNEVEN,
    [ALLGATHER] = ONE_BLOCK,
    [ALLGATHERV] = ONE_BLOCK | UNEVEN,
    [ALLTOALLV] = UNEVEN,
    [ALLTOALLW] = UNEVEN | TYPED,
    [NEIGHBOR_ALLGATHER] = ONE_BLOCK,
    [NEIGHBOR_ALLGATHERV] = ONE_BLOCK | UNEVEN,
    [NEIGHBOR_ALLTOALLV] = UNEVEN,
    [NEIGHBOR_ALLTOALLW] = UNEVEN | TYPED,
};

// The blocks of one of this rank's two buffers.
typedef struct {
    int count;
    Block blocks[MOST_RANKS];
    // Names a block's data, alike at both ends.
    uint64_t keys[MOST_RANKS];
    // The world rank at the other end.
    int peers[MOST_RANKS];
    Buffer *buffer;
} Blocks;

static long items_between(const Step *step, int from, int to)
{
    int shape = SHAPES[step->call], count = step->count;
    if (shape & ONE_BLOCK)
        to = 0;
    else if (step->in_place && step->call < NEIGHBOR_ALLGATHER)
        from += to, to = 0;
    int choices[] = {count, count, 0, count / 2, count + 1, 1};
    return (long)unit_of(step) * choices[shape & UNEVEN ? detail(step, 'c', from, to, 6) : 0];
}

// Lists the blocks that this rank sends or receives, and lays them out.
static void plan(Work *work, const Comm *comm, int root, bool is_out, Blocks *plan)
{
    const Step *step = work->step;
    struct Side *side = is_out ? &work->out : &work->in;
    int shape = SHAPES[step->call], count = comm->peer_count;
    const int *peers = comm->peers;
    if (step->call >= NEIGHBOR_ALLGATHER) {
        peers = is_out ? comm->destinations : comm->sources;
        count = is_out ? comm->destination_count : comm->source_count;
    }
    bool is_roots_side = shape & (is_out ? FROM_ROOT : TO_ROOT);
    if (shape & (FROM_ROOT | TO_ROOT) && !is_roots_side) {
        bool is_peer = false;
        for (int i = 0; i < comm->peer_count; i++)
            is_peer |= comm->peers[i] == root;
        peers = &root, count = is_peer;
    }
    if (is_out && shape & ONE_BLOCK && (count || !(shape & TO_ROOT)))
        peers = &world_rank, count = 1;
    if (is_roots_side && root != world_rank)
        count = 0;

    const Type *types[] = {type_of(step, step->layout), type_of(step, step->other_layout)};
    int usual = !is_out ^ detail(step, 't', world_rank, 0, 2), elements = 0;
    bool has_places = shape & UNEVEN && (is_out ? !(shape & ONE_BLOCK) : !(shape & FROM_ROOT));
    bool is_reversed = has_places && detail(step, 'r', world_rank, is_out, 2);
    Span span = {0, 0};
    side->counts[0] = items_between(step, 0, 0) / types[usual]->items;
    side->types[0] = types[usual]->handle;
    for (int turn = 0; turn < count; turn++) {
        int i = is_reversed ? count - 1 - turn : turn;
        int from = is_out ? world_rank : peers[i], to = is_out ? peers[i] : world_rank;
        // On a grid, what goes up arrives from below.
        int direction = step->call >= NEIGHBOR_ALLGATHER && step->comm != GRAPH ? i ^ !is_out : 0;
        const Type *type = types[shape & TYPED ? detail(step, 'w', from, to + is_out, 2) : usual];
        Block block = block_of(type, items_between(step, from, to));
        int gap = has_places ? detail(step, 'g', i, world_rank, 2) : 0;
        if (shape & TYPED)
            block.at = span.high + gap * type->item->extent - cover((Span){0, 0}, block).low;
        else
            block.at = (elements + gap) * type->extent;
        side->counts[i] = block.count;
        side->displacements[i] = shape & TYPED ? block.at : elements + gap;
        side->addresses[i] = block.at;
        side->types[i] = type->handle;
        elements += gap + block.count;
        span = cover(span, block);
        plan->blocks[i] = block;
        plan->peers[i] = peers[i];
        plan->keys[i] = shape & ONE_BLOCK ? mix(from, 0) : mix(mix(from, to), direction);
    }
    plan->count = count;
    plan->buffer = new_buffer(work, is_out ? "send" : "receive", span);
}

static void fill(const Step *step, Blocks *plan, int index, int where, uint64_t key, int round)
{
    Values values;
    make_data(&values, step, mix(key, round), items_in(plan->blocks[index]));
    put(plan->buffer, where, plan->blocks[index], &values, 0);
}

static void call(Work *work, int round, void *from, void *to, int root, MPI_Comm comm)
{
    struct Side *out = &work->out, *in = &work->in;
#define EVEN(side) side->counts[0], side->types[0]
#define VARIED(side) side->counts, side->displacements, side->types[0]
#define CASE(name, blocking, nonblocking, ...)                                                     \
    case name:                                                                                     \
        COLLECTIVE(work, round, blocking, nonblocking, __VA_ARGS__);                               \
        break
    switch (work->step->call) {
        CASE(BARRIER, Barrier, Ibarrier, comm);
        CASE(BCAST, Bcast, Ibcast, to ? to : from, (to ? in : out)->counts[0],
             (to ? in : out)->types[0], root, comm);
        CASE(GATHER, Gather, Igather, from, EVEN(out), to, EVEN(in), root, comm);
        CASE(GATHERV, Gatherv, Igatherv, from, EVEN(out), to, VARIED(in), root, comm);
        CASE(SCATTER, Scatter, Iscatter, from, EVEN(out), to, EVEN(in), root, comm);
        CASE(SCATTERV, Scatterv, Iscatterv, from, VARIED(out), to, EVEN(in), root, comm);
        CASE(ALLGATHER, Allgather, Iallgather, from, EVEN(out), to, EVEN(in), comm);
        CASE(ALLGATHERV, Allgatherv, Iallgatherv, from, EVEN(out), to, VARIED(in), comm);
        CASE(ALLTOALL, Alltoall, Ialltoall, from, EVEN(out), to, EVEN(in), comm);
        CASE(ALLTOALLV, Alltoallv, Ialltoallv, from, VARIED(out), to, VARIED(in), comm);
        CASE(ALLTOALLW, Alltoallw, Ialltoallw, from, out->counts, out->displacements, out->types,
             to, in->counts, in->displacements, in->types, comm);
        CASE(NEIGHBOR_ALLGATHER, Neighbor_allgather, Ineighbor_allgather, from, EVEN(out), to,
             EVEN(in), comm);
        CASE(NEIGHBOR_ALLGATHERV, Neighbor_allgatherv, Ineighbor_allgatherv, from, EVEN(out), to,
             VARIED(in), comm);
        CASE(NEIGHBOR_ALLTOALL, Neighbor_alltoall, Ineighbor_alltoall, from, EVEN(out), to,
             EVEN(in), comm);
        CASE(NEIGHBOR_ALLTOALLV, Neighbor_alltoallv, Ineighbor_alltoallv, from, VARIED(out), to,
             VARIED(in), comm);
        CASE(NEIGHBOR_ALLTOALLW, Neighbor_alltoallw, Ineighbor_alltoallw, from, out->counts,
             out->addresses, out->types, to, in->counts, in->addresses, in->types, comm);
    }
}

void run_movement(const Step *step)
{
    const Comm *comm = comm_of(step);
    Work *work = begin_work(step);
    if (step->call == BARRIER) {
        for (int round = 0; round <= step->repeat; end_round(work, round++))
            call(work, round, NULL, NULL, 0, comm->handle);
        end_work(work);
        return;
    }
    int shape = SHAPES[step->call], world_root, root = root_of(step, comm, &world_root);
    Blocks out, in;
    plan(work, comm, world_root, true, &out);
    plan(work, comm, world_root, false, &in);
    bool is_root = world_root == world_rank, has_root = shape & (FROM_ROOT | TO_ROOT);
    bool in_place = step->call == BCAST ? is_root
                                        : step->in_place && step->call < NEIGHBOR_ALLGATHER &&
                                              (is_root || !has_root);
    void *from = out.buffer->base, *to = in.buffer->base;
    if (in_place && shape & FROM_ROOT)
        to = step->call == BCAST ? NULL : MPI_IN_PLACE, in.count = 0;
    else if (in_place)
        from = MPI_IN_PLACE, out.count = 0;

    for (int round = 0; round <= step->repeat; end_round(work, round++)) {
        for (int i = 0; i < out.count; i++)
            fill(step, &out, i, BOTH, out.keys[i], round);
        for (int i = 0; i < in.count; i++) {
            if (in.peers[i] == MPI_PROC_NULL)
                continue;
            fill(step, &in, i, IMAGE, in.keys[i], round);
            if (in_place && !(shape & ONE_BLOCK))
                fill(step, &in, i, MEMORY, mix(mix(world_rank, in.peers[i]), 0), round);
            else if (in_place && in.peers[i] == world_rank)
                fill(step, &in, i, MEMORY, in.keys[i], round);
        }
        call(work, round, from, to, root, comm->handle);
    }
    end_work(work);
}
