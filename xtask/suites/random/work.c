// Steps in progress: their buffers and requests, and the ways to complete those.
#include "random.h"

static Work *deferred[MOST_STEPS];
static int deferred_count;

Work *begin_work(const Step *step)
{
    Work *work = allocate(sizeof *work);
    work->step = step;
    work->buffers = NULL;
    work->request_count = 0;
    return work;
}

Buffer *new_buffer(Work *work, const char *name, Span span)
{
    Buffer *buffer = allocate(sizeof *buffer);
    *buffer = (Buffer){.name = name, .next = work->buffers};
    place_buffer(buffer, work->step, span, allocate(guarded_size(work->step, span)));
    return work->buffers = buffer;
}

Buffer *buffer_for(Work *work, const char *name, Block block)
{
    return new_buffer(work, name, cover((Span){0, 0}, block));
}

MPI_Request *new_request(Work *work)
{
    if (work->request_count == MOST_REQUESTS)
        fail(work->step, "the step needs more than %d requests", MOST_REQUESTS);
    work->envelopes[work->request_count].type = NULL;
    return &work->requests[work->request_count++];
}

void check_status(const Step *step, const MPI_Status *status, struct Envelope envelope)
{
    if (!envelope.type)
        return;
    int count;
    MPI_Get_count(status, envelope.type->handle, &count);
    if (status->MPI_SOURCE != envelope.source || status->MPI_TAG != envelope.tag ||
        count != envelope.count)
        fail(step, "a status has source %d, tag %d and count %d, not %d, %d and %d",
             status->MPI_SOURCE, status->MPI_TAG, count, envelope.source, envelope.tag,
             envelope.count);
}

// Makes one call, and returns how many requests it completed. `done` have been completed before.
static int complete_some(Work *work, int done, int *indices, MPI_Status *statuses)
{
    int count = work->request_count, completed = 0, flag = 1;
    MPI_Request *requests = work->requests;
    for (int i = 0; i < count; i++)
        indices[i] = done + i;
    switch (work->step->completion) {
    case WAIT:
        MPI_Wait(&requests[done], statuses);
        return 1;
    case WAITALL:
        MPI_Waitall(count, requests, statuses);
        return count;
    case WAITANY:
        MPI_Waitany(count, requests, indices, statuses);
        return 1;
    case WAITSOME:
        MPI_Waitsome(count, requests, &completed, indices, statuses);
        return completed;
    case TEST:
        MPI_Test(&requests[done], &flag, statuses);
        return flag;
    case TESTALL:
        MPI_Testall(count, requests, &flag, statuses);
        return flag ? count : 0;
    case TESTANY:
        MPI_Testany(count, requests, indices, &flag, statuses);
        return flag;
    case TESTSOME:
        MPI_Testsome(count, requests, &completed, indices, statuses);
        return completed;
    default:
        MPI_Request_get_status(requests[done], &flag, statuses);
        if (flag)
            MPI_Wait(&requests[done], MPI_STATUS_IGNORE);
        return flag;
    }
}

void complete_requests(Work *work)
{
    int indices[MOST_REQUESTS], kept = 0;
    MPI_Status statuses[MOST_REQUESTS];
    bool is_done[MOST_REQUESTS] = {false};
    for (int done = 0; done < work->request_count;) {
        int completed = complete_some(work, done, indices, statuses);
        if (completed < 0)
            fail(work->step, "no request is active, but only %d have completed", done);
        for (int i = 0; i < completed; i++, done++) {
            int index = indices[i];
            if (index < 0 || index >= work->request_count || is_done[index])
                fail(work->step, "request %d, which was not active, has completed", index);
            is_done[index] = true;
            check_status(work->step, &statuses[i], work->envelopes[index]);
        }
    }
    for (int i = 0; i < work->request_count; i++) {
        if (work->requests[i] != MPI_REQUEST_NULL) {
            work->envelopes[kept] = work->envelopes[i];
            work->requests[kept++] = work->requests[i];
        }
    }
    work->request_count = kept;
}

static void complete_and_check(Work *work)
{
    complete_requests(work);
    for (Buffer *buffer = work->buffers; buffer; buffer = buffer->next)
        check_buffer(buffer, work->step);
}

void end_round(Work *work, int round)
{
    if (round < work->step->repeat)
        complete_and_check(work);
}

void end_work(Work *work)
{
    deferred[deferred_count++] = work;
    if (!work->step->defer)
        end_deferred_work();
}

void end_deferred_work(void)
{
    while (deferred_count) {
        // Each rank has its own order.
        int index = detail(deferred[0]->step, 'o', world_rank, deferred_count, deferred_count);
        Work *work = deferred[index];
        deferred[index] = deferred[--deferred_count];
        complete_and_check(work);
        for (int i = 0; i < work->request_count; i++)
            MPI_Request_free(&work->requests[i]);
        while (work->buffers) {
            Buffer *buffer = work->buffers;
            work->buffers = buffer->next;
            free(buffer->memory);
            free(buffer->image);
            free(buffer);
        }
        free(work);
    }
}
