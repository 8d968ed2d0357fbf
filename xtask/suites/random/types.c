// Datatypes, each with the model's own account of where its items lie.
#include "random.h"

#define ONE(scalar, type) {{scalar, NONE}, {0, 0}, sizeof(type), _Alignof(type)}
#define PAIR(a, b)                                                                                 \
    struct {                                                                                       \
        a first;                                                                                   \
        b second;                                                                                  \
    }
#define TWO(a, a_type, b, b_type)                                                                  \
    {{a, b},                                                                                       \
     {0, offsetof(PAIR(a_type, b_type), second)},                                                  \
     sizeof(PAIR(a_type, b_type)),                                                                 \
     _Alignof(PAIR(a_type, b_type))}

const Item ITEMS[ITEM_END] = {
    [INT32] = ONE(I32, int32_t),
    [INT8] = ONE(I8, int8_t),
    [UINT8] = ONE(U8, uint8_t),
    [INT16] = ONE(I16, int16_t),
    [UINT16] = ONE(U16, uint16_t),
    [UINT32] = ONE(U32, uint32_t),
    [INT64] = ONE(I64, int64_t),
    [UINT64] = ONE(U64, uint64_t),
    [BOOL] = ONE(TRUTH, bool),
    [FLOAT] = ONE(F32, float),
    [DOUBLE] = ONE(F64, double),
    [LONG_DOUBLE] = ONE(F80, long double),
    [FLOAT_COMPLEX] = TWO(F32, float, F32, float),
    [DOUBLE_COMPLEX] = TWO(F64, double, F64, double),
    [LONG_DOUBLE_COMPLEX] = TWO(F80, long double, F80, long double),
    [TWO_INT] = TWO(I32, int, I32, int),
    [SHORT_INT] = TWO(I16, short, I32, int),
    [FLOAT_INT] = TWO(F32, float, I32, int),
    [DOUBLE_INT] = TWO(F64, double, I32, int),
    [LONG_DOUBLE_INT] = TWO(F80, long double, I32, int),
    [PADDED] = TWO(F64, double, I32, int),
    [PADDED_INSIDE] = TWO(I8, int8_t, I64, int64_t),
    [PADDED_IN_FRONT] = {{I32, F64}, {4, 8}, 16, 8},
    [PADDED_LONG_DOUBLE] = TWO(F80, long double, I32, int),
    [ALIGNED_16] = {{F64, I64}, {0, 8}, 16, 16},
    [ALIGNED_32] = {{F80, F80}, {0, 16}, 32, 32},
    [ALIGNED_64] = {{F64, U16}, {0, 8}, 64, 64},
    [ALIGNED_256] = {{I64, F32}, {0, 128}, 256, 256},
};

// In items: where those of one element lie, in the order of the type map, and the extent.
static const struct {
    int items, places[6], extent;
} LAYOUTS[LAYOUT_END] = {
    [PLAIN] = {1, {0}, 1},
    [CONTIGUOUS] = {3, {0, 1, 2}, 3},
    [VECTOR] = {6, {0, 1, 3, 4, 6, 7}, 8},
    [SUBARRAY] = {4, {5, 6, 9, 10}, 12},
    [LONG_VECTOR] = {MOST_ITEMS, {0}, 2 * MOST_ITEMS - 1}, // Every other place.
    [UNORDERED] = {3, {4, 0, 1}, 5},
    [NESTED] = {4, {0, 2, 3, 5}, 6},
    [SPACED] = {1, {0}, 3},
    [SHIFTED] = {1, {2}, 1},
    [INTERLEAVED] = {2, {0, 3}, 2},
    [BACKWARD] = {1, {0}, -1},
    [MIXED] = {12, {0}, 0}, // See `nest`.
};

// Made on first use in each program.
static Type types[3 * MOST_STEPS];
static int type_count;

int scalar_size(Scalar scalar)
{
    static const int SIZES[] = {0, 1, 1, 2, 2, 4, 4, 8, 8, 1, 4, 8, sizeof(long double)};
    return SIZES[scalar];
}

