// OpenSHMEM, amid the MPI steps. Each PE has a block for every origin, and a few shared counters.
// In a round, every PE makes some operations on its blocks at other PEs, and then all join a
// collective.
#include "random.h"

#include <shmem.h>

enum { GLOBAL_WORDS = 1 << 16, MOST_WORDS = 1 << 19, OPERATIONS = 4 };
enum { ON_HEAP, TARGET, KIND, LENGTH, START, STRIDE, CONTEXT, WIDTH, COLLECTIVE_KIND };
enum {
    PUT_BLOCK,
    PUT_NBI,
    PUT_STRIDED,
    PUT_SIGNAL,
    GET_BLOCK,
    GET_NBI,
    GET_STRIDED,
    SWAP,
    ADD_LOCKED,
    KINDS
};

static uint32_t global_words[GLOBAL_WORDS];
static struct {
    uint64_t signals;
    long lock, locked_sum;
} counters;

typedef struct {
    const Step *step;
    // The words in each block.
    int words;
    uint32_t *blocks, *local;
    // What this PE's own blocks must hold, and its blocks at each of the round's targets.
    uint32_t *own_image, *remote_images[MOST_RANKS];
    uint64_t signals;
    long locked_sum;
} Model;

typedef struct {
    int target, kind, start, count, stride;
    uint32_t value;
} Operation;

static Operation operation(const Model *model, int origin, int number)
{
    const Step *step = model->step;
    Operation it = {.target = (origin + 1 + detail(step, TARGET, origin, number, world_size)) %
                              world_size,
                    .kind = detail(step, KIND, origin, number, KINDS),
                    .value = mix(origin, number) | 1};
    bool is_strided = it.kind == PUT_STRIDED || it.kind == GET_STRIDED;
    it.stride = is_strided ? 1 + detail(step, STRIDE, origin, number, 3) : 1;
    int most = it.kind == SWAP ? 1 : (model->words + it.stride - 1) / it.stride;
    it.count = detail(step, LENGTH, origin, number, 2)
                   ? 1 + detail(step, LENGTH, number, origin, most)
                   : most;
    it.start = detail(step, START, origin, number, model->words - (it.count - 1) * it.stride);
    return it;
}

static void apply(Operation it, uint32_t *block)
{
    for (int i = 0; (it.kind <= PUT_SIGNAL || it.kind == SWAP) && i < it.count; i++)
        block[it.start + i * it.stride] = it.value + i;
}

static void expect(const Model *model, const char *what, int index, uint64_t found,
                   uint64_t expected)
{
    if (found != expected)
        fail(model->step, "%s %d is %#llx, not %#llx", what, index, (unsigned long long)found,
             (unsigned long long)expected);
}

static void perform(Model *model, shmem_ctx_t ctx, Operation it)
{
    uint32_t *local = model->local, *there = model->blocks + world_rank * model->words + it.start;
    uint32_t **image = &model->remote_images[it.target];
    if (!*image)
        *image = memset(allocate(model->words * sizeof **image), 0, model->words * sizeof **image);
    for (int i = 0; i < it.count; i++)
        local[i] = it.value + i;
    if (it.kind == PUT_BLOCK)
        shmem_put(ctx, there, local, it.count, it.target);
    else if (it.kind == PUT_NBI)
        shmem_put_nbi(ctx, there, local, it.count, it.target);
    else if (it.kind == PUT_STRIDED)
        shmem_iput(ctx, there, local, it.stride, 1, it.count, it.target);
    else if (it.kind == PUT_SIGNAL)
        shmem_put_signal(ctx, there, local, it.count, &counters.signals, 1, SHMEM_SIGNAL_ADD,
                         it.target);
    else if (it.kind == GET_BLOCK)
        shmem_get(ctx, local, there, it.count, it.target);
    else if (it.kind == GET_NBI)
        shmem_get_nbi(ctx, local, there, it.count, it.target);
    else if (it.kind == GET_STRIDED)
        shmem_iget(ctx, local, there, 1, it.stride, it.count, it.target);
    else if (it.kind == SWAP)
        local[0] = shmem_atomic_swap(ctx, there, it.value, it.target);
    else {
        shmem_set_lock(&counters.lock);
        shmem_p(&counters.locked_sum, shmem_g(&counters.locked_sum, it.target) + 1, it.target);
        shmem_clear_lock(&counters.lock);
    }
    if (it.kind == PUT_NBI || it.kind == GET_NBI)
        shmem_ctx_quiet(ctx);
    for (int i = 0; it.kind >= GET_BLOCK && it.kind <= SWAP && i < it.count; i++)
        expect(model, "fetched word", i, local[i], (*image)[it.start + i * it.stride]);
    apply(it, *image);
}

