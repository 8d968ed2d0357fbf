/* solver SEED: iterates a recurrence on a ring of cells while ranks and nodes die at random.
 *
 * Each rank updates a share of the cells, and each step spreads the shares in another way. Whenever
 * MPI reports success, the cells must equal a serial solver's. After an error the survivors shrink,
 * perhaps spawn a replacement, and repeat the step. Rank 0 of the first job and its node are spared
 * for some seeds, and the last rank for the others. Each survivor prints "finished". */
#include <mpi.h>

#include <mpi-ext.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : wrong(__LINE__, #condition))
#define TRY(call)                                                                                  \
    do {                                                                                           \
        int code_ = (call);                                                                        \
        if (code_ != MPI_SUCCESS)                                                                  \
            return code_;                                                                          \
    } while (0)

enum { MOST_CELLS = 1 << 16, MOST_RANKS = 32, MICROSECONDS = 40000, REPLACEMENTS = 2 };
enum { SOUND = 1, RUNNING = 2 };

typedef uint64_t Cell;

static Cell before[MOST_CELLS], after[MOST_CELLS], expected[MOST_CELLS];
static MPI_Comm comm;
static int rank, size, cells, step, counts[MOST_RANKS], starts[MOST_RANKS];
static uint64_t seed;
static volatile pid_t doomed;

static void wrong(int line, const char *condition)
{
    fprintf(stderr, "solver.c:%d: step %d, rank %d of %d: %s\n", line, step, rank, size, condition);
    MPI_Abort(MPI_COMM_WORLD, 99);
}

/* A number below `limit` that depends on the seed and on both keys. */
static uint64_t draw(uint64_t first, uint64_t second, uint64_t limit)
{
    uint64_t bits = (seed + 1) * 0x9e3779b97f4a7c15u + first * 0xd1b54a32d192ed03u + second;
    for (int round = 0; round < 3; round++)
        bits = (bits ^ bits >> 29) * 0xbf58476d1ce4e5b9u;
    return (bits >> 16) % limit;
}

static void update(Cell *to, int first, int count)
{
    for (int i = first; i < first + count; i++)
        to[i] = before[(i + cells - 1) % cells] * 31 + before[(i + 1) % cells] + i + 1;
}

static int by_allgather(void)
{
    return MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_UINT64_T, after, counts, starts, MPI_UINT64_T, comm);
}

static int by_allreduce(void)
{
    return MPI_Allreduce(MPI_IN_PLACE, after, cells, MPI_UINT64_T, MPI_SUM, comm);
}

static int by_reduce(void)
{
    int root = step % size;
    TRY(MPI_Reduce(rank == root ? MPI_IN_PLACE : after, after, cells, MPI_UINT64_T, MPI_SUM, root,
                   comm));
    return MPI_Bcast(after, cells, MPI_UINT64_T, root, comm);
}

/* Waits for all. After an error the peers may never do their part, so it revokes. */
static int finish(int count, MPI_Request *requests)
{
    int first = MPI_SUCCESS, index;
    for (int left = count; left > 0;) {
        int code = MPI_Waitany(count, requests, &index, MPI_STATUS_IGNORE);
        left -= code != MPIX_ERR_PROC_FAILED_PENDING;
        if (code != MPI_SUCCESS && first == MPI_SUCCESS) {
            first = code == MPIX_ERR_PROC_FAILED_PENDING ? MPIX_ERR_PROC_FAILED : code;
            MPIX_Comm_revoke(comm);
        }
    }
    return first;
}

static int by_broadcasts(void)
{
    MPI_Request requests[MOST_RANKS];
    for (int i = 0; i < size; i++)
        CHECK(!MPI_Ibcast(after + starts[i], counts[i], MPI_UINT64_T, i, comm, &requests[i]));
    return finish(size, requests);
}

static int by_messages(void)
{
    MPI_Request requests[2 * MOST_RANKS];
    int count = 0;
    for (int i = (rank + 1) % size; i != rank; i = (i + 1) % size) {
        int source = step % 2 ? i : MPI_ANY_SOURCE;
        CHECK(!MPI_Irecv(after + starts[i], counts[i], MPI_UINT64_T, source, i, comm,
                         &requests[count++]));
        CHECK(!MPI_Isend(after + starts[rank], counts[rank], MPI_UINT64_T, i, rank, comm,
                         &requests[count++]));
    }
    return finish(count, requests);
}

