// From a seed to a program.
#include "random.h"

#define KIB 1024
// The sizes in bytes at which the library changes its method.
static const int THRESHOLDS[] = {
    16,         // a receive's inline copy
    40,         // a cell
    64,         // a line
    128,        // a forwarded alltoall
    256,        // a call to a window's server
    512,        // a short collective
    KIB,        // a kept block
    2 * KIB,    // libfabric's small buffers, and stores past the cache
    4 * KIB,    // a tray, a stage, an inline put
    16 * KIB,   // a packet, a wide tree, halving, a batch of puts
    28 * KIB,   // an accumulate
    32 * KIB,   // a slot, and the eager limit where ranks outnumber cores
    64 * KIB,   // the network's eager limit, a large piece of a file
    128 * KIB,  // the eager limit
    256 * KIB,  // a broadcast's segment, a user operation's batch
    383 * KIB,  // a frame
    512 * KIB,  // a file's stage
    1024 * KIB, // an alltoall in place, a file's sieve and an aggregator's round
    4096 * KIB, // the largest kept block
    8192 * KIB, // the cache
};
enum {
    THRESHOLD_COUNT = sizeof THRESHOLDS / sizeof *THRESHOLDS,
    // Above this, a threshold is as much rarer as it is longer, so that each takes the same time.
    CHEAP_BYTES = 4 * KIB,
    // Bounds the memory that a step's items take on all ranks together, gaps not counted.
    MOST_BYTES = 64 << 20,
    // Using up credit takes long, so this many seeds in a row share one flood.
    SEEDS_PER_FLOOD = 125,
};

static uint64_t state;

static int below(int limit)
{
    state = mix(state, 0);
    return state % limit;
}

static bool one_in(int n)
{
    return below(n) == 0;
}

static int between(int first, int last)
{
    return first + below(last - first + 1);
}

static int pick_call(void)
{
    int share = below(100);
    if (share < 30)
        return between(BARRIER, NEIGHBOR_ALLTOALLW);
    if (share < 45)
        return ALLREDUCE;
    if (share < 65)
        return between(REDUCE, REDUCE_LOCAL);
    if (share < 83)
        return between(SEND, FUNNEL);
    if (share < 87)
        return SYMMETRIC;
    if (share < 89)
        return PACK;
    return share < 98 ? between(PUT, COMPARE_AND_SWAP) : FILE_ACCESS;
}

static int pick_count(const Step *step, int ranks)
{
    if (one_in(3))
        return one_in(2) ? below(3) : below(20);
    int bytes;
    do
        bytes = THRESHOLDS[below(THRESHOLD_COUNT)];
    while (below(bytes) >= CHEAP_BYTES);
    // Some thresholds are for the sum over all ranks, and some sizes should be near none.
    if (one_in(4))
        bytes = one_in(2) ? bytes / ranks : below(2 * bytes);
    const Item *item = &ITEMS[step->item];
    int count = bytes / (unit_of(step) * item_size(item)) + between(-1, 1);
    int blocks = step->call == BCAST || step->call == REDUCE || step->call == ALLREDUCE ? 1 : ranks;
    int most = MOST_BYTES / ranks / blocks / (unit_of(step) * item->extent);
    return count < 0 ? 0 : count > most ? most : count;
}

static int pick_layout(void)
{
    return one_in(2) ? PLAIN : one_in(4) ? MIXED : below(LAYOUT_END);
}

static Step pick_step(int ranks, int usual_comm)
{
    int call = pick_call();
    Step step;
    do {
        step = (Step){.call = call};
        step.comm = one_in(4) ? below(COMM_END) : usual_comm;
        step.form = below(FORM_END);
        // A cut in the wrong place shows best in the widest item whose parts an operation mixes.
        step.item = one_in(8) ? LONG_DOUBLE_COMPLEX : below(ITEM_END);
        bool is_users = is_reduction(call) && (step.item >= PADDED || one_in(4));
        step.layout = is_reduction(call) && !is_users ? PLAIN : pick_layout();
        step.other_layout = is_reduction(call) ? PLAIN : pick_layout();
        step.count =
            call == FETCH_AND_OP || call == COMPARE_AND_SWAP ? 1 : pick_count(&step, ranks);
        step.root = below(ranks);
        step.in_place = one_in(3);
        // A communicator changes its method at the ninth blocking collective.
        step.repeat = call < SEND && step.count < 600 && one_in(12) ? 10 : one_in(4) ? below(3) : 0;
        step.defer = one_in(2);
        step.completion = below(COMPLETION_END);
        step.salt = between(1, 9999);
        if (is_reduction(call) || (is_one_sided(call) && call >= ACCUMULATE)) {
            // Were the item drawn again too, those with few operations would be rare.
            do
                step.op = is_users ? between(KEEP_LARGER, COMPOSE) : below(KEEP_LARGER);
            while (!is_defined(step.op, step.item));
        }
        if (call >= SEND && call <= RSEND)
            step.match = below(MATCH_END);
        if (is_one_sided(call)) {
            step.flavor = below(FLAVOR_END);
            step.comm = step.flavor == SHARED ? NODE : step.comm;
            step.epoch = below(EPOCH_END);
        }
        if (call == FILE_ACCESS) {
            step.write = below(ACCESS_END);
            step.read = below(ACCESS_END);
        }
    } while (!is_correct(&step));
    return step;
}

// RANDOM_ONLY has words that a step's text must contain, or must not if they begin with `-`.
static bool is_wanted(const Step *step)
{
    const char *filter = getenv("RANDOM_ONLY");
    if (!filter)
        return true;
    char text[512] = "", word[64];
    FILE *stream = fmemopen(text, sizeof text - 1, "w");
    print_step(stream, step);
    fclose(stream);
    for (int length; sscanf(filter, "%63s%n", word, &length) == 1; filter += length)
        if (word[0] == '-' ? strstr(text, word + 1) != NULL : !strstr(text, word))
            return false;
    return true;
}

void generate(uint64_t seed, int ranks, Program *program)
{
    program->length = 0;
    state = mix(seed / SEEDS_PER_FLOOD, 1);
    if (one_in(4))
        program->steps[program->length++] = (Step){.call = FLOOD, .salt = below(10000)};
    state = mix(seed, 2);
    int usual_comm = one_in(2) ? WORLD : below(COMM_END);
    for (int steps = between(1, 7); steps > 0; steps--) {
        Step step = pick_step(ranks, usual_comm);
        if (is_wanted(&step))
            program->steps[program->length++] = step;
    }
}
