// Reductions. The model folds the operands from the left, in the order of the ranks.
#include "random.h"

static void call(Work *work, int round, void *from, void *to, int count, int root, MPI_Comm comm)
{
    const Step *step = work->step;
    MPI_Datatype type = type_of(step, step->layout)->handle;
    MPI_Op op = op_handle(step->op);
    switch (step->call) {
    case REDUCE:
        COLLECTIVE(work, round, Reduce, Ireduce, from, to, count, type, op, root, comm);
        break;
    case ALLREDUCE:
        COLLECTIVE(work, round, Allreduce, Iallreduce, from, to, count, type, op, comm);
        break;
    case REDUCE_SCATTER_BLOCK:
        COLLECTIVE(work, round, Reduce_scatter_block, Ireduce_scatter_block, from, to, count, type,
                   op, comm);
        break;
    case REDUCE_SCATTER:
        COLLECTIVE(work, round, Reduce_scatter, Ireduce_scatter, from, to, work->in.counts, type,
                   op, comm);
        break;
    case SCAN:
        COLLECTIVE(work, round, Scan, Iscan, from, to, count, type, op, comm);
        break;
    case EXSCAN:
        COLLECTIVE(work, round, Exscan, Iexscan, from, to, count, type, op, comm);
        break;
    default:
        MPI_Reduce_local(from, to, count, type, op);
    }
}

// Sets the counts of a reduce-scatter, and returns the first element of this rank's share.
static int share_out(Work *work, const Comm *comm, Block *input, Block *output)
{
    const Step *step = work->step;
    // Both groups of an intercommunicator must give equally long vectors.
    int count = step->count * (comm->is_inter ? comm->peer_count : 1), first = 0;
    int choices[] = {count, count, 0, count / 2, count + 1, 1};
    input->count = 0;
    for (int rank = 0; rank < comm->size; rank++) {
        int choice = step->call == REDUCE_SCATTER ? detail(step, 'c', rank, 0, 6) : 0;
        if (rank == comm->rank)
            first = input->count, output->count = choices[choice];
        input->count += work->in.counts[rank] = choices[choice];
    }
    return first;
}

static void make(Values *values, const Step *step, int round, int side, long items, int index,
                 int total)
{
    make_operand(values, step, mix(round, side), items, index, total);
    // An operand that meets no other is its own result, and truth has more than one spelling.
    bool may_stay_alone =
        total == 1 || (index == 0 && (step->call == SCAN || step->call == EXSCAN));
    for (int i = 0; may_stay_alone && step->op >= LAND && step->op <= LXOR && i < values->length;
         i++)
        values->at[i].part[0] = values->at[i].part[0] != 0;
}

void run_reduction(const Step *step)
{
    const Comm *comm = comm_of(step);
    Work *work = begin_work(step);
    const Type *type = type_of(step, step->layout);
    Block input = {type, step->count, 0}, output = input;
    bool is_local = step->call == REDUCE_LOCAL;
    int world_root, root = root_of(step, comm, &world_root), first = 0;
    if (step->call == REDUCE_SCATTER || step->call == REDUCE_SCATTER_BLOCK)
        first = share_out(work, comm, &input, &output);
    // This rank gives operand `own` of `given`, and gets the first `folded` of its peers' `total`.
    int own = is_local ? 0 : comm->rank, given = is_local ? 2 : comm->size;
    int total = is_local ? 2 : comm->peer_count, folded = total;
    if (step->call == SCAN || step->call == EXSCAN)
        folded = comm->rank + (step->call == SCAN);
    int peers_side = comm->side ^ (comm->is_inter && !is_local);
    bool has_output = step->call != REDUCE || world_root == world_rank;
    bool in_place = step->in_place && has_output && !is_local;
    Buffer *from = in_place ? NULL : buffer_for(work, "send", input);
    Buffer *to = buffer_for(work, "receive", in_place ? input : output);
    if (has_output) {
        to->computed = in_place ? input : output;
        to->defined = folded ? items_in(output) : 0;
    }

    for (int round = 0; round <= step->repeat; end_round(work, round++)) {
        Values result, operand;
        make(&operand, step, round, comm->side, items_in(input), own, given);
        put(in_place ? to : from, BOTH, input, &operand, 0);
        for (int i = 0; has_output && i < folded; i++) {
            make(i ? &operand : &result, step, round, peers_side, items_in(input), i, total);
            if (i)
                combine(&result, step, &operand);
        }
        if (is_local) {
            make(&operand, step, round, peers_side, items_in(input), 1, total);
            put(to, MEMORY, output, &operand, 0);
        }
        if (has_output && folded)
            put(to, IMAGE, output, &result, (long)first * type->items);
        call(work, round, in_place ? MPI_IN_PLACE : from->base, to->base, output.count, root,
             comm->handle);
    }
    end_work(work);
}
