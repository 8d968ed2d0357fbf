// One-sided calls. A window has a few regions. In each epoch a region starts with new values, and
// some origins access it in a way that has one result.
#include "random.h"

enum { REGIONS = 2, MOST_ORIGINS = 3, MOST_IN_A_ROW = 2 };

typedef struct {
    Work *work;
    const Step *step;
    const Comm *comm;
    MPI_Win handle;
    Buffer memory;
    Block regions[REGIONS], origin;
    // The displacement in bytes of each rank's base, and the unit of displacements.
    MPI_Aint bases[MOST_RANKS];
    int unit, round;
} Window;

// The origins that access a region are `count` ranks in a row, and each makes `calls` calls.
typedef struct {
    int first, count, calls;
} Origins;

static Origins origins_of(const Window *window, int target, int region)
{
    const Step *step = window->step;
    int size = window->comm->size, place = target * REGIONS + region, round = window->round;
    bool commutes = step->call == GET || (step->call == ACCUMULATE && step->op != REPLACE);
    bool is_ordered = step->call >= ACCUMULATE;
    int most = !commutes ? 1 : size < MOST_ORIGINS ? size : MOST_ORIGINS;
    return (Origins){(target + 1 + detail(step, 'f', place, round, size)) % size,
                     (1 + detail(step, 'n', place, round, most + 1)) % (most + 1),
                     1 + (is_ordered ? detail(step, 'r', place, round, MOST_IN_A_ROW) : 0)};
}

// Operand 0 is what the region holds at first.
static void make(const Window *window, Values *values, int target, int region, int operand)
{
    const Step *step = window->step;
    uint64_t key = mix(target * REGIONS + region, window->round);
    long items = items_in(window->origin);
    if (step->call >= ACCUMULATE && step->call != COMPARE_AND_SWAP)
        make_operand(values, step, key, items, operand, 1 + MOST_ORIGINS * MOST_IN_A_ROW);
    else
        make_data(values, step, mix(key, operand), items);
}

static Buffer *input(Window *window, const Values *values)
{
    Buffer *buffer = buffer_for(window->work, "origin", window->origin);
    put(buffer, BOTH, window->origin, values, 0);
    return buffer;
}

static Buffer *output(Window *window, const Values *values)
{
    Buffer *buffer = buffer_for(window->work, "result", window->origin);
    put(buffer, IMAGE, window->origin, values, 0);
    buffer->computed = window->origin;
    buffer->defined = items_in(window->origin);
    return buffer;
}

// Makes one call on a region that holds `before`.
static void call(Window *window, int target, int region, const Values *before,
                 const Values *operand, const Values *compared)
{
    const Step *step = window->step;
    Work *work = window->work;
    Block block = window->regions[region];
    MPI_Aint at = (window->bases[target] + block.at) / window->unit;
    MPI_Datatype type = window->origin.type->handle;
    MPI_Win handle = window->handle;
    bool has_request = step->form != BLOCKING && step->epoch >= LOCK_SHARED;
#define INPUT input(window, operand)->base
#define OUTPUT output(window, before)->base
#define ORIGIN window->origin.count, type
#define TARGET target, at, block.count, block.type->handle
#define ACCESS(plain, with_request, ...)                                                           \
    (has_request ? with_request(__VA_ARGS__, new_request(work)) : plain(__VA_ARGS__))
    if (step->call == PUT)
        ACCESS(MPI_Put, MPI_Rput, INPUT, ORIGIN, TARGET, handle);
    else if (step->call == GET)
        ACCESS(MPI_Get, MPI_Rget, OUTPUT, ORIGIN, TARGET, handle);
    else if (step->call == ACCUMULATE)
        ACCESS(MPI_Accumulate, MPI_Raccumulate, INPUT, ORIGIN, TARGET, op_handle(step->op), handle);
    else if (step->call == GET_ACCUMULATE)
        ACCESS(MPI_Get_accumulate, MPI_Rget_accumulate, INPUT, ORIGIN, OUTPUT, ORIGIN, TARGET,
               op_handle(step->op), handle);
    else if (step->call == FETCH_AND_OP)
        MPI_Fetch_and_op(INPUT, OUTPUT, type, target, at, op_handle(step->op), handle);
    else
        MPI_Compare_and_swap(INPUT, input(window, compared)->base, OUTPUT, type, target, at,
                             handle);
}

