! What mpi_f08 adds to the other bindings: types, optional errors, large counts and checked callbacks.
! abis: standard
#define F08
#include "check.inc"

module procedures
    use, intrinsic :: iso_c_binding
    use check
    implicit none
    public
contains
    subroutine subtract(input, inout, count, datatype)
        type(c_ptr), value :: input, inout
        integer(MPI_COUNT_KIND) :: count
        type(MPI_Datatype) :: datatype
        integer, pointer :: left(:), right(:)
        call c_f_pointer(input, left, [count])
        call c_f_pointer(inout, right, [count])
        if (datatype == MPI_INTEGER) right = left - right
    end subroutine subtract
end module procedures

program f08_test
    use procedures
    implicit none
    integer(MPI_COUNT_KIND), parameter :: many = 5000000000_MPI_COUNT_KIND
    integer(MPI_COUNT_KIND) :: bytes
    integer, target :: space(200)
    integer :: result, size, old_status(MPI_STATUS_SIZE)
    class(*), allocatable :: anything
    type(MPI_Datatype) :: large
    type(MPI_Op) :: op
    type(MPI_Status) :: status
    type(c_ptr) :: address

    call start()
    CHECK(MPI_SUBARRAYS_SUPPORTED .and. all([MPI_COMM_SELF, MPI_COMM_NULL] /= MPI_COMM_WORLD))
    anything = MPI_COMM_WORLD
    CHECK(storage_size(anything) == 32)

    call MPI_Type_contiguous(many, MPI_CHARACTER, large)
    call MPI_Type_size(large, bytes)
    call MPI_Type_size(large, size)
    CHECK(bytes == many .and. size == MPI_UNDEFINED)
    call MPI_Type_free(large)

    call MPI_Op_create_c(subtract, .false., op)
    call MPI_Allreduce(sendbuf=10 - 3 * me, recvbuf=result, count=1, datatype=MPI_INTEGER, op=op, comm=MPI_COMM_WORLD)
    CHECK(result == 3)
    call MPI_Op_free(op)
    CHECK(op == MPI_OP_NULL)

    call MPI_Buffer_attach(space, 800)
    call MPI_Bsend(me, 1, MPI_INTEGER, 1 - me, 9, MPI_COMM_WORLD)
    call MPI_Recv(result, 1, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, status)
    call MPI_Status_f082f(status, old_status)
    CHECK(status%MPI_SOURCE == 1 - me .and. old_status(MPI_TAG) == 9)
    call MPI_Buffer_detach(address, size)
    CHECK(c_associated(address, c_loc(space)) .and. size == 800)
    call MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0)
    call MPI_Bsend(space, 200, MPI_INTEGER, 1 - me, 0, MPI_COMM_WORLD)
    call MPI_Recv(space, 200, MPI_INTEGER, 1 - me, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    call finish()
end program f08_test