static int by_ring(void)
{
    for (int i = 0; i + 1 < size; i++) {
        int out = (rank + size - i) % size, in = (out + size - 1) % size;
        TRY(MPI_Sendrecv(after + starts[out], counts[out], MPI_UINT64_T, (rank + 1) % size,
                         MOST_RANKS, after + starts[in], counts[in], MPI_UINT64_T,
                         (rank + size - 1) % size, MOST_RANKS, comm, MPI_STATUS_IGNORE));
    }
    return MPI_SUCCESS;
}

static int accumulate_and_get(MPI_Win win)
{
    int owner = step % size, lock = draw(step, 5, 2) ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE;
    TRY(MPI_Win_fence(0, win));
    TRY(MPI_Win_lock(lock, owner, 0, win));
    TRY(MPI_Accumulate(after, cells, MPI_UINT64_T, owner, 0, cells, MPI_UINT64_T, MPI_SUM, win));
    TRY(MPI_Win_unlock(owner, win));
    TRY(MPI_Win_fence(0, win));
    TRY(MPI_Get(after, cells, MPI_UINT64_T, owner, 0, cells, MPI_UINT64_T, win));
    return MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
}

static int by_window(void)
{
    static Cell exposed[MOST_CELLS];
    Cell *memory = exposed;
    MPI_Aint bytes = cells * sizeof(Cell);
    MPI_Win win;
    if (draw(step, 4, 2))
        TRY(MPI_Win_allocate(bytes, sizeof(Cell), MPI_INFO_NULL, comm, &memory, &win));
    else
        TRY(MPI_Win_create(memory, bytes, sizeof(Cell), MPI_INFO_NULL, comm, &win));
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    memset(memory, 0, bytes);
    int code = accumulate_and_get(win);
    CHECK(MPI_Win_free(&win) == MPI_SUCCESS);
    return code;
}

static int write_and_read(MPI_File file)
{
    TRY(MPI_File_set_atomicity(file, draw(step, 6, 2)));
    TRY(MPI_File_write_ordered(file, after + starts[rank], counts[rank], MPI_UINT64_T,
                               MPI_STATUS_IGNORE));
    TRY(MPI_Barrier(comm));
    return MPI_File_read_at_all(file, 0, after, cells, MPI_UINT64_T, MPI_STATUS_IGNORE);
}

/* The name is new for each try, since a rank on a lost host may still be writing. */
static int by_file(void)
{
    char name[64];
    MPI_File file;
    snprintf(name, sizeof name, "cells-%d-%d", step, size);
    int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    TRY(MPI_File_open(comm, name, mode, MPI_INFO_NULL, &file));
    int code = write_and_read(file);
    if (code != MPI_SUCCESS)
        MPIX_Comm_revoke(comm);
    int closing = MPI_File_close(&file);
    return code ? code : closing;
}

static int is_failure(int code)
{
    return code == MPIX_ERR_PROC_FAILED || code == MPIX_ERR_REVOKED;
}

/* False if the step has failed on this rank. */
static int try_step(void)
{
    static int (*const ways[])(void) = {by_allgather, by_allreduce, by_reduce, by_broadcasts,
                                        by_messages,  by_ring,      by_window, by_file};
    for (int i = 0; i < size; i++) {
        starts[i] = cells * i / size;
        counts[i] = cells * (i + 1) / size - starts[i];
    }
    update(expected, 0, cells);
    memset(after, 0, cells * sizeof(Cell));
    update(after, starts[rank], counts[rank]);
    /* Half of the jobs keep to one way, so that its collectives get slots in shared memory. */
    int code = ways[draw(seed % 2 ? step : 0, 1, sizeof ways / sizeof *ways)]();
    CHECK(code == MPI_SUCCESS || is_failure(code));
    CHECK(code != MPI_SUCCESS || !memcmp(after, expected, cells * sizeof(Cell)));
    return code == MPI_SUCCESS;
}

static void take_over(MPI_Comm next)
{
    comm = next;
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
}

/* Whether both groups say yes. */
static int all_agree(MPI_Comm inter, int yes)
{
    int theirs = yes, code = MPIX_Comm_agree(inter, &theirs), ours = theirs && yes;
    return code == MPI_SUCCESS && MPIX_Comm_agree(inter, &ours) == MPI_SUCCESS && ours && theirs;
}

