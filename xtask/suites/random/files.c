// Files. Each rank writes its part of a file, and reads the next rank's. The file starts as a
// guarded buffer, and is compared with its image without the library's help.
#include "random.h"

#include <fcntl.h>
#include <unistd.h>

typedef struct {
    Work *work;
    const Step *step;
    const Comm *comm;
    char name[32];
    // The ranks' parts lie in turns, in pieces of `piece` elements. A turn takes `stride` elements.
    const Type *type;
    int piece, stride;
    // Where the first element lies.
    MPI_Offset start;
} File;

static bool shares_pointer(const Step *step)
{
    return step->write >= ORDERED;
}

static long items_of(const File *file, int rank)
{
    int count = file->step->count, choices[] = {count, count, count, count / 2, 0};
    return (long)unit_of(file->step) * choices[detail(file->step, 'c', rank, 0, 5)];
}

// Piece `index` of a rank's part, which is empty past the end.
static Block piece_of(const File *file, int rank, int index)
{
    Block block = block_of(file->type, items_of(file, rank));
    long first = (long)rank * file->piece + (long)index * file->stride;
    if (shares_pointer(file->step)) {
        first = 0;
        for (int other = 0; other < rank; other++)
            first += items_of(file, other) / file->type->items;
    }
    int left = block.count - index * file->piece;
    block.count = left < 0 ? 0 : left < file->piece ? left : file->piece;
    block.at = first * file->type->extent;
    return block;
}

static MPI_File open_with_view(const File *file, int mode, int rank)
{
    const Step *step = file->step;
    static const char *const HINTS[][3] = {{"collective_buffering", "true", "false"},
                                           {"cb_buffer_size", "1000", "65536"},
                                           {"cb_nodes", "1", "2"},
                                           {"muster_file_mapping", "true", "false"}};
    MPI_Info info;
    MPI_Info_create(&info);
    for (int i = 0; i < 4; i++) {
        int choice = detail(step, 'h', i, mode, 4);
        if (choice == 1 || choice == 2)
            MPI_Info_set(info, HINTS[i][0], HINTS[i][choice]);
    }
    MPI_File handle;
    MPI_File_open(file->comm->handle, file->name, mode, info, &handle);
    MPI_Info_free(&info);
    if (detail(step, 'm', mode, 0, 4) == 1)
        MPI_File_set_atomicity(handle, 1);
    MPI_Datatype item = type_of(step, PLAIN)->handle, piece, tile;
    if (shares_pointer(step)) {
        MPI_File_set_view(handle, file->start, item, file->type->handle, "native", MPI_INFO_NULL);
        return handle;
    }
    MPI_Type_contiguous(file->piece, file->type->handle, &piece);
    MPI_Type_create_resized(piece, 0, file->stride * file->type->extent, &tile);
    MPI_Type_commit(&tile);
    MPI_File_set_view(handle, file->start + piece_of(file, rank, 0).at, item, tile, "native",
                      MPI_INFO_NULL);
    MPI_Type_free(&piece);
    MPI_Type_free(&tile);
    return handle;
}

// Defines a function that makes one access. The persistent form stands for the split collectives.
#define DEFINE_ACCESS(verb)                                                                        \
    static void verb##_once(Work *work, MPI_File file, int way, MPI_Offset at, void *base,         \
                            int count, MPI_Datatype type, MPI_Status *status)                      \
    {                                                                                              \
        int form = work->step->form;                                                               \
        MPI_Request request = MPI_REQUEST_NULL;                                                    \
        if (way == POINTER || way == POINTER_ALL)                                                  \
            MPI_File_seek(file, at, MPI_SEEK_SET);                                                 \
        if (way == AT && form == BLOCKING)                                                         \
            MPI_File_##verb##_at(file, at, base, count, type, status);                             \
        else if (way == AT)                                                                        \
            MPI_File_i##verb##_at(file, at, base, count, type, &request);                          \
        else if (way == POINTER && form == BLOCKING)                                               \
            MPI_File_##verb(file, base, count, type, status);                                      \
        else if (way == POINTER)                                                                   \
            MPI_File_i##verb(file, base, count, type, &request);                                   \
        else if (way == SHARED_POINTER && form == BLOCKING)                                        \
            MPI_File_##verb##_shared(file, base, count, type, status);                             \
        else if (way == SHARED_POINTER)                                                            \
            MPI_File_i##verb##_shared(file, base, count, type, &request);                          \
        else if (way == AT_ALL && form == BLOCKING)                                                \
            MPI_File_##verb##_at_all(file, at, base, count, type, status);                         \
        else if (way == AT_ALL && form == NONBLOCKING)                                             \
            MPI_File_i##verb##_at_all(file, at, base, count, type, &request);                      \
        else if (way == AT_ALL)                                                                    \
            MPI_File_##verb##_at_all_begin(file, at, base, count, type),                           \
                MPI_File_##verb##_at_all_end(file, base, status);                                  \
        else if (way == POINTER_ALL && form == BLOCKING)                                           \
            MPI_File_##verb##_all(file, base, count, type, status);                                \
        else if (way == POINTER_ALL && form == NONBLOCKING)                                        \
            MPI_File_i##verb##_all(file, base, count, type, &request);                             \
        else if (way == POINTER_ALL)                                                               \
            MPI_File_##verb##_all_begin(file, base, count, type),                                  \
                MPI_File_##verb##_all_end(file, base, status);                                     \
        else if (form == BLOCKING)                                                                 \
            MPI_File_##verb##_ordered(file, base, count, type, status);                            \
        else                                                                                       \
            MPI_File_##verb##_ordered_begin(file, base, count, type),                              \
                MPI_File_##verb##_ordered_end(file, base, status);                                 \
        if (request != MPI_REQUEST_NULL)                                                           \
            MPI_Wait(&request, status);                                                            \
    }
