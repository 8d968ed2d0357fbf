! Survivors of a death agree and shrink.
! ranks: 3
! env: MUSTER_FT=on
! abis: standard
! stderr: mpiexec: rank 1 on
#include "check.inc"

program recovery_test
    use check
    implicit none
    integer :: smaller, request
    integer(MPI_ADDRESS_KIND) :: tolerates
    integer :: flag, count
    logical :: found

    call start()
    call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN, ierr)
    call MPI_Comm_get_attr(MPI_COMM_WORLD, MPIX_FT, tolerates, found, ierr)
    CHECK(found .and. tolerates == 1)
    if (me == 1) stop
    call MPI_Barrier(MPI_COMM_WORLD, ierr)
    CHECK(ierr == MPIX_ERR_PROC_FAILED .or. ierr == MPIX_ERR_REVOKED)
    call MPIX_Comm_revoke(MPI_COMM_WORLD, ierr)
    call MPIX_Comm_is_revoked(MPI_COMM_WORLD, found, ierr)
    CHECK(found)
    flag = 3 + 4 * me
    call MPIX_Comm_agree(MPI_COMM_WORLD, flag, ierr)
    CHECK(ierr == MPIX_ERR_PROC_FAILED .and. flag == 3)
    call MPIX_Comm_ack_failed(MPI_COMM_WORLD, ranks, count, ierr)
    CHECK(count == 1)
    call MPIX_Comm_ishrink(MPI_COMM_WORLD, smaller, request, ierr)
    call MPI_Wait(request, MPI_STATUS_IGNORE, ierr)
    call MPI_Allreduce(me, count, 1, MPI_INTEGER, MPI_SUM, smaller, ierr)
    CHECK(ierr == MPI_SUCCESS .and. count == 2)
    call finish()
end program recovery_test