static void check_own_memory(Model *model, int first)
{
    for (int origin = 0; origin < world_size; origin++) {
        for (int number = first; number < first + OPERATIONS; number++) {
            Operation it = operation(model, origin, number);
            if (it.target != world_rank)
                continue;
            apply(it, model->own_image + origin * model->words);
            model->signals += it.kind == PUT_SIGNAL;
            model->locked_sum += it.kind == ADD_LOCKED;
        }
    }
    expect(model, "signal", 0,
           shmem_signal_wait_until(&counters.signals, SHMEM_CMP_GE, model->signals),
           model->signals);
    shmem_barrier_all();
    expect(model, "sum", 0, counters.locked_sum, model->locked_sum);
    for (int i = 0; i < world_size * model->words; i++)
        expect(model, "word", i, model->blocks[i], model->own_image[i]);
}

// On the rows of a grid. Word i of a row's PE p is (p + 1) * (i + 1).
static void run_collective(const Model *model, int round)
{
    shmem_team_t row, column;
    int width = 1 + detail(model->step, WIDTH, round, 0, world_size), words = model->words;
    shmem_team_split_2d(SHMEM_TEAM_WORLD, width, NULL, 0, &row, NULL, 0, &column);
    uint32_t me = shmem_team_my_pe(row), pes = shmem_team_n_pes(row),
             root = model->step->root % pes;
    uint32_t *source = shmem_malloc((width + 1) * words * sizeof *source), *dest = source + words;
    for (int i = 0; i < words; i++)
        source[i] = (me + 1) * (i + 1);
    int kind = detail(model->step, COLLECTIVE_KIND, round, 0, 4);
    if (kind == 0)
        shmem_broadcast(row, dest, source, words, root);
    else if (kind == 1)
        shmem_sum_reduce(row, dest, source, words);
    else if (kind == 2)
        shmem_sum_exscan(row, dest, source, words);
    else
        shmem_collect(row, dest, source, words);
    for (uint32_t i = 0; i < (kind == 3 ? pes : 1) * words; i++) {
        uint32_t factors[] = {root + 1, pes * (pes + 1) / 2, me * (me + 1) / 2, i / words + 1};
        expect(model, "word of the collective", i, dest[i], factors[kind] * (i % words + 1));
    }
    shmem_free(source);
    shmem_team_destroy(row);
    shmem_team_destroy(column);
}

void run_symmetric(const Step *step)
{
    shmem_init();
    long wanted = (long)step->count * unit_of(step) * item_size(&ITEMS[step->item]) / 4;
    int most = MOST_WORDS / world_size;
    Model model = {.step = step, .words = wanted < 1 ? 1 : wanted > most ? most : wanted};
    size_t bytes = (size_t)world_size * model.words * sizeof(uint32_t);
    bool is_on_heap = bytes > sizeof global_words || detail(step, ON_HEAP, 0, 0, 2);
    model.blocks = is_on_heap ? shmem_calloc(bytes, 1) : memset(global_words, 0, bytes);
    model.own_image = memset(allocate(bytes), 0, bytes);
    model.local = allocate(model.words * sizeof *model.local);
    counters.signals = counters.locked_sum = 0;
    shmem_ctx_t ctx = SHMEM_CTX_DEFAULT;
    if (detail(step, CONTEXT, 0, 0, 2)) {
        shmem_ctx_create(0, &ctx);
        shmem_ctx_session_start(ctx, SHMEM_CTX_SESSION_BATCH, NULL, 0);
    }
    shmem_barrier_all();
    for (int round = 0; round <= step->repeat; round++) {
        for (int number = round * OPERATIONS; number < (round + 1) * OPERATIONS; number++) {
            Operation it = operation(&model, world_rank, number);
            // A fence orders updates, but only a quiet lets a get see them.
            if (it.kind <= PUT_SIGNAL)
                shmem_ctx_fence(ctx);
            else
                shmem_ctx_pe_quiet(ctx, &it.target, 1);
            perform(&model, ctx, it);
        }
        shmem_ctx_quiet(ctx);
        check_own_memory(&model, round * OPERATIONS);
        run_collective(&model, round);
    }
    if (ctx != SHMEM_CTX_DEFAULT)
        shmem_ctx_destroy(ctx);
    shmem_free(is_on_heap ? model.blocks : NULL);
    for (int pe = 0; pe < world_size; pe++)
        free(model.remote_images[pe]);
    free(model.own_image);
    free(model.local);
    shmem_finalize();
}
