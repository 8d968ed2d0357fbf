/* What differs between the three Fortran libraries. Compiled with ABI set to 0 (standard), 1
 * (MPICH) or 2 (Open MPI). The loader resolves each name here to the program's own copy, if it has
 * one. */
#include <stdbool.h>

/* Flavor, in flavor.rs. */
struct flavor {
    void *bottom, *in_place, *buffer_automatic, *status_ignore, *statuses_ignore, *errcodes_ignore;
    void *unweighted, *weights_empty, *argv_null, *argvs_null;
    void (*no_conversion)(void);
    bool has_integer_handles, bypasses_c_tools, has_shifted_keys;
};

void mpi_conversion_fn_null_(void);

#if ABI == 1

extern int mpipriv1_[], mpipriv2_[], mpifcmb5_[], mpifcmb9_[], mpifcmba_[];
extern char mpiprivc_[];

const struct flavor muster_fortran_flavor = {
    .bottom = mpipriv1_,
    .in_place = mpipriv1_ + 1,
    .buffer_automatic = mpifcmba_,
    .status_ignore = mpipriv1_ + 2,
    .statuses_ignore = mpipriv2_,
    .errcodes_ignore = mpipriv2_ + 5,
    .unweighted = mpifcmb5_,
    .weights_empty = mpifcmb9_,
    .argv_null = mpiprivc_ + 1,
    .argvs_null = mpiprivc_,
    .no_conversion = mpi_conversion_fn_null_,
    .has_integer_handles = true,
    .has_shifted_keys = true,
};

#else

extern int mpi_fortran_bottom_[], mpi_fortran_in_place_[], mpi_fortran_buffer_automatic_[];
extern int mpi_fortran_status_ignore_[], mpi_fortran_statuses_ignore_[],
    mpi_fortran_errcodes_ignore_[];
extern int mpi_fortran_unweighted_[], mpi_fortran_weights_empty_[];
extern char mpi_fortran_argv_null_[], mpi_fortran_argvs_null_[];

const struct flavor muster_fortran_flavor = {
    .bottom = mpi_fortran_bottom_,
    .in_place = mpi_fortran_in_place_,
    .buffer_automatic = mpi_fortran_buffer_automatic_,
    .status_ignore = mpi_fortran_status_ignore_,
    .statuses_ignore = mpi_fortran_statuses_ignore_,
    .errcodes_ignore = mpi_fortran_errcodes_ignore_,
    .unweighted = mpi_fortran_unweighted_,
    .weights_empty = mpi_fortran_weights_empty_,
    .argv_null = mpi_fortran_argv_null_,
    .argvs_null = mpi_fortran_argvs_null_,
    .no_conversion = mpi_conversion_fn_null_,
    .bypasses_c_tools = ABI == 2,
};

#endif
