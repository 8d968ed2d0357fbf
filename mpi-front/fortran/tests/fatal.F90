! A fatal error ends the whole job, and names the call.
! status: 2
! stdout: before the error
! stderr: MPI_Send
! stderr: count is -1
#include "check.inc"

program fatal_test
    use check
    implicit none

    call start()
    if (me == 1) then
        print "(a)", "before the error"
        call MPI_Send(me, -1, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, ierr)
    end if
    call MPI_Barrier(MPI_COMM_WORLD, ierr)
    call finish()
end program fatal_test
