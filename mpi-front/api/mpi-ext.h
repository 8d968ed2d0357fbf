/* Open MPI declares its extensions in this file. Muster's mpi.h has those that it supports. */
#include "mpi.h"

#define OMPI_HAVE_MPI_EXT 1
