// Packs with one layout and unpacks with the other. The forms that do not block stand for
// external32.
#include "random.h"

void run_pack(const Step *step)
{
    Work *work = begin_work(step);
    long items = (long)unit_of(step) * step->count;
    Block out = block_of(type_of(step, step->layout), items);
    Block in = block_of(type_of(step, step->other_layout), items);
    Buffer *from = buffer_for(work, "send", out), *to = buffer_for(work, "receive", in);
    Values values;
    make_data(&values, step, world_rank, items);
    put(from, BOTH, out, &values, 0);
    put(to, IMAGE, in, &values, 0);
    to->computed = in;
    to->defined = items;

    MPI_Aint start = detail(step, 's', 0, 0, 9), room, packed = start, unpacked = start;
    MPI_Count native_room;
    if (step->form == BLOCKING)
        MPI_Pack_size_c(out.count, out.type->handle, MPI_COMM_WORLD, &native_room),
            room = native_room;
    else
        MPI_Pack_external_size("external32", out.count, out.type->handle, &room);
    room += start;
    Buffer *between = new_buffer(work, "packed", (Span){0, room});
    if (step->form == BLOCKING) {
        int written = start, read = start;
        MPI_Pack(from->base, out.count, out.type->handle, between->base, room, &written,
                 MPI_COMM_WORLD);
        MPI_Unpack(between->base, written, &read, to->base, in.count, in.type->handle,
                   MPI_COMM_WORLD);
        packed = written, unpacked = read;
    } else {
        MPI_Pack_external("external32", from->base, out.count, out.type->handle, between->base,
                          room, &packed);
        MPI_Unpack_external("external32", between->base, packed, &unpacked, to->base, in.count,
                            in.type->handle);
    }
    if (packed < start || packed > room || unpacked != packed)
        fail(step, "packing ended at %ld of %ld, and unpacking at %ld", (long)packed, (long)room,
             (long)unpacked);
    accept_bytes(between, start, packed - start);
    end_work(work);
}