int item_size(const Item *item)
{
    return scalar_size(item->scalars[0]) + scalar_size(item->scalars[1]);
}

int unit_of(const Step *step)
{
    int unit = LAYOUTS[step->layout].items;
    while (unit % LAYOUTS[step->other_layout].items)
        unit += LAYOUTS[step->layout].items;
    return unit;
}

static MPI_Datatype resized(MPI_Datatype old, MPI_Aint lower, MPI_Aint extent)
{
    MPI_Datatype new;
    MPI_Type_create_resized(old, lower, extent, &new);
    MPI_Type_free(&old);
    return new;
}

static MPI_Datatype make_item(int index)
{
    const MPI_Datatype scalars[] = {MPI_DATATYPE_NULL, MPI_INT8_T,  MPI_UINT8_T,  MPI_INT16_T,
                                    MPI_UINT16_T,      MPI_INT32_T, MPI_UINT32_T, MPI_INT64_T,
                                    MPI_UINT64_T,      MPI_C_BOOL,  MPI_FLOAT,    MPI_DOUBLE,
                                    MPI_LONG_DOUBLE};
    const MPI_Datatype pairs[] = {MPI_C_FLOAT_COMPLEX,
                                  MPI_C_DOUBLE_COMPLEX,
                                  MPI_C_LONG_DOUBLE_COMPLEX,
                                  MPI_2INT,
                                  MPI_SHORT_INT,
                                  MPI_FLOAT_INT,
                                  MPI_DOUBLE_INT,
                                  MPI_LONG_DOUBLE_INT};
    const Item *item = &ITEMS[index];
    if (index < PADDED)
        return index < FLOAT_COMPLEX ? scalars[item->scalars[0]] : pairs[index - FLOAT_COMPLEX];
    MPI_Datatype new, fields[] = {scalars[item->scalars[0]], scalars[item->scalars[1]]};
    MPI_Aint offsets[] = {item->offsets[0], item->offsets[1]};
    MPI_Type_create_struct(2, (int[]){1, 1}, offsets, fields, &new);
    // The others have the extent that a compiler gives them.
    return index == PADDED_IN_FRONT || index >= ALIGNED_32 ? resized(new, 0, item->extent) : new;
}

static MPI_Datatype make_layout(int layout, MPI_Datatype item, MPI_Aint extent)
{
    MPI_Datatype new, inner;
    switch (layout) {
    case CONTIGUOUS:
        MPI_Type_contiguous(3, item, &new);
        return new;
    case VECTOR:
        MPI_Type_vector(3, 2, 3, item, &new);
        return new;
    case SUBARRAY:
        MPI_Type_create_subarray(2, (int[]){3, 4}, (int[]){2, 2}, (int[]){1, 1}, MPI_ORDER_C, item,
                                 &new);
        return new;
    case LONG_VECTOR:
        MPI_Type_create_hvector(MOST_ITEMS, 1, 2 * extent, item, &new);
        return new;
    case UNORDERED:
        MPI_Type_indexed(3, (int[]){1, 0, 2}, (int[]){4, 3, 0}, item, &new);
        return new;
    case NESTED:
        MPI_Type_create_indexed_block(2, 1, (int[]){0, 2}, item, &inner);
        MPI_Type_create_struct(3, (int[]){1, 1, 1}, (MPI_Aint[]){0, 3 * extent, 5 * extent},
                               (MPI_Datatype[]){inner, item, item}, &new);
        MPI_Type_free(&inner);
        return new;
    case SPACED:
        MPI_Type_create_resized(item, -extent, 3 * extent, &new);
        return new;
    case SHIFTED:
        MPI_Type_create_hindexed(1, (int[]){1}, (MPI_Aint[]){2 * extent}, item, &new);
        return new;
    case INTERLEAVED:
        MPI_Type_vector(2, 1, 3, item, &new);
        return resized(new, 0, 2 * extent);
    default:
        MPI_Type_create_resized(item, 0, -extent, &new);
        return new;
    }
}

