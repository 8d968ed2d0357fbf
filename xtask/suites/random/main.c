// random seeds FIRST COUNT  runs these seeds' programs, and keeps the current seed in the file
// `seed` random run TEXT           runs one program random print SEED RANKS   prints a seed's
// program, without starting MPI
#include "random.h"

#include <fcntl.h>
#include <inttypes.h>
#include <malloc.h>
#include <stdarg.h>
#include <unistd.h>

enum {
    WRONG_RESULT = 1,
    BAD_USAGE = 64,
    // A program that takes longer hangs.
    PATIENCE_SECONDS = 120,
};

int world_rank, world_size;

void fail(const Step *step, const char *format, ...)
{
    char text[400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "rank %d: %s\n", world_rank, text);
    if (step) {
        fputs("  in: ", stderr);
        print_step(stderr, step);
    }
    fflush(stderr);
    MPI_Abort(MPI_COMM_WORLD, WRONG_RESULT);
    abort();
}

void *allocate(size_t bytes)
{
    void *memory = malloc(bytes);
    if (!memory)
        fail(NULL, "no memory for %zu bytes", bytes);
    return memory;
}

static void run_step(const Step *step)
{
    if (step->call < REDUCE)
        run_movement(step);
    else if (is_reduction(step->call))
        run_reduction(step);
    else if (step->call <= RSEND)
        run_messages(step);
    else if (step->call == SENDRECV)
        run_sendrecv(step);
    else if (step->call == PSEND)
        run_partitioned(step);
    else if (step->call == FUNNEL)
        run_funnel(step);
    else if (is_one_sided(step->call))
        run_window(step);
    else if (step->call == FILE_ACCESS)
        run_file(step);
    else if (step->call == PACK)
        run_pack(step);
    else if (step->call == SYMMETRIC)
        run_symmetric(step);
}

static void run_program(const Program *program)
{
    alarm(PATIENCE_SECONDS);
    set_flood(program->length ? program->steps : NULL);
    for (int i = 0; i < program->length; i++)
        run_step(&program->steps[i]);
    end_deferred_work();
    free_comms();
    free_types();
    free_ops();
    // So a failure on any rank belongs to the seed that rank 0 has noted.
    MPI_Barrier(MPI_COMM_WORLD);
}

static void run_seeds(uint64_t first, uint64_t count)
{
    int note = world_rank == 0 ? open("seed", O_WRONLY | O_CREAT | O_TRUNC, 0666) : -1;
    for (uint64_t seed = first; seed - first < count; seed++) {
        char text[24];
        int length = snprintf(text, sizeof text, "%" PRIu64, seed);
        if (world_rank == 0 && pwrite(note, text, length, 0) != length)
            fail(NULL, "cannot write the file `seed`");
        MPI_Barrier(MPI_COMM_WORLD);
        Program program;
        generate(seed, world_size, &program);
        run_program(&program);
    }
    if (world_rank == 0)
        close(note);
}

int main(int argc, char **argv)
{
    Program program;
    // Giving memory back after each step would take more time than the steps.
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 64 << 20);
    setvbuf(stderr, NULL, _IOFBF, BUFSIZ);
    if (argc == 4 && !strcmp(argv[1], "print")) {
        generate(strtoull(argv[2], NULL, 10), atoi(argv[3]), &program);
        for (int i = 0; i < program.length; i++)
            print_step(stdout, &program.steps[i]);
        return 0;
    }
    bool has_seeds = argc == 4 && !strcmp(argv[1], "seeds");
    if (!has_seeds && !(argc == 3 && !strcmp(argv[1], "run") && parse_program(argv[2], &program))) {
        fputs("this is not a correct program\n", stderr);
        return BAD_USAGE;
    }
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world_size);
    if (world_size > MOST_RANKS)
        fail(NULL, "there may be %d ranks at most", MOST_RANKS);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    if (has_seeds)
        run_seeds(strtoull(argv[2], NULL, 10), strtoull(argv[3], NULL, 10));
    else
        run_program(&program);
    set_flood(NULL);
    MPI_Finalize();
    if (world_rank == 0)
        puts("finished");
    return 0;
}
