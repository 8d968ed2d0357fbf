/* Jobs that must complete wherever they run. The first argument names the
 * scenario; a second names system calls that are denied, as a container may. */
#include "scenarios.h"

#include <errno.h>
#include <stddef.h>
#include <sys/resource.h>

#ifdef __linux__
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#endif

static void *allocate(size_t bytes)
{
    void *memory = calloc(bytes, 1);
    CHECK(memory);
    return memory;
}

/* Large messages round a ring, then windows made at once on both halves of the job. */
static void ordinary(void)
{
    enum { COUNT = 1 << 18, ROUNDS = 10 };
    int *out = allocate(COUNT * sizeof *out), *in = allocate(COUNT * sizeof *in);
    int previous = (rank + size - 1) % size;
    for (int i = 0; i < COUNT; i++)
        out[i] = rank + i;
    OK(MPI_Sendrecv(out, COUNT, MPI_INT, (rank + 1) % size, 0, in, COUNT, MPI_INT, previous, 0,
                    MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    for (int i = 0; i < COUNT; i++)
        CHECK_EQ(in[i], previous + i);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Comm half;
        MPI_Win window;
        int members, *slot, mark = 2 * round + rank % 2;
        OK(MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &half));
        OK(MPI_Comm_size(half, &members));
        OK(MPI_Win_allocate(1 << 16, sizeof *slot, MPI_INFO_NULL, half, &slot, &window));
        OK(MPI_Win_fence(0, window));
        OK(MPI_Put(&mark, 1, MPI_INT, (rank / 2 + 1) % members, 0, 1, MPI_INT, window));
        OK(MPI_Win_fence(0, window));
        CHECK_EQ(*slot, mark);
        OK(MPI_Win_free(&window));
        OK(MPI_Comm_free(&half));
    }
    free(in);
    free(out);
}

/* Prints the number of nodes, and the most private memory that a rank has, in kB. */
static void census(void)
{
    MPI_Comm node;
    int place, nodes, private_kb = 0;
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    CHECK(status);
    while (fgets(line, sizeof line, status))
        if (strncmp(line, "RssAnon:", 8) == 0)
            private_kb = (int)strtol(line + 8, NULL, 10);
    fclose(status);
    OK(MPI_Allreduce(MPI_IN_PLACE, &private_kb, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD));
    OK(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node));
    OK(MPI_Comm_rank(node, &place));
    nodes = place == 0;
    OK(MPI_Allreduce(MPI_IN_PLACE, &nodes, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD));
    OK(MPI_Comm_free(&node));
    if (rank == 0)
        printf("nodes %d\nmemory %d\n", nodes, private_kb);
}

static void hello(void)
{
    OK(MPI_Barrier(MPI_COMM_WORLD));
}

static void thousand_sums(void)
{
    double began = MPI_Wtime();
    for (int i = 0, sum; i < 1000; i++) {
        OK(MPI_Allreduce(&i, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD));
        CHECK_EQ(sum, i * size);
    }
    CHECK(MPI_Wtime() - began < 2);
}

/* Counts the members of both groups, and parts from the other. */
static void meet(MPI_Comm others, int is_high)
{
    MPI_Comm all;
    int members = 1, relatives;
    OK(MPI_Comm_remote_size(others, &relatives));
    OK(MPI_Intercomm_merge(others, is_high, &all));
    OK(MPI_Allreduce(MPI_IN_PLACE, &members, 1, MPI_INT, MPI_SUM, all));
    CHECK_EQ(members, size + relatives);
    OK(MPI_Comm_free(&all));
    OK(MPI_Comm_disconnect(&others));
}

/* Starts two more of this program, on whatever slots are free. */
static void family(void)
{
    MPI_Comm others;
    char program[4096] = {0}, *arguments[] = {"family", NULL};
    OK(MPI_Comm_get_parent(&others));
    int is_child = others != MPI_COMM_NULL;
    CHECK(readlink("/proc/self/exe", program, sizeof program - 1) > 0);
    if (!is_child)
        OK(MPI_Comm_spawn(program, arguments, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &others,
                          MPI_ERRCODES_IGNORE));
    meet(others, is_child);
}

/* Writes a port's name to the file "port", and accepts one client. */
static void server(void)
{
    MPI_Comm others;
    char port[MPI_MAX_PORT_NAME] = "";
    if (rank == 0) {
        OK(MPI_Open_port(MPI_INFO_NULL, port));
        FILE *file = fopen("port", "w");
        CHECK(file && fputs(port, file) >= 0 && fclose(file) == 0);
        puts("ready");
    }
    OK(MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &others));
    meet(others, 0);
}

static void client(void)
{
    MPI_Comm others;
    char port[MPI_MAX_PORT_NAME];
    FILE *file = fopen("port", "r");
    CHECK(file && fgets(port, sizeof port, file) && fclose(file) == 0);
    OK(MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &others));
    meet(others, 1);
}