/* The survivors and the replacement go on together, unless somebody dies meanwhile. */
static int join(MPI_Comm inter, int is_new)
{
    MPI_Comm merged = MPI_COMM_NULL;
    int progress = step;
    MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN);
    int code = MPI_Intercomm_merge(inter, is_new, &merged);
    if (code == MPI_SUCCESS)
        code = MPI_Bcast(&progress, 1, MPI_INT, 0, merged);
    if (code != MPI_SUCCESS)
        MPIX_Comm_revoke(inter);
    int is_joined = all_agree(inter, code == MPI_SUCCESS);
    if (is_joined)
        take_over(merged);
    for (; is_joined && step < progress; step++) {
        update(after, 0, cells);
        memcpy(before, after, cells * sizeof(Cell));
    }
    return is_joined;
}

/* Only the first job spawns, and only until a replacement has joined, so that all count alike. */
static void recover(char **argv, int *replacements)
{
    MPI_Comm smaller, inter = MPI_COMM_NULL;
    CHECK(MPIX_Comm_shrink(comm, &smaller) == MPI_SUCCESS);
    MPI_Comm_free(&comm);
    take_over(smaller);
    if (*replacements == 0)
        return;
    --*replacements;
    char *arguments[] = {argv[1], NULL};
    int has_spawned =
        !MPI_Comm_spawn(argv[0], arguments, 1, MPI_INFO_NULL, 0, comm, &inter, MPI_ERRCODES_IGNORE);
    if (MPIX_Comm_agree(comm, &has_spawned) == MPI_SUCCESS && has_spawned) {
        if (join(inter, 0))
            *replacements = 0;
    } else if (inter != MPI_COMM_NULL) {
        MPIX_Comm_revoke(inter);
        MPI_Comm_free(&inter);
    }
}

static void strike(int number)
{
    (void)number;
    if (doomed == 0)
        _exit(1);
    kill(doomed, SIGKILL);
}

/* About half of the ranks end themselves, or the daemon that serves their node. */
static void plan_death(void)
{
    char host[MPI_MAX_PROCESSOR_NAME], spared_host[MPI_MAX_PROCESSOR_NAME], port[MPI_MAX_PORT_NAME];
    int length, spared = draw(0, 2, 2) ? 0 : size - 1;
    MPI_Get_processor_name(host, &length);
    memcpy(spared_host, host, sizeof host);
    /* The answer comes from mpiexec, which therefore knows that this rank has started. */
    MPI_Lookup_name("nothing", MPI_INFO_NULL, port);
    CHECK(!MPI_Bcast(spared_host, sizeof host, MPI_CHAR, spared, comm));
    MPI_Barrier(comm);
    if (rank == spared || draw(rank, 7, 2))
        return;
    /* Hosts "a" and "c" may have started the daemons of "b" and "d", which would go with them. */
    int may_lose_node = strcmp(host, spared_host) && host[0] + 1 != spared_host[0];
    int way = draw(rank, 8, 4);
    doomed = way == 0 ? 0 : way == 1 && may_lose_node ? getppid() : getpid();
    struct itimerval timer = {.it_value.tv_usec = 1 + draw(rank, 9, MICROSECONDS)};
    signal(SIGALRM, strike);
    setitimer(ITIMER_REAL, &timer, NULL);
}

int main(int argc, char **argv)
{
    MPI_Comm parents, own;
    seed = strtoull(argv[1], NULL, 10);
    cells = MOST_RANKS + draw(0, 3, (uint64_t)1 << (4 + draw(0, 10, 12)));
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_get_parent(&parents);
    int replacements = parents == MPI_COMM_NULL && draw(0, 11, 4) == 0 ? REPLACEMENTS : 0,
        flags = RUNNING;
    if (parents == MPI_COMM_NULL) {
        MPI_Comm_dup(MPI_COMM_WORLD, &own);
        take_over(own);
        plan_death();
    } else if (!join(parents, 1)) {
        return MPI_Finalize();
    }
    for (double end = MPI_Wtime() + MICROSECONDS * 1e-6; flags & RUNNING;) {
        flags = try_step() ? SOUND : 0;
        if (!flags)
            MPIX_Comm_revoke(comm);
        flags |= MPI_Wtime() < end ? RUNNING : 0;
        if (MPIX_Comm_agree(comm, &flags) == MPI_SUCCESS && flags & SOUND) {
            memcpy(before, after, cells * sizeof(Cell));
            step++;
        } else {
            recover(argv, &replacements);
            flags = RUNNING;
        }
    }
    /* A rank that exits after MPI_Finalize is a survivor, whose status counts. */
    if (doomed == 0)
        doomed = getpid();
    CHECK(MPI_Finalize() == MPI_SUCCESS);
    puts("finished");
    return 0;
}
