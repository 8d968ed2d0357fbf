! What only the mpi module has: C pointers and MPI_Sizeof.
! abis: standard
#include "check.inc"

program memory_test
    use, intrinsic :: iso_c_binding, only: c_f_pointer, c_ptr
    use check
    implicit none
    integer(MPI_ADDRESS_KIND) :: bytes
    integer, pointer :: cells(:)
    integer :: window, size, unit, space(200)
    complex(kind(0d0)) :: numbers(3)
    type(c_ptr) :: base
    logical :: found

    call start()
#ifndef DEBIAN_MPICH
    ! That module has no MPI_Sizeof for this type.
    call MPI_Sizeof(numbers, size, ierr)
    CHECK(size == 16)
#endif
    call MPI_Sizeof(me, unit, ierr)
    CHECK(unit == 4)

    call MPI_Win_allocate(4_MPI_ADDRESS_KIND, unit, MPI_INFO_NULL, MPI_COMM_WORLD, base, window, ierr)
    call c_f_pointer(base, cells, [1])
    call MPI_Win_get_attr(window, MPI_WIN_SIZE, bytes, found, ierr)
    CHECK(found .and. bytes == 4)
    call MPI_Win_fence(0, window, ierr)
    bytes = 0
    call MPI_Put(me, 1, MPI_INTEGER, 1 - me, bytes, 1, MPI_INTEGER, window, ierr)
    call MPI_Win_fence(0, window, ierr)
    CHECK(cells(1) == 1 - me)
    call MPI_Win_free(window, ierr)

#if !defined(DEBIAN_MPICH) && !defined(DEBIAN_OPENMPI)
    ! Scalars may stand for the arrays that a call in place ignores.
    space(:2) = me
    call MPI_Alltoallv(MPI_IN_PLACE, 0, 0, MPI_DATATYPE_NULL, space, [1, 1], [0, 1], MPI_INTEGER, MPI_COMM_WORLD, ierr)
    CHECK(all(space(:2) == [0, 1]))
#endif

    ! The first argument of MPI_Buffer_detach is not set.
    space = 5
    call MPI_Buffer_attach(space, 800, ierr)
    call MPI_Buffer_detach(space, size, ierr)
    CHECK(size == 800 .and. all(space(:2) == 5))
    call finish()
end program memory_test
