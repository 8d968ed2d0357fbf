// Guarded memory. Comparing all of it with its image checks results, inputs, gaps and guards at
// once.
#include "random.h"

#include <inttypes.h>

enum { GUARD_BYTES = 256, LINE_BYTES = 64 };

Block block_of(const Type *type, long items)
{
    return (Block){type, items / type->items, 0};
}

long items_in(Block block)
{
    return block.count ? (long)block.count * block.type->items : 0;
}

static ptrdiff_t place_of(Block block, long index)
{
    const Type *type = block.type;
    return block.at + index / type->items * type->extent + type->offsets[index % type->items];
}

Span cover(Span span, Block block)
{
    for (int i = 0; block.count && i < 2 * block.type->items; i++) {
        // The items of the first element and of the last.
        ptrdiff_t at = place_of(block, i % 2 ? items_in(block) - 1 - i / 2 : i / 2);
        if (at < span.low)
            span.low = at;
        if (at + block.type->item->extent > span.high)
            span.high = at + block.type->item->extent;
    }
    return span;
}

size_t guarded_size(const Step *step, Span span)
{
    return span.high - span.low + 2 * GUARD_BYTES + LINE_BYTES + ITEMS[step->item].alignment;
}

// `memory` has `guarded_size` bytes. The base is aligned as its items need, and often no better.
void place_buffer(Buffer *buffer, const Step *step, Span span, char *memory)
{
    static unsigned serial;
    int alignment = ITEMS[step->item].alignment;
    buffer->bytes = guarded_size(step, span);
    buffer->memory = memory;
    buffer->image = allocate(buffer->bytes);
    char *low = memory + GUARD_BYTES + detail(step, 'a', world_rank, *buffer->name, LINE_BYTES);
    buffer->base = low + -(uintptr_t)low % alignment - span.low;
    // Each buffer has its own filling, so that a gap that is copied is seen.
    int filling = 0x80 | (serial++ + 37 * world_rank);
    memset(buffer->memory, filling, buffer->bytes);
    memset(buffer->image, filling, buffer->bytes);
}

static char *image_base(const Buffer *buffer)
{
    return buffer->image + (buffer->base - buffer->memory);
}

static void put_at(char *base, Block block, const Values *values, long first)
{
    const Type *type = block.type;
    int next = first % PERIOD;
    for (int element = 0; element < block.count; element++) {
        char *at = base + block.at + element * type->extent;
        for (int i = 0; i < type->items; i++) {
            store(type->item, at + type->offsets[i], values->at[next]);
            next = next + 1 == PERIOD ? 0 : next + 1;
        }
    }
}

void put(Buffer *buffer, int where, Block block, const Values *values, long first)
{
    if (where & MEMORY)
        put_at(buffer->base, block, values, first);
    if (where & IMAGE)
        put_at(image_base(buffer), block, values, first);
}

void accept_bytes(Buffer *buffer, ptrdiff_t at, size_t count)
{
    memcpy(image_base(buffer) + at, buffer->base + at, count);
}

// Compares computed items by value, as a zero has two signs and a long double has unused bytes.
void check_computed(Buffer *buffer, const Step *step)
{
    for (long index = 0; index < items_in(buffer->computed); index++) {
        const Item *item = buffer->computed.type->item;
        ptrdiff_t at = place_of(buffer->computed, index);
        char *actual = buffer->base + at, *image = image_base(buffer) + at;
        Value got = load(item, actual), wanted = load(item, image);
        if (index < buffer->defined && memcmp(&got, &wanted, sizeof got))
            fail(step,
                 "item %ld of the %s buffer is (%" PRId64 ", %" PRId64 "), not (%" PRId64
                 ", %" PRId64 ")",
                 index, buffer->name, got.part[0], got.part[1], wanted.part[0], wanted.part[1]);
        // The library may let an operation that assigns whole structs work in this buffer.
        if (step->op == KEEP_LARGER || step->op == KEEP_FIRST)
            memcpy(image, actual, item->extent);
        for (int i = 0; i < 2; i++)
            memcpy(image + item->offsets[i], actual + item->offsets[i],
                   scalar_size(item->scalars[i]));
    }
}

void check_buffer(Buffer *buffer, const Step *step)
{
    if (!memcmp(buffer->memory, buffer->image, buffer->bytes))
        return;
    check_computed(buffer, step);
    if (!memcmp(buffer->memory, buffer->image, buffer->bytes))
        return;
    size_t first = 0, wrong = 0;
    for (size_t i = buffer->bytes; i-- > 0;)
        if (buffer->memory[i] != buffer->image[i])
            first = i, wrong++;
    fail(step, "%zu bytes of the %s buffer are wrong; the first, at %td, is 0x%02x and not 0x%02x",
         wrong, buffer->name, buffer->memory + first - buffer->base,
         (unsigned char)buffer->memory[first], (unsigned char)buffer->image[first]);
}