static void window_too_big(void)
{
    void *base;
    MPI_Win window;
    MPI_Aint bytes = rank == 1 ? (MPI_Aint)1 << 42 : 8;
    return_errors();
    CHECK_CLASS(MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &window),
                MPI_ERR_NO_MEM);
    ordinary();
}

/* Rank 1 is outside MPI for two seconds, and rank 0 must not wait for it. */
static void busy_target(void)
{
    double cell = 0, one = 1;
    MPI_Win window;
    OK(MPI_Win_create(&cell, sizeof cell, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window));
    OK(MPI_Barrier(MPI_COMM_WORLD));
    usleep(rank == 1 ? 2000000 : 200000);
    if (rank == 0) {
        double began = MPI_Wtime();
        OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window));
        OK(MPI_Accumulate(&one, 1, MPI_DOUBLE, 1, 0, 1, MPI_DOUBLE, MPI_SUM, window));
        OK(MPI_Win_unlock(1, window));
        CHECK(MPI_Wtime() - began < 0.5);
    }
    OK(MPI_Win_free(&window));
    CHECK(cell == (rank == 1));
}

static void busy_sender(void)
{
    enum { BYTES = 32 << 20 };
    char *data = memset(allocate(BYTES), rank, BYTES);
    MPI_Request request;
    OK(MPI_Barrier(MPI_COMM_WORLD));
    double began = MPI_Wtime();
    if (rank == 1) {
        OK(MPI_Isend(data, BYTES, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &request));
        sleep(2);
        OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    } else {
        OK(MPI_Recv(data, BYTES, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
        CHECK(MPI_Wtime() - began < 1 && data[BYTES - 1] == 1);
    }
    free(data);
}

/* Rank 0 offers 512 MiB of small messages while rank 1 waits for rank 2. */
static void flood(void)
{
    enum { MESSAGES = 1 << 19 };
    int message[256] = {0};
    struct rusage usage;
    if (rank == 2) {
        sleep(4);
        OK(MPI_Send(message, 1, MPI_INT, 1, 0, MPI_COMM_WORLD));
        return;
    }
    if (rank == 1)
        OK(MPI_Recv(message, 1, MPI_INT, 2, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    for (int i = 0; i < MESSAGES; i++) {
        message[0] = rank == 0 ? i : -1;
        OK(rank == 0 ? MPI_Send(message, LENGTH(message), MPI_INT, 1, 0, MPI_COMM_WORLD)
                     : MPI_Recv(message, LENGTH(message), MPI_INT, 0, 0, MPI_COMM_WORLD,
                                MPI_STATUS_IGNORE));
        CHECK_EQ(message[0], i);
    }
    CHECK(getrusage(RUSAGE_SELF, &usage) == 0 && usage.ru_maxrss < 256 << 10);
}

/* Prints a checksum of the sums' bits, which must not depend on length, root or placement. */
static void reproducible_sum(void)
{
    enum { COUNT = 1 << 18, PROBES = 32 };
    double *terms = allocate(COUNT * sizeof *terms), *sums = allocate(COUNT * sizeof *sums), alone;
    unsigned long long checksum = 0, bits;
    srand48(rank);
    for (int i = 0; i < COUNT; i++)
        terms[i] = (drand48() - 0.5) * (double)(1LL << lrand48() % 40);
    OK(MPI_Allreduce(terms, sums, COUNT, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD));
    for (int probe = 0; probe < PROBES; probe++) {
        int i = probe * (COUNT / PROBES), root = probe % size;
        OK(MPI_Reduce(&terms[i], &alone, 1, MPI_DOUBLE, MPI_SUM, root, MPI_COMM_WORLD));
        CHECK(rank != root || alone == sums[i]);
        OK(MPI_Allreduce(&terms[i], &alone, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD));
        CHECK(alone == sums[i]);
    }
    for (int i = 0; i < COUNT; i++) {
        memcpy(&bits, &sums[i], sizeof bits);
        checksum = 31 * checksum + bits;
    }
    if (rank == 0)
        printf("checksum %llx\n", checksum);
    free(sums);
    free(terms);
}

#ifdef __linux__
static void deny(unsigned call, unsigned error)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {LENGTH(rules), rules};
    CHECK_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    CHECK_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), 0);
}
#endif

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        SCENARIO(ordinary),         SCENARIO(census),      SCENARIO(hello),
        SCENARIO(thousand_sums),    SCENARIO(family),      SCENARIO(window_too_big),
        SCENARIO(busy_target),      SCENARIO(busy_sender), SCENARIO(flood),
        SCENARIO(reproducible_sum), SCENARIO(server),      SCENARIO(client),
    };
    CHECK(argc > 1);
#ifdef __linux__
    if (argc > 2 && strcmp(argv[2], "no_memfd") == 0)
        deny(SYS_memfd_create, ENOSYS);
    if (argc > 2 && strcmp(argv[2], "no_cross_memory") == 0) {
        deny(SYS_process_vm_readv, EPERM);
        deny(SYS_process_vm_writev, EPERM);
        deny(SYS_pidfd_getfd, EPERM);
    }
#endif
    return play(scenarios, LENGTH(scenarios), argv[1]);
}