DEFINE_ACCESS(read)
DEFINE_ACCESS(write)

// Moves the part of `owner`, in one access or in two with the later half first.
static void transfer(File *file, bool writes, int owner)
{
    const Step *step = file->step;
    int way = writes ? step->write : step->read;
    Block block = block_of(type_of(step, step->layout), items_of(file, owner));
    Buffer *buffer = buffer_for(file->work, writes ? "written" : "read", block);
    Values values;
    make_data(&values, step, owner, items_in(block));
    put(buffer, writes ? BOTH : IMAGE, block, &values, 0);
    int mode = detail(step, 'o', writes, 0, 2) ? writes ? MPI_MODE_WRONLY : MPI_MODE_RDONLY
                                               : MPI_MODE_RDWR;
    MPI_File handle = open_with_view(file, mode, owner);
    int parts = shares_pointer(step) ? 1 : 1 + detail(step, 'p', writes, 0, 2);
    // Ranks take turns with the shared pointer, so that the order is known.
    for (int turn = 0; way == SHARED_POINTER && turn < owner; turn++)
        MPI_Barrier(file->comm->handle);
    for (int part = parts - 1; part >= 0; part--) {
        int first = part * block.count / parts, count = (part + 1) * block.count / parts - first,
            moved;
        MPI_Status status = {0};
        (writes ? write_once : read_once)(file->work, handle, way, first * block.type->items,
                                          buffer->base + first * block.type->extent, count,
                                          block.type->handle, &status);
        MPI_Get_count(&status, block.type->handle, &moved);
        if (moved != count)
            fail(step, "the status counts %d elements, not %d", moved, count);
    }
    for (int turn = owner; way == SHARED_POINTER && turn < file->comm->size; turn++)
        MPI_Barrier(file->comm->handle);
    MPI_File_close(&handle);
    MPI_Barrier(file->comm->handle);
}

// Writes a file that is all guard and gaps, and returns it with the image of what it will hold.
static Buffer *create(File *file)
{
    Span span = {0, 0};
    for (int rank = 0; rank < file->comm->size; rank++) {
        int elements = items_of(file, rank) / file->type->items;
        span = cover(span, piece_of(file, rank, elements ? (elements - 1) / file->piece : 0));
    }
    Buffer *buffer = new_buffer(file->work, "file", span);
    for (int rank = 0; rank < file->comm->size; rank++) {
        Values values;
        make_data(&values, file->step, rank, items_of(file, rank));
        Block block;
        for (int i = 0; (block = piece_of(file, rank, i)).count; i++)
            put(buffer, IMAGE, block, &values, (long)i * file->piece * file->type->items);
    }
    int descriptor = open(file->name, O_WRONLY | O_CREAT | O_TRUNC, 0666);
    if (write(descriptor, buffer->memory, buffer->bytes) != (ssize_t)buffer->bytes ||
        close(descriptor))
        fail(file->step, "cannot write %s", file->name);
    file->start = buffer->base - buffer->memory;
    return buffer;
}

static void compare_and_remove(const File *file, Buffer *buffer)
{
    int descriptor = open(file->name, O_RDONLY);
    char more;
    if (read(descriptor, buffer->memory, buffer->bytes) != (ssize_t)buffer->bytes ||
        read(descriptor, &more, 1) != 0)
        fail(file->step, "the file is no longer %zu bytes long", buffer->bytes);
    close(descriptor);
    check_buffer(buffer, file->step);
    unlink(file->name);
}

void run_file(const Step *step)
{
    const Comm *comm = comm_of(step);
    File file = {.work = begin_work(step), .step = step, .comm = comm};
    snprintf(file.name, sizeof file.name, "file-%d", comm->members[0]);
    file.type = type_of(step, step->other_layout);
    int all = unit_of(step) * step->count / file.type->items + 1,
        pieces[] = {all, 1, 3, all / 3 + 1};
    file.piece = pieces[shares_pointer(step) ? 0 : detail(step, 'b', 0, 0, 4)];
    file.stride = comm->size * file.piece + detail(step, 'g', 0, 0, 2);
    Buffer *contents = comm->rank == 0 ? create(&file) : NULL;
    MPI_Bcast(&file.start, 1, MPI_OFFSET, 0, comm->handle);
    transfer(&file, true, comm->rank);
    transfer(&file, false, shares_pointer(step) ? comm->rank : (comm->rank + 1) % comm->size);
    if (contents)
        compare_and_remove(&file, contents);
    end_work(file.work);
}