// Works out what a region ends up with. If `is_real`, this rank also makes its calls on it.
static void play(Window *window, int target, int region, bool is_real, Values *held)
{
    const Step *step = window->step;
    Origins origins = origins_of(window, target, region);
    make(window, held, target, region, 0);
    for (int i = 0; i < origins.count * origins.calls; i++) {
        Values operand, compared;
        make(window, &operand, target, region, 1 + i);
        if (step->call == COMPARE_AND_SWAP) {
            compared.at[0] = held->at[0];
            compared.at[0].part[0] ^= detail(step, 'x', target, region + 2 * i, 2);
        }
        if (is_real &&
            (origins.first + i / origins.calls) % window->comm->size == window->comm->rank)
            call(window, target, region, held, &operand, &compared);
        if (step->call == PUT ||
            (step->call == COMPARE_AND_SWAP && compared.at[0].part[0] == held->at[0].part[0]))
            *held = operand;
        else if (step->call != GET && step->call != COMPARE_AND_SWAP)
            combine(held, step, &operand);
    }
}

static bool accesses(const Window *window, int origin, int target)
{
    int size = window->comm->size;
    for (int region = 0; region < REGIONS; region++) {
        Origins origins = origins_of(window, target, region);
        if ((origin - origins.first + size) % size < origins.count)
            return true;
    }
    return false;
}

static MPI_Group partners(const Window *window, bool are_origins)
{
    int ranks[MOST_RANKS], count = 0, own = window->comm->rank;
    for (int rank = 0; rank < window->comm->size; rank++)
        if (are_origins ? accesses(window, rank, own) : accesses(window, own, rank))
            ranks[count++] = rank;
    MPI_Group all, some;
    MPI_Win_get_group(window->handle, &all);
    MPI_Group_incl(all, count, ranks, &some);
    MPI_Group_free(&all);
    return some;
}

static void access_targets(Window *window)
{
    const Step *step = window->step;
    bool locks = step->epoch == LOCK_SHARED || step->epoch == LOCK_EXCLUSIVE;
    for (int target = 0; target < window->comm->size; target++) {
        if (!accesses(window, window->comm->rank, target))
            continue;
        if (locks)
            MPI_Win_lock(step->epoch == LOCK_SHARED ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, target,
                         0, window->handle);
        const Buffer *earlier = window->work->buffers;
        Values held;
        for (int region = 0; region < REGIONS; region++)
            play(window, target, region, true, &held);
        // The origin's buffers are complete after a flush, or after their requests.
        int flush = step->epoch >= LOCK_SHARED ? detail(step, 'l', target, world_rank, 4) : 0;
        if (flush == 1)
            MPI_Win_flush(target, window->handle);
        if (flush == 2)
            MPI_Win_flush_local(target, window->handle);
        if (flush)
            complete_requests(window->work);
        bool is_complete = flush == 1 || flush == 2 ||
                           (flush && step->form != BLOCKING && step->call < FETCH_AND_OP);
        for (Buffer *buffer = window->work->buffers; is_complete && buffer != earlier;
             buffer = buffer->next)
            check_buffer(buffer, step);
        if (locks)
            MPI_Win_unlock(target, window->handle);
        if (window->work->request_count > MOST_REQUESTS / 2)
            complete_requests(window->work);
    }
}

