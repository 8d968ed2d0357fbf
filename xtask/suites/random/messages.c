// Point-to-point messages. All ranks go through one list of them in order, so the first that is not
// complete always has both of its ends waiting for it, and nothing relies on buffering.
#include "random.h"

enum { MOST_MESSAGES = 12, MOST_PARTITIONS = 5 };

// This rank's view of a message.
typedef struct {
    bool sends, receives;
    int from, to, tag;
    Block out, in;
    Buffer *source, *target;
    MPI_Request *send, *receive;
} Message;

// A tag that no other outstanding message has. Programs end with a barrier, so it may wrap.
static int fresh_tag(void)
{
    static int last;
    return last = last % 32767 + 1;
}

static void prepare(Work *work, Message *message, long items, int slack)
{
    const Step *step = work->step;
    message->out = block_of(type_of(step, step->layout), items);
    message->in = block_of(type_of(step, step->other_layout), items);
    if (message->sends)
        message->source = buffer_for(work, "send", message->out);
    if (message->receives)
        message->target =
            buffer_for(work, "receive", (Block){message->in.type, message->in.count + slack, 0});
}

static void fill(const Step *step, const Message *message, uint64_t sent, uint64_t received)
{
    Values values;
    if (message->sends) {
        make_data(&values, step, sent, items_in(message->out));
        put(message->source, BOTH, message->out, &values, 0);
    }
    if (message->receives) {
        make_data(&values, step, received, items_in(message->in));
        put(message->target, IMAGE, message->in, &values, 0);
    }
}

static struct Envelope envelope_of(const Message *message)
{
    return (struct Envelope){message->in.type, message->from, message->tag, message->in.count};
}

static MPI_Request *new_receive(Work *work, const Message *message)
{
    MPI_Request *request = new_request(work);
    work->envelopes[request - work->requests] = envelope_of(message);
    return request;
}

static void send(Work *work, Message *message, int form, MPI_Comm comm)
{
    int (*const blocking[])(const void *, int, MPI_Datatype, int, int,
                            MPI_Comm) = {MPI_Send, MPI_Ssend, MPI_Bsend, MPI_Rsend};
    int (*const others[][4])(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *) = {
        {MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Irsend},
        {MPI_Send_init, MPI_Ssend_init, MPI_Bsend_init, MPI_Rsend_init}};
    int mode = work->step->call - SEND, count = message->out.count;
    MPI_Datatype type = message->out.type->handle;
    if (form == BLOCKING)
        blocking[mode](message->source->base, count, type, message->to, message->tag, comm);
    else if (form == NONBLOCKING || !message->send)
        others[form - NONBLOCKING][mode](message->source->base, count, type, message->to,
                                         message->tag, comm, message->send = new_request(work));
    if (form == PERSISTENT)
        MPI_Start(message->send);
}

static void receive(Work *work, Message *message, int form, int match, int slack, MPI_Comm comm)
{
    const Step *step = work->step;
    int from = match == ANY_SOURCE ? MPI_ANY_SOURCE : message->from;
    int tag = match == ANY_TAG ? MPI_ANY_TAG : message->tag, found = 0;
    int count = message->in.count + slack;
    MPI_Datatype type = message->in.type->handle;
    void *base = message->target->base;
    MPI_Status status;
    MPI_Message matched;
    if (match == PROBE)
        MPI_Probe(from, MPI_ANY_TAG, comm, &status);
    if (match == MPROBE)
        MPI_Mprobe(from, tag, comm, &matched, &status);
    while (match == IPROBE && !found)
        MPI_Iprobe(from, tag, comm, &found, &status);
    while (match == IMPROBE && !found)
        MPI_Improbe(from, MPI_ANY_TAG, comm, &found, &matched, &status);
    if (match >= PROBE)
        check_status(step, &status, envelope_of(message));

    if (form == BLOCKING) {
        if (match >= MPROBE)
            MPI_Mrecv(base, count, type, &matched, &status);
        else
            MPI_Recv(base, count, type, from, tag, comm, &status);
        check_status(step, &status, envelope_of(message));
    } else if (match >= MPROBE) {
        MPI_Imrecv(base, count, type, &matched, new_receive(work, message));
    } else if (form == NONBLOCKING) {
        MPI_Irecv(base, count, type, from, tag, comm, new_receive(work, message));
    } else {
        if (!message->receive)
            MPI_Recv_init(base, count, type, from, tag, comm,
                          message->receive = new_receive(work, message));
        MPI_Start(message->receive);
    }
}

