! Heat flows along a rod whose ends are held at 0 and 1, until the temperature is a straight line.
! It uses what a Fortran binding most easily gets wrong: sentinels, strings, logicals and a callback.
module operations
    implicit none (type, external)
    private
    public :: keep_larger
contains
    subroutine keep_larger(offered, kept, count, datatype)
        integer, intent(in) :: count, datatype
        double precision, intent(in) :: offered(count)
        double precision, intent(inout) :: kept(count)

        kept = max(kept, offered)
    end subroutine keep_larger
end module operations

! allow(use-all, deprecated-mpi-include, implicit-external-procedures)
program rod
    use operations, only: keep_larger
#ifdef USE_MODULE
    use mpi
#endif
    implicit none
#ifndef USE_MODULE
    include "mpif.h"
#endif
    integer, parameter :: cells = 24
    double precision, allocatable :: heat(:), next(:)
    double precision :: change(1), total(1)
    character(len=MPI_MAX_LIBRARY_VERSION_STRING) :: version
    integer :: line, ranks, rank, left, right, own, larger, length, error
    integer :: requests(2), status(MPI_STATUS_SIZE)

    call MPI_Init(error)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
    call MPI_Cart_create(MPI_COMM_WORLD, 1, [ranks], [.false.], .true., line, error)
    call MPI_Comm_rank(line, rank, error)
    call MPI_Cart_shift(line, 0, 1, left, right, error)
    call MPI_Op_create(keep_larger, .true., larger, error)

    own = cells / ranks
    allocate (heat(0:own + 1), source=0d0)
    if (right == MPI_PROC_NULL) heat(own + 1) = 1
    change = 1
    do while (change(1) > 1d-10)
        call MPI_Irecv(heat(0:0), 1, MPI_DOUBLE_PRECISION, left, 1, line, requests(1), error)
        call MPI_Isend(heat(own:own), 1, MPI_DOUBLE_PRECISION, right, 1, line, requests(2), error)
        call MPI_Sendrecv(heat(1:1), 1, MPI_DOUBLE_PRECISION, left, 2, &
                          heat(own + 1:), 1, MPI_DOUBLE_PRECISION, right, 2, line, status, error)
        if (status(MPI_SOURCE) /= right) error stop "the status names the wrong source"
        call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
        next = (heat(:own - 1) + heat(2:)) / 2
        change = maxval(abs(next - heat(1:own)))
        heat(1:own) = next
        call MPI_Allreduce(MPI_IN_PLACE, change, 1, MPI_DOUBLE_PRECISION, larger, line, error)
    end do

    call MPI_Reduce([sum(heat(1:own))], total, 1, MPI_DOUBLE_PRECISION, MPI_SUM, 0, line, error)
    call MPI_Get_library_version(version, length, error)
    if (rank == 0) print "(f0.5, 1x, a)", total, version(:length)
    call MPI_Op_free(larger, error)
    call MPI_Finalize(error)
end program rod
