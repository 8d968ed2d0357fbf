// Values and operations. Every value is an integer that its scalar holds exactly, so a reduction
// has one right result.
#include "random.h"

#include <float.h>

#define SCALARS                                                                                    \
    X(I8, int8_t)                                                                                  \
    X(U8, uint8_t)                                                                                 \
    X(I16, int16_t)                                                                                \
    X(U16, uint16_t)                                                                               \
    X(I32, int32_t)                                                                                \
    X(U32, uint32_t)                                                                               \
    X(I64, int64_t)                                                                                \
    X(U64, uint64_t)                                                                               \
    X(TRUTH, uint8_t)                                                                              \
    X(F32, float)                                                                                  \
    X(F64, double)                                                                                 \
    X(F80, long double)

// The x87's numbers end in bytes that mean nothing.
#define SIGNIFICANT(scalar, type) (scalar == F80 && LDBL_MANT_DIG == 64 ? 10 : sizeof(type))

// COMPOSE takes a value as the map x -> value / MODULUS * x + value % MODULUS.
enum { MODULUS = 11 };

static MPI_Op user_ops[OP_END];
static bool is_made[OP_END];

void store(const Item *item, char *at, Value value)
{
    for (int i = 0; i < 2; i++) {
        switch (item->scalars[i]) {
#define X(scalar, type)                                                                            \
    case scalar: {                                                                                 \
        type number = (type)value.part[i];                                                         \
        memset(at + item->offsets[i], 0, sizeof number);                                           \
        memcpy(at + item->offsets[i], &number, SIGNIFICANT(scalar, type));                         \
        break;                                                                                     \
    }
            SCALARS
#undef X
        case NONE:
            break;
        }
    }
}

// What no integer explains becomes a number that no program uses.
Value load(const Item *item, const char *at)
{
    Value value = {{0, 0}};
    for (int i = 0; i < 2; i++) {
        switch (item->scalars[i]) {
#define X(scalar, type)                                                                            \
    case scalar: {                                                                                 \
        type number;                                                                               \
        memcpy(&number, at + item->offsets[i], sizeof number);                                     \
        bool fits = scalar < F32 || ((double)number > -9e18 && (double)number < 9e18);             \
        value.part[i] = fits && (type)(int64_t)number == number ? (int64_t)number : INT64_MIN;     \
        break;                                                                                     \
    }
            SCALARS
#undef X
        case NONE:
            break;
        }
    }
    return value;
}

bool is_defined(int op, int item)
{
    bool is_integer = item < BOOL, is_real = item >= FLOAT && item <= LONG_DOUBLE;
    if (op <= PROD)
        return item != BOOL && item <= LONG_DOUBLE_COMPLEX;
    if (op <= MIN)
        return is_integer || is_real;
    if (op <= LXOR)
        return is_integer || item == BOOL;
    if (op <= BXOR)
        return is_integer;
    if (op <= MINLOC)
        return item >= TWO_INT && item < PADDED;
    return op < ADD || item != BOOL;
}

// The bits of a magnitude.
static int bits_of(Scalar scalar)
{
    static const int BITS[] = {0, 7, 8, 15, 16, 31, 32, 63, 64, 1, 24, 53, 53};
    return BITS[scalar];
}

static bool is_signed(Scalar scalar)
{
    return scalar == I8 || scalar == I16 || scalar == I32 || scalar == I64 || scalar >= F32;
}

static int64_t number(Scalar scalar, uint64_t random, int bits)
{
    int64_t magnitude = bits > 0 ? random >> (64 - bits) : 0;
    return is_signed(scalar) && random & 1 ? -magnitude : magnitude;
}

static uint64_t begin_values(Values *values, const Step *step, uint64_t key, long items)
{
    values->length = items < PERIOD ? items : PERIOD;
    return mix(mix(step->salt, step->call), key);
}

void make_data(Values *values, const Step *step, uint64_t key, long items)
{
    const Scalar *scalars = ITEMS[step->item].scalars;
    key = begin_values(values, step, key, items);
    for (int i = 0; i < values->length; i++)
        for (int j = 0; j < 2; j++)
            values->at[i].part[j] =
                scalars[j] ? number(scalars[j], mix(key, 2 * i + j), bits_of(scalars[j])) : 0;
}

static int64_t operand(int op, Scalar scalar, uint64_t random, int part, int turn, int total)
{
    int bits = bits_of(scalar), die = random >> 8 & 0xffff;
    switch (op) {
    case SUM:
    case ADD:
        return number(scalar, random, bits - (32 - __builtin_clz(total)));
    case PROD:
        // A factor takes up to three bits, so only some operands are more than a sign.
        if (turn < bits / 3)
            return number(scalar, random, 2) | !part;
        return part ? 0 : is_signed(scalar) && random & 1 ? -1 : 1;
    case LAND:
        return die % (2 * total) ? number(scalar, random, bits) | (scalar == TRUTH) : 0;
    case LOR:
        return die % (2 * total) ? 0 : number(scalar, random, bits);
    case LXOR:
        return die % 2 ? 0 : number(scalar, random, bits);
    case MAXLOC:
    case MINLOC:
        // Ties are common.
        return number(scalar, random, part || die % 2 ? bits : 1);
    case COMPOSE:
        return MODULUS + die % (MODULUS * (MODULUS - 1));
    default:
        return number(scalar, random, bits);
    }
}