static Message pick_message(const Step *step, const Comm *comm, int index)
{
    int side = comm->is_inter ? detail(step, 's', index, 0, 2) : 0;
    bool is_senders_group = side == comm->side;
    int senders = is_senders_group ? comm->size : comm->peer_count;
    int receivers = is_senders_group ? comm->peer_count : comm->size;
    // Two in a row have the same ends, so that they could overtake each other.
    Message message = {.from = (step->root + detail(step, 'f', index / 2, 0, senders)) % senders,
                       .to = (step->root + 1 + detail(step, 't', index / 2, 0, receivers)) %
                             receivers};
    message.sends = is_senders_group && message.from == comm->rank;
    message.receives = is_senders_group != comm->is_inter && message.to == comm->rank;
    return message;
}

void run_messages(const Step *step)
{
    const Comm *comm = comm_of(step);
    Work *work = begin_work(step);
    Message messages[MOST_MESSAGES];
    int count = 1 + detail(step, 'n', 0, 0, MOST_MESSAGES), slack = detail(step, 'l', 0, 0, 2);
    int match = step->call == RSEND && step->match >= PROBE ? EXACT : step->match, room = 0;
    for (int i = 0; i < count; i++) {
        Message *message = &messages[i];
        int choices[] = {step->count, step->count, step->count / 2, 1, 0}, bytes;
        *message = pick_message(step, comm, i);
        message->tag = match == ANY_SOURCE || detail(step, 'u', i, 0, 2) ? fresh_tag() : 0;
        prepare(work, message, (long)unit_of(step) * choices[detail(step, 'c', i, 0, 5)], slack);
        MPI_Pack_size(message->out.count, message->out.type->handle, comm->handle, &bytes);
        room += message->sends ? bytes + MPI_BSEND_OVERHEAD : 0;
    }
    Buffer *attached =
        step->call == BSEND && room ? new_buffer(work, "attached", (Span){0, room}) : NULL;
    // A receive of a matched message has no persistent form.
    int form = step->form == PERSISTENT && match >= MPROBE ? NONBLOCKING : step->form;

    for (int round = 0; round <= step->repeat; end_round(work, round++)) {
        if (attached)
            MPI_Buffer_attach(attached->base, room);
        for (int i = 0; i < count; i++) {
            fill(step, &messages[i], mix(i, round), mix(i, round));
            if (step->call == RSEND && messages[i].receives)
                receive(work, &messages[i], form ? form : NONBLOCKING, match, slack, comm->handle);
        }
        if (step->call == RSEND)
            MPI_Barrier(comm->handle);
        for (int i = 0; i < count; i++) {
            Message *message = &messages[i];
            bool would_block = form == BLOCKING && message->receives && step->call <= SSEND;
            if (message->sends)
                send(work, message, would_block ? NONBLOCKING : form, comm->handle);
            if (message->receives && step->call != RSEND)
                receive(work, message, form, match, slack, comm->handle);
        }
        if (attached) {
            void *detached;
            int size;
            MPI_Buffer_detach(&detached, &size);
            if (detached != attached->base || size != room)
                fail(step, "another buffer was detached than was attached");
            accept_bytes(attached, 0, room);
        }
    }
    end_work(work);
}

// Each rank sends to one and receives from one. Ranks beyond an intercommunicator's smaller group
// do neither.
static Message pick_shift(const Step *step, const Comm *comm)
{
    int size = comm->size < comm->peer_count ? comm->size : comm->peer_count;
    int distance = (step->root + 1) % size;
    bool takes_part = comm->rank < size;
    return (Message){.sends = takes_part,
                     .receives = takes_part,
                     .from = (comm->rank + size - distance) % size,
                     .to = (comm->rank + distance) % size};
}

