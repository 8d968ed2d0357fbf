/* What differs between the three libraries: the ABI's number, and the data that it exports.
 * Compiled with ABI set to 0 (standard), 1 (MPICH) or 2 (Open MPI). */
#include <stddef.h>
#include <stdint.h>

enum { PREDEFINED_IDS = 0x300 };

/* Where Fortran's special values are. They live in common blocks, which a program also defines:
 * the loader then makes every reference mean the program's copy. */
#if ABI == 1

_Alignas(16) int mpipriv1_[7], mpipriv2_[6], mpifcmb5_[1], mpifcmb9_[1], mpifcmba_[1];
_Alignas(16) char mpiprivc_[2];

#define STATUS_IGNORE (mpipriv1_ + 2)
#define STATUSES_IGNORE mpipriv2_

int *const MPI_UNWEIGHTED = (int *)10;
int *const MPI_WEIGHTS_EMPTY = (int *)11;
void *const MPI_T_PVAR_ALL_HANDLES = (void *)1;

#else

enum { STATUS_SIZE = ABI == 0 ? 8 : 4 + sizeof(size_t) / sizeof(int) };

_Alignas(16) int mpi_fortran_bottom_, mpi_fortran_in_place_, mpi_fortran_buffer_automatic_;
_Alignas(16) int mpi_fortran_status_ignore_[STATUS_SIZE], mpi_fortran_statuses_ignore_[STATUS_SIZE];
_Alignas(16) int mpi_fortran_errcodes_ignore_, mpi_fortran_unweighted_, mpi_fortran_weights_empty_;
_Alignas(16) char mpi_fortran_argv_null_, mpi_fortran_argvs_null_;

#define STATUS_IGNORE mpi_fortran_status_ignore_
#define STATUSES_IGNORE mpi_fortran_statuses_ignore_

#endif

int *MPI_F_STATUS_IGNORE = STATUS_IGNORE, *MPI_F_STATUSES_IGNORE = STATUSES_IGNORE;
void *MPI_F08_STATUS_IGNORE = STATUS_IGNORE, *MPI_F08_STATUSES_IGNORE = STATUSES_IGNORE;

#if ABI == 2

/* A program copies each object that it names into its own memory, so the size must be Open MPI's.
 * objects.inc has a line OBJECT(name, id, size) for each. */
#define OBJECT(name, id, size) _Alignas(16) unsigned name[(size) / sizeof(unsigned)] = {id};
#include "objects.inc"

/* Datatypes that Muster lacks. No object has this id, so a call refuses them. */
OBJECT(ompi_mpi_c_short_float_complex, 0, 512)
OBJECT(ompi_mpi_cxx_sfltcplex, 0, 512)
#undef OBJECT

static const void *const objects[PREDEFINED_IDS] = {
#define OBJECT(name, id, size) [id] = name,
#include "objects.inc"
};

#else
#define objects NULL
#endif

/* Flavor, in abi/mod.rs. */
const struct {
    unsigned abi;
    size_t handle_bits;
    const void *const *addresses;
} muster_flavor = {ABI, ABI == 1 ? UINT32_MAX : SIZE_MAX, objects};