void make_operand(Values *values, const Step *step, uint64_t key, long items, int index, int total)
{
    const Scalar *scalars = ITEMS[step->item].scalars;
    key = mix(begin_values(values, step, key, items), index);
    for (int i = 0; i < values->length; i++) {
        int turn = (index + i) % total;
        for (int j = 0; j < 2; j++)
            values->at[i].part[j] =
                scalars[j] ? operand(step->op, scalars[j], mix(key, 2 * i + j), j, turn, total) : 0;
    }
}

static bool is_less(const Item *item, int64_t a, int64_t b)
{
    return item->scalars[0] == U64 ? (uint64_t)a < (uint64_t)b : a < b;
}

static int64_t compose(int64_t f, int64_t g)
{
    int64_t slope = f / MODULUS * (g / MODULUS), offset = f / MODULUS * (g % MODULUS) + f;
    return slope % MODULUS * MODULUS + offset % MODULUS;
}

static Value apply(int op, const Item *item, Value left, Value right)
{
    int64_t a = left.part[0], b = left.part[1], c = right.part[0], d = right.part[1];
    switch (op) {
    case SUM:
    case ADD:
        return (Value){{(uint64_t)a + c, (uint64_t)b + d}};
    case PROD:
        return (Value){{a * c - b * d, a * d + b * c}};
    case MAX:
        return is_less(item, a, c) ? right : left;
    case MIN:
        return is_less(item, a, c) ? left : right;
    case LAND:
        return (Value){{a && c}};
    case LOR:
        return (Value){{a || c}};
    case LXOR:
        return (Value){{!a != !c}};
    case BAND:
        return (Value){{a & c}};
    case BOR:
        return (Value){{a | c}};
    case BXOR:
        return (Value){{a ^ c}};
    case MAXLOC:
    case KEEP_LARGER:
        return a > c || (a == c && b < d) ? left : right;
    case MINLOC:
        return a < c || (a == c && b < d) ? left : right;
    case REPLACE:
        return right;
    case COMPOSE:
        return (Value){{compose(a, c), compose(b, d)}};
    default:
        return left;
    }
}

void combine(Values *left, const Step *step, const Values *right)
{
    for (int i = 0; i < left->length; i++)
        left->at[i] = apply(step->op, &ITEMS[step->item], left->at[i], right->at[i]);
}

// Does what compiled code may: it relies on alignment, and assigns whole structs.
static void apply_for_library(int op, const char *in, char *in_out, int count, MPI_Datatype handle)
{
    const Type *type = type_with_handle(handle);
    const Item *item = type->item;
    if (count > 0 && ((uintptr_t)in | (uintptr_t)in_out) % item->alignment)
        fail(NULL, "an operation was given %p and %p for items that are aligned to %d bytes",
             (void *)in, (void *)in_out, item->alignment);
    for (int element = 0; element < count; element++) {
        for (int i = 0; i < type->items; i++) {
            ptrdiff_t at = element * type->extent + type->offsets[i];
            Value result = apply(op, item, load(item, in + at), load(item, in_out + at));
            if (op <= KEEP_FIRST && type->owns_padding)
                memmove(in_out + at, in + at, item->extent);
            store(item, in_out + at, result);
        }
    }
}

#define USER_FUNCTION(name, op)                                                                    \
    static void name(void *in, void *in_out, int *count, MPI_Datatype *type)                       \
    {                                                                                              \
        apply_for_library(op, in, in_out, *count, *type);                                          \
    }
USER_FUNCTION(user_keep_larger, KEEP_LARGER)
USER_FUNCTION(user_keep_first, KEEP_FIRST)
USER_FUNCTION(user_add, ADD)
USER_FUNCTION(user_compose, COMPOSE)

MPI_Op op_handle(int op)
{
    const MPI_Op built_in[] = {MPI_SUM,    MPI_PROD,   MPI_MAX,     MPI_MIN,  MPI_LAND,
                               MPI_LOR,    MPI_LXOR,   MPI_BAND,    MPI_BOR,  MPI_BXOR,
                               MPI_MAXLOC, MPI_MINLOC, MPI_REPLACE, MPI_NO_OP};
    MPI_User_function *const functions[] = {user_keep_larger, user_keep_first, user_add,
                                            user_compose};
    if (op < KEEP_LARGER)
        return built_in[op];
    if (!is_made[op])
        MPI_Op_create(functions[op - KEEP_LARGER], op == KEEP_LARGER || op == ADD, &user_ops[op]);
    is_made[op] = true;
    return user_ops[op];
}

void free_ops(void)
{
    for (int op = KEEP_LARGER; op < OP_END; op++) {
        if (is_made[op])
            MPI_Op_free(&user_ops[op]);
        is_made[op] = false;
    }
}
