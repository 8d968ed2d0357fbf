! The calls of fault tolerance take mpi_f08's handles, and may leave out the error.
! ranks: 2
! abis: standard
#define F08
#include "check.inc"

program recovery_f08_test
    use mpi_f08_ext
    use check
    implicit none
    type(MPI_Comm) :: same
    type(MPI_Group) :: failed
    type(MPI_Request) :: request
    integer, asynchronous :: flag
    integer :: count
    logical :: revoked

    call start()
    call MPIX_Comm_shrink(MPI_COMM_WORLD, same)
    call MPIX_Comm_revoke(same)
    call MPIX_Comm_is_revoked(same, revoked)
    CHECK(revoked)
    flag = 5 + me
    call MPIX_Comm_iagree(same, flag, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    CHECK(flag == 4)
    call MPIX_Comm_get_failed(same, failed, ierr)
    call MPI_Group_size(failed, count)
    CHECK(ierr == MPI_SUCCESS .and. count == 0)
    call finish()
end program recovery_f08_test
