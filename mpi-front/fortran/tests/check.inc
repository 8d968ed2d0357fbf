! Assertions for the Fortran tests, and the binding under test. A failed one names its line and ends the job.
module check
#if defined(F08)
    use mpi_f08
#elif defined(MODULE)
    use mpi
#endif
    use, intrinsic :: iso_fortran_env, only: error_unit
    implicit none
#if !defined(F08) && !defined(MODULE)
    include "mpif.h"
#endif
    ! This process's place in MPI_COMM_WORLD, set by start.
    integer :: me = -1, ranks = 0
    ! For the ierror of any call.
    integer :: ierr
contains
    subroutine start()
        call MPI_Init(ierr)
        call MPI_Comm_rank(MPI_COMM_WORLD, me, ierr)
        call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierr)
    end subroutine start

    subroutine finish()
        call MPI_Finalize(ierr)
        call check_at(ierr == MPI_SUCCESS, 0)
    end subroutine finish

    subroutine check_at(condition, line)
        logical, intent(in) :: condition
        integer, intent(in) :: line
        if (condition) return
        write (error_unit, "(a, i0, a, i0, a)") "line ", line, ": rank ", me, ": the check is false"
        error stop 99
    end subroutine check_at

    integer function class_of(code)
        integer, intent(in) :: code
        integer :: ignored
        call MPI_Error_class(code, class_of, ignored)
    end function class_of
end module check

#define CHECK(condition) call check_at(condition, __LINE__)