void run_sendrecv(const Step *step)
{
    const Comm *comm = comm_of(step);
    Work *work = begin_work(step);
    Message message = pick_shift(step, comm);
    prepare(work, &message, (long)unit_of(step) * step->count, 0);
    if (step->in_place)
        message.source = message.target, message.out = message.in;
    for (int round = 0; message.sends && round <= step->repeat; end_round(work, round++)) {
        fill(step, &message, mix(world_rank, round), mix(comm->peers[message.from], round));
        MPI_Status status;
#define OUT message.source->base, message.out.count, message.out.type->handle, message.to, 0
#define IN message.target->base, message.in.count, message.in.type->handle
#define FROM message.from, 0, comm->handle
        if (step->form != BLOCKING && step->in_place)
            MPI_Isendrecv_replace(OUT, FROM, new_receive(work, &message));
        else if (step->form != BLOCKING)
            MPI_Isendrecv(OUT, IN, FROM, new_receive(work, &message));
        else if (step->in_place)
            MPI_Sendrecv_replace(OUT, FROM, &status);
        else
            MPI_Sendrecv(OUT, IN, FROM, &status);
        if (step->form == BLOCKING)
            check_status(step, &status, envelope_of(&message));
    }
    end_work(work);
}

void run_partitioned(const Step *step)
{
    const Comm *comm = comm_of(step);
    Work *work = begin_work(step);
    Message message = pick_shift(step, comm);
    int sent = 1 + detail(step, 'p', 0, 0, MOST_PARTITIONS);
    int received = detail(step, 'p', 1, 0, 2) ? sent : 1;
    prepare(work, &message, (long)unit_of(step) * step->count * sent, 0);
    if (message.sends) {
        MPI_Precv_init(message.target->base, received, message.in.count / received,
                       message.in.type->handle, message.from, 0, comm->handle, MPI_INFO_NULL,
                       new_request(work));
        MPI_Psend_init(message.source->base, sent, message.out.count / sent,
                       message.out.type->handle, message.to, 0, comm->handle, MPI_INFO_NULL,
                       message.send = new_request(work));
    }
    for (int round = 0; message.sends && round <= step->repeat; end_round(work, round++)) {
        fill(step, &message, mix(world_rank, round), mix(comm->peers[message.from], round));
        MPI_Startall(2, work->requests);
        for (int i = 0, first = detail(step, 'p', 2, round, sent); i < sent; i++)
            MPI_Pready((first + i) % sent, *message.send);
    }
    end_work(work);
}

// The root takes messages from all others with both wildcards. Each sender's come in order.
void run_funnel(const Step *step)
{
    const Comm *comm = comm_of(step);
    Work *work = begin_work(step);
    int root = step->root % comm->size, each = step->repeat + 1, next[MOST_RANKS] = {0};
    Message message = {.sends = comm->rank != root, .receives = comm->rank == root};
    prepare(work, &message, (long)unit_of(step) * step->count, 0);
    // An earlier receive from any source takes its own message, which must not come after these.
    end_deferred_work();
    MPI_Barrier(comm->handle);
    for (int i = 0; message.sends && i < each; i++) {
        fill(step, &message, mix(comm->rank, i), 0);
        MPI_Send(message.source->base, message.out.count, message.out.type->handle, root, i,
                 comm->handle);
    }
    for (int i = 0; message.receives && i < each * (comm->size - 1); i++) {
        MPI_Status status;
        MPI_Recv(message.target->base, message.in.count, message.in.type->handle, MPI_ANY_SOURCE,
                 MPI_ANY_TAG, comm->handle, &status);
        message.from = status.MPI_SOURCE;
        if (message.from < 0 || message.from >= comm->size || next[message.from] == each)
            fail(step, "a message came from %d, which sent no more", message.from);
        message.tag = next[message.from]++;
        check_status(step, &status, envelope_of(&message));
        fill(step, &message, 0, mix(message.from, message.tag));
        check_buffer(message.target, step);
    }
    // Nor may a later step's message come before them.
    MPI_Barrier(comm->handle);
    end_work(work);
}
