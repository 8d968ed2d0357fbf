/* Datatypes: moving, making and packing them. */
#include "harness.h"

typedef struct {
    double position[3];
    int id;
    char kind;
    double unsent[2];
} Particle;

static MPI_Datatype layout;
static int lengths[8192], places[8192];

static void exchange_layout(void)
{
    out[0] = stamp;
    MPI_Sendrecv(out, n, layout, up, 0, in, n, layout, down, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(in[0] == stamp);
}

static void measure_layout(const char *name, long count)
{
    MPI_Type_commit(&layout);
    measure(name, exchange_layout, count, 1);
    MPI_Type_free(&layout);
}

static void make_type(void)
{
    MPI_Type_indexed(n, lengths, places, MPI_DOUBLE, &layout);
    MPI_Type_commit(&layout);
    MPI_Type_free(&layout);
}

static void pack_values(void)
{
    int position = 0;
    for (int i = 0; i < 64; i++)
        MPI_Pack(&stamp, 1, MPI_DOUBLE, in, 4096, &position, WORLD);
    position = 0;
    for (int i = 0; i < 64; i++)
        MPI_Unpack(in, 4096, &position, out + i, 1, MPI_DOUBLE, WORLD);
    CHECK(out[63] == stamp);
}

static void group_types(void)
{
    MPI_Datatype fields, column;
    MPI_Type_create_struct(3, (int[]){3, 1, 1},
                           (MPI_Aint[]){0, offsetof(Particle, id), offsetof(Particle, kind)},
                           (MPI_Datatype[]){MPI_DOUBLE, MPI_INT, MPI_CHAR}, &fields);
    MPI_Type_create_resized(fields, 0, sizeof(Particle), &layout);
    measure_layout("particles_4096", 4096);
    for (int i = 0, at = 0; i < 8192; i++) {
        lengths[i] = 1 + i * 7 % 5;
        places[i] = at;
        at += lengths[i] + 1 + i * 3 % 11;
    }
    MPI_Type_indexed(8192, lengths, places, MPI_DOUBLE, &layout);
    measure_layout("indexed_8192", 1);
    MPI_Type_create_indexed_block(8192, 1, places, MPI_DOUBLE, &layout);
    measure_layout("gathered_8192", 1);
    MPI_Type_vector(256, 1, 256, MPI_DOUBLE, &column);
    MPI_Type_create_resized(column, 0, 8, &layout);
    measure_layout("transposed_256", 256);
    measure("commit_1024", make_type, 1024, 1);
    measure("pack_value", pack_values, 0, 128);
}

int main(int argc, char **argv)
{
    static const struct group groups[] = {{"types", group_types}};
    return run(argc, argv, MPI_THREAD_SINGLE, groups, sizeof groups / sizeof *groups);
}
