! The profile names the Fortran program's own line, not the binding's.
! idle: a rank sleeps, and the other waits for it
! transports: shm
! except: no-credit, it sends nothing
! except: own-cores, it measures waiting, however ranks do that
! env: MUSTER_PROFILE=figures.json
! stderr: for rank 1 in MPI_Barrier at profile.F90:16
#include "check.inc"

program profile_test
    use check
    implicit none

    call start()
    if (me == 1) call sleep(1)
    call MPI_Barrier(MPI_COMM_WORLD, ierr)
    call finish()
end program profile_test