// Replaces a type with `copies` of it, through a constructor that the salt picks.
static void nest(const Step *step, int level, int copies, Type *type)
{
    MPI_Datatype old = type->handle, *new = &type->handle;
    int kind = detail(step, 'K', level, 0, 6),
        stride = (int[]){1, 2, -1, -2}[detail(step, 'S', level, 0, 4)];
    int shift = detail(step, 'H', level, 0, 3) - 1, turn = detail(step, 'T', level, 0, copies);
    int places[3], ones[] = {1, 1, 1};
    MPI_Aint addresses[3];
    if (kind == 0)
        stride = 1;
    for (int i = 0; i < copies; i++) {
        places[i] = kind < 3 ? i * stride : (i + turn) % copies * stride + shift;
        addresses[i] = places[i] * type->extent;
    }
    if (kind == 0)
        MPI_Type_contiguous(copies, old, new);
    else if (kind == 1)
        MPI_Type_vector(copies, 1, stride, old, new);
    else if (kind == 2)
        MPI_Type_create_hvector(copies, 1, stride * type->extent, old, new);
    else if (kind == 3)
        MPI_Type_indexed(copies, ones, places, old, new);
    else if (kind == 4)
        MPI_Type_create_hindexed_block(copies, 1, addresses, old, new);
    else
        MPI_Type_create_struct(copies, ones, addresses, (MPI_Datatype[]){old, old, old}, new);
    if (level > 0)
        MPI_Type_free(&old);
    for (int i = copies * type->items - 1; i >= 0; i--)
        type->offsets[i] = addresses[i / type->items] + type->offsets[i % type->items];
    type->items *= copies;
    type->extent *= (copies - 1) * abs(stride) + 1;
}

static bool is_derived(const Type *type)
{
    return type->item >= &ITEMS[PADDED] || type->layout != PLAIN;
}

const Type *type_of(const Step *step, int layout)
{
    const Item *item = &ITEMS[step->item];
    int salt = layout == MIXED ? step->salt : 0;
    for (int i = 0; i < type_count; i++)
        if (types[i].item == item && types[i].layout == layout && types[i].salt == salt)
            return &types[i];
    MPI_Datatype plain = layout == PLAIN ? make_item(step->item) : type_of(step, PLAIN)->handle;
    Type *type = &types[type_count++];
    *type = (Type){.handle = plain,
                   .item = item,
                   .items = 1,
                   .extent = item->extent,
                   .owns_padding = layout != INTERLEAVED && layout != BACKWARD,
                   .layout = layout,
                   .salt = salt};
    if (layout == MIXED) {
        for (int level = 0; level < 3; level++)
            nest(step, level, level == detail(step, 'L', 0, 0, 3) ? 3 : 2, type);
    } else if (layout != PLAIN) {
        type->handle = make_layout(layout, plain, item->extent);
        type->items = LAYOUTS[layout].items;
        type->extent *= LAYOUTS[layout].extent;
        for (int i = 0; i < type->items; i++)
            type->offsets[i] =
                (layout == LONG_VECTOR ? 2 * i : LAYOUTS[layout].places[i]) * item->extent;
    }
    if (is_derived(type))
        MPI_Type_commit(&type->handle);

    MPI_Aint lower, extent;
    int size;
    MPI_Type_get_extent(type->handle, &lower, &extent);
    MPI_Type_size(type->handle, &size);
    if (extent != type->extent || size != type->items * item_size(type->item))
        fail(step, "the type has size %d and extent %ld", size, (long)extent);
    return type;
}

const Type *type_with_handle(MPI_Datatype handle)
{
    for (int i = 0; i < type_count; i++)
        if (types[i].handle == handle)
            return &types[i];
    fail(NULL, "an operation was given a datatype that the program did not pass");
}

void free_types(void)
{
    for (int i = 0; i < type_count; i++) {
        if (is_derived(&types[i]))
            MPI_Type_free(&types[i].handle);
    }
    type_count = 0;
}