static void run_epoch(Window *window)
{
    MPI_Win handle = window->handle;
    int epoch = window->step->epoch;
    if (epoch == FENCE) {
        int asserts = detail(window->step, 'e', 0, 0, 2);
        MPI_Win_fence(asserts ? MPI_MODE_NOPRECEDE : 0, handle);
        access_targets(window);
        MPI_Win_fence(asserts ? MPI_MODE_NOSUCCEED : 0, handle);
    } else if (epoch == POST_START) {
        MPI_Group groups[] = {partners(window, true), partners(window, false)};
        MPI_Win_post(groups[0], 0, handle);
        MPI_Win_start(groups[1], 0, handle);
        access_targets(window);
        MPI_Win_complete(handle);
        if (window->step->completion < TEST)
            MPI_Win_wait(handle);
        for (int is_over = window->step->completion < TEST; !is_over;)
            MPI_Win_test(handle, &is_over);
        for (int i = 0; i < 2; i++)
            if (groups[i] != MPI_GROUP_EMPTY)
                MPI_Group_free(&groups[i]);
    } else {
        MPI_Win_unlock(window->comm->rank, handle);
        MPI_Barrier(window->comm->handle);
        if (epoch == LOCK_ALL)
            MPI_Win_lock_all(0, handle);
        access_targets(window);
        if (epoch == LOCK_ALL)
            MPI_Win_unlock_all(handle);
        MPI_Barrier(window->comm->handle);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, window->comm->rank, 0, handle);
    }
}

// The guards lie inside the window.
static char *make_window(Window *window, size_t bytes)
{
    MPI_Comm comm = window->comm->handle;
    int flavor = window->step->flavor;
    char *memory = flavor == CREATE || flavor == DYNAMIC ? allocate(bytes) : NULL;
    if (flavor == CREATE) {
        MPI_Win_create(memory, bytes, window->unit, MPI_INFO_NULL, comm, &window->handle);
    } else if (flavor == ALLOCATE) {
        MPI_Win_allocate(bytes, window->unit, MPI_INFO_NULL, comm, &memory, &window->handle);
    } else if (flavor == SHARED) {
        MPI_Win_allocate_shared(bytes, window->unit, MPI_INFO_NULL, comm, &memory, &window->handle);
    } else {
        MPI_Win_create_dynamic(MPI_INFO_NULL, comm, &window->handle);
        MPI_Win_attach(window->handle, memory, bytes);
    }
    return memory;
}

void run_window(const Step *step)
{
    const Comm *comm = comm_of(step);
    Window window = {.work = begin_work(step), .step = step, .comm = comm, .unit = 1};
    long items = (long)unit_of(step) * step->count;
    int alignment = ITEMS[step->item].alignment;
    window.origin = block_of(type_of(step, step->layout), items);
    Span span = {0, 0};
    for (int region = 0; region < REGIONS; region++) {
        Block block = block_of(type_of(step, step->other_layout), items);
        block.at = span.high - cover((Span){0, 0}, block).low;
        span = cover(span, window.regions[region] = block);
    }
    if (step->flavor != DYNAMIC && alignment <= 8 && detail(step, 'u', 0, 0, 2))
        window.unit = alignment;
    char *memory = make_window(&window, guarded_size(step, span));
    // A passive target loads and stores under its own lock.
    if (step->epoch >= LOCK_SHARED)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, comm->rank, 0, window.handle);
    window.memory.name = "window";
    place_buffer(&window.memory, step, span, memory);
    MPI_Aint base = window.memory.base - memory;
    if (step->flavor == DYNAMIC)
        MPI_Get_address(window.memory.base, &base);
    MPI_Allgather(&base, 1, MPI_AINT, window.bases, 1, MPI_AINT, comm->handle);

    for (; window.round <= step->repeat; end_round(window.work, window.round++)) {
        for (int region = 0; region < REGIONS; region++) {
            Values values;
            make(&window, &values, comm->rank, region, 0);
            put(&window.memory, MEMORY, window.regions[region], &values, 0);
            play(&window, comm->rank, region, false, &values);
            put(&window.memory, IMAGE, window.regions[region], &values, 0);
        }
        run_epoch(&window);
        window.memory.defined = items;
        for (int region = 0; region < REGIONS; region++) {
            window.memory.computed = window.regions[region];
            check_computed(&window.memory, step);
        }
        check_buffer(&window.memory, step);
    }
    if (step->epoch >= LOCK_SHARED)
        MPI_Win_unlock(comm->rank, window.handle);
    complete_requests(window.work);
    if (step->flavor == DYNAMIC)
        MPI_Win_detach(window.handle, memory);
    MPI_Win_free(&window.handle);
    if (step->flavor == CREATE || step->flavor == DYNAMIC)
        free(memory);
    free(window.memory.image);
    end_work(window.work);
}
