// An interpreter of random MPI programs. Every rank knows the whole program, and works out by
// itself what each of its buffers must hold afterwards.
#ifndef RANDOM_H
#define RANDOM_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_RANKS = 72, MOST_STEPS = 16 };

// Programs: program.c

// An enumeration with its spelling. The first choice is the simplest, and the default.
#define CHOICES(name, ...)                                                                         \
    enum { __VA_ARGS__, name##_END };                                                              \
    static const char name##_NAMES[] __attribute__((unused)) = #__VA_ARGS__

CHOICES(CALL, BARRIER, BCAST, GATHER, GATHERV, SCATTER, SCATTERV, ALLGATHER, ALLGATHERV, ALLTOALL,
        ALLTOALLV, ALLTOALLW, NEIGHBOR_ALLGATHER, NEIGHBOR_ALLGATHERV, NEIGHBOR_ALLTOALL,
        NEIGHBOR_ALLTOALLV, NEIGHBOR_ALLTOALLW, REDUCE, ALLREDUCE, REDUCE_SCATTER_BLOCK,
        REDUCE_SCATTER, SCAN, EXSCAN, REDUCE_LOCAL, SEND, SSEND, BSEND, RSEND, SENDRECV, PSEND,
        FUNNEL, PUT, GET, ACCUMULATE, GET_ACCUMULATE, FETCH_AND_OP, COMPARE_AND_SWAP, FILE_ACCESS,
        PACK, SYMMETRIC, FLOOD);
CHOICES(COMM, WORLD, DUP, REVERSED, SHUFFLED, HALVES, PAIRS, NODE, SELF, GRID, TORUS, GRAPH, INTER);
CHOICES(FORM, BLOCKING, NONBLOCKING, PERSISTENT);
// The items from PADDED on are structs; types.c has their fields.
CHOICES(ITEM, INT32, INT8, UINT8, INT16, UINT16, UINT32, INT64, UINT64, BOOL, FLOAT, DOUBLE,
        LONG_DOUBLE, FLOAT_COMPLEX, DOUBLE_COMPLEX, LONG_DOUBLE_COMPLEX, TWO_INT, SHORT_INT,
        FLOAT_INT, DOUBLE_INT, LONG_DOUBLE_INT, PADDED, PADDED_INSIDE, PADDED_IN_FRONT,
        PADDED_LONG_DOUBLE, ALIGNED_16, ALIGNED_32, ALIGNED_64, ALIGNED_256);
// A file may have the layouts before UNORDERED. The step's salt builds MIXED.
CHOICES(LAYOUT, PLAIN, CONTIGUOUS, VECTOR, SUBARRAY, LONG_VECTOR, UNORDERED, NESTED, SPACED,
        SHIFTED, INTERLEAVED, BACKWARD, MIXED);
// The operations from KEEP_LARGER on are the user's; values.c has them.
CHOICES(OP, SUM, PROD, MAX, MIN, LAND, LOR, LXOR, BAND, BOR, BXOR, MAXLOC, MINLOC, REPLACE, NO_OP,
        KEEP_LARGER, KEEP_FIRST, ADD, COMPOSE);
CHOICES(COMPLETION, WAIT, WAITALL, WAITANY, WAITSOME, TEST, TESTALL, TESTANY, TESTSOME, GET_STATUS);
CHOICES(MATCH, EXACT, ANY_TAG, ANY_SOURCE, PROBE, IPROBE, MPROBE, IMPROBE);
CHOICES(FLAVOR, CREATE, ALLOCATE, SHARED, DYNAMIC);
CHOICES(EPOCH, FENCE, POST_START, LOCK_SHARED, LOCK_EXCLUSIVE, LOCK_ALL);
CHOICES(ACCESS, AT, AT_ALL, POINTER, POINTER_ALL, ORDERED, SHARED_POINTER);

// One line of a program. A call ignores the fields that mean nothing to it.
typedef struct {
    int call, comm, form, item, op, root, in_place;
    // The layouts of the two sides of a transfer, and how much moves: `count` times the least
    // number of items that fills whole elements of both.
    int layout, other_layout, count;
    // How many more times the call is made, with new values.
    int repeat;
    // Whether the requests stay outstanding during the next step, and how they are completed.
    int defer, completion;
    int match, flavor, epoch, write, read;
    // Decides all the rest, such as uneven counts and who sends to whom.
    int salt;
} Step;

typedef struct {
    int length;
    Step steps[MOST_STEPS];
} Program;

uint64_t mix(uint64_t a, uint64_t b);
// A number below `limit` that depends on the step's salt and on the question. Salt 0 gives 0.
int detail(const Step *step, int question, int a, int b, int limit);
bool is_reduction(int call);
bool is_one_sided(int call);
bool is_correct(const Step *step);
void print_step(FILE *to, const Step *step);
bool parse_program(const char *text, Program *program);
// generate.c
void generate(uint64_t seed, int ranks, Program *program);

// The run: main.c

extern int world_rank, world_size;
void fail(const Step *step, const char *format, ...)
    __attribute__((noreturn, format(printf, 2, 3)));
void *allocate(size_t bytes);

// Datatypes: types.c. An element is some items, in a layout. An item is one or two scalars.

typedef enum { NONE, I8, U8, I16, U16, I32, U32, I64, U64, TRUTH, F32, F64, F80 } Scalar;

typedef struct {
    Scalar scalars[2];
    int offsets[2], extent, alignment;
} Item;

enum { MOST_ITEMS = 48 };
typedef struct {
    MPI_Datatype handle;
    const Item *item;
    int items;
    ptrdiff_t offsets[MOST_ITEMS], extent;
    // Whether each item's padding lies within the element's bounds.
    bool owns_padding;
    // What it was made from.
    int layout, salt;
} Type;

extern const Item ITEMS[ITEM_END];
int scalar_size(Scalar scalar);
int item_size(const Item *item);
// The number of items in one unit of the step's count.
int unit_of(const Step *step);
const Type *type_of(const Step *step, int layout);
const Type *type_with_handle(MPI_Datatype handle);
void free_types(void);

// Values and operations: values.c

typedef struct {
    int64_t part[2];
} Value;

// The items of a transfer repeat with this period, which keeps the model cheap.
enum { PERIOD = 127 };
typedef struct {
    int length;
    Value at[PERIOD];
} Values;

void store(const Item *item, char *at, Value value);
Value load(const Item *item, const char *at);
bool is_defined(int op, int item);
// Values for `items` items, which `key` tells from the step's others.
void make_data(Values *values, const Step *step, uint64_t key, long items);
// Operand `index` of `total`, so small that no order of reduction rounds or overflows.
void make_operand(Values *values, const Step *step, uint64_t key, long items, int index, int total);
// Sets `left` to `left op right`.
void combine(Values *left, const Step *step, const Values *right);
MPI_Op op_handle(int op);
void free_ops(void);

// Buffers: buffers.c

// Elements at a displacement in bytes from a buffer's base.
typedef struct {
    const Type *type;
    int count;
    ptrdiff_t at;
} Block;

typedef struct {
    ptrdiff_t low, high;
} Span;

// Memory between guard bytes, with an image of what all of it must hold.
typedef struct Buffer {
    const char *name;
    char *base, *memory, *image;
    size_t bytes;
    // Items that an operation computes. Those from `defined` on may hold anything.
    Block computed;
    long defined;
    struct Buffer *next;
} Buffer;

// What `put` writes to: an input goes to both.
enum { MEMORY = 1, IMAGE = 2, BOTH = 3 };

Block block_of(const Type *type, long items);
long items_in(Block block);
// Widens a span to cover a block.
Span cover(Span span, Block block);
void place_buffer(Buffer *buffer, const Step *step, Span span, char *memory);
size_t guarded_size(const Step *step, Span span);
// Writes values to a block, from the one at index `first`.
void put(Buffer *buffer, int where, Block block, const Values *values, long first);
// These bytes may hold anything.
void accept_bytes(Buffer *buffer, ptrdiff_t at, size_t count);
void check_computed(Buffer *buffer, const Step *step);
void check_buffer(Buffer *buffer, const Step *step);

// Communicators: comms.c

typedef struct {
    MPI_Comm handle;
    bool is_inter;
    // Which group of an intercommunicator this is.
    int side;
    // The world ranks of the members, and of the peers that ranks name: these differ on an
    // intercommunicator alone.
    int rank, size, members[MOST_RANKS], peer_count, peers[MOST_RANKS];
    // The world ranks of the neighbours, or MPI_PROC_NULL.
    int source_count, sources[MOST_RANKS], destination_count, destinations[MOST_RANKS];
} Comm;

const Comm *comm_of(const Step *step);
// The argument that names the step's root, and the root's world rank.
int root_of(const Step *step, const Comm *comm, int *in_world);
void free_comms(void);

// A step in progress, with all that must live until it is complete: work.c

enum { MOST_REQUESTS = 96 };
typedef struct {
    const Step *step;
    Buffer *buffers;
    int request_count;
    MPI_Request requests[MOST_REQUESTS];
    // What a receive's status must say. Other requests have no type here.
    struct Envelope {
        const Type *type;
        int source, tag, count;
    } envelopes[MOST_REQUESTS];
    // The arguments of a collective, for its send side and its receive side.
    struct Side {
        int counts[MOST_RANKS], displacements[MOST_RANKS];
        MPI_Aint addresses[MOST_RANKS];
        MPI_Datatype types[MOST_RANKS];
    } out, in;
} Work;

Work *begin_work(const Step *step);
Buffer *new_buffer(Work *work, const char *name, Span span);
Buffer *buffer_for(Work *work, const char *name, Block block);
MPI_Request *new_request(Work *work);
void check_status(const Step *step, const MPI_Status *status, struct Envelope envelope);
// Completes the requests. Persistent ones remain.
void complete_requests(Work *work);
// Completes the requests and checks the buffers, unless this is the last round.
void end_round(Work *work, int round);
// Completes and checks this work and all that was deferred, or defers it too.
void end_work(Work *work);
void end_deferred_work(void);

// Makes a collective call in the step's form.
#define COLLECTIVE(work, round, blocking, nonblocking, ...)                                        \
    do {                                                                                           \
        if ((work)->step->form == BLOCKING) {                                                      \
            MPI_##blocking(__VA_ARGS__);                                                           \
        } else if ((work)->step->form == NONBLOCKING) {                                            \
            MPI_##nonblocking(__VA_ARGS__, new_request(work));                                     \
        } else {                                                                                   \
            if ((round) == 0)                                                                      \
                MPI_##blocking##_init(__VA_ARGS__, MPI_INFO_NULL, new_request(work));              \
            MPI_Start((work)->requests);                                                           \
        }                                                                                          \
    } while (0)

// The calls

void run_movement(const Step *step);
void run_reduction(const Step *step);
void run_messages(const Step *step);
void run_sendrecv(const Step *step);
void run_partitioned(const Step *step);
void run_funnel(const Step *step);
void run_window(const Step *step);
void run_pack(const Step *step);
void run_file(const Step *step);
void run_symmetric(const Step *step);
// Uses up eager credit until the next call. NULL, or a step of another kind, only gives it back.
void set_flood(const Step *step);

#endif
