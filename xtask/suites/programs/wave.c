/* The distributed transform of a plane wave is one peak, as high as the grid has points. */
#include <complex.h>
#include <fftw3-mpi.h>
#include <math.h>
#include <stdio.h>

enum { ROWS = 64, COLUMNS = 48, PEAK_ROW = 41, PEAK_COLUMN = 5 };

int main(void)
{
    int rank;
    ptrdiff_t rows, first;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    fftw_mpi_init();
    fftw_complex *grid =
        fftw_alloc_complex(fftw_mpi_local_size_2d(ROWS, COLUMNS, MPI_COMM_WORLD, &rows, &first));
    fftw_plan plan = fftw_mpi_plan_dft_2d(ROWS, COLUMNS, grid, grid, MPI_COMM_WORLD, FFTW_FORWARD,
                                          FFTW_ESTIMATE);
    for (int i = 0; i < rows * COLUMNS; i++) {
        double row = first + i / COLUMNS, column = i % COLUMNS;
        grid[i] = cexp(2 * M_PI * I * (PEAK_ROW * row / ROWS + PEAK_COLUMN * column / COLUMNS));
    }
    fftw_execute(plan);

    double sums[2] = {0, 0};
    for (int i = 0; i < rows * COLUMNS; i++)
        sums[first * COLUMNS + i != PEAK_ROW * COLUMNS + PEAK_COLUMN] += cabs(grid[i]);
    MPI_Allreduce(MPI_IN_PLACE, sums, 2, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0)
        printf("peak %.3f, rest %.3f\n", sums[0], sums[1]);
    fftw_destroy_plan(plan);
    fftw_free(grid);
    return MPI_Finalize();
}
