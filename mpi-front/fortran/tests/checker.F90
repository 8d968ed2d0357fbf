! The checker names lines of Fortran in every ABI.
! transports: shm
! env: MUSTER_CHECK=on
! case: right
! case: wrong
! status: 1
! stderr: rank 0: MPI_Isend at checker.F90:100 sends 3 x int32 with tag 0
! stderr: rank 1: MPI_Recv at checker.F90:200 expects 3 x float32
#include "check.inc"

program checker_test
    use check
    implicit none
    character(5) :: twin
    integer :: values(3), request, datatype
    logical :: is_done

    call start()
    call get_command_argument(1, twin)
    datatype = merge(MPI_REAL, MPI_INTEGER, twin == "wrong")
    values = me
    if (me == 0) then
#line 100
        call MPI_Isend(values, 3, MPI_INTEGER, 1, 0, MPI_COMM_WORLD, request, ierr)
        is_done = .false.
        do while (.not. is_done)
            call MPI_Test(request, is_done, MPI_STATUS_IGNORE, ierr)
        end do
    else
#line 200
        call MPI_Recv(values, 3, datatype, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierr)
    end if
    call finish()
end program checker_test
