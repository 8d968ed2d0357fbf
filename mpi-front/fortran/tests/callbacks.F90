! Attributes, reduction operations, error handlers and generalized requests call back into Fortran.
#include "check.inc"

module procedures
    use check
    implicit none
    public
    integer(MPI_ADDRESS_KIND) :: deleted = 0
    integer :: blamed = -1, raised = -1
contains
    subroutine add_extra(comm, keyval, extra, original, copy, flag, code)
        integer :: comm, keyval, code
        integer(MPI_ADDRESS_KIND) :: extra, original, copy
        logical :: flag
        flag = comm == MPI_COMM_WORLD .and. keyval /= MPI_KEYVAL_INVALID
        copy = original + extra
        code = MPI_SUCCESS
    end subroutine add_extra

    subroutine note_deletion(comm, keyval, value, extra, code)
        integer :: comm, keyval, code
        integer(MPI_ADDRESS_KIND) :: value, extra
        if (comm /= MPI_COMM_NULL .and. keyval /= MPI_KEYVAL_INVALID) deleted = value - extra
        code = MPI_SUCCESS
    end subroutine note_deletion

    subroutine append_digit(input, inout, count, datatype)
        integer :: count, datatype, input(count), inout(count)
        if (datatype == MPI_INTEGER) inout = 10 * input + inout
    end subroutine append_digit

    subroutine note_error(comm, code)
        integer :: comm, code
        blamed = comm
        raised = class_of(code)
    end subroutine note_error

    subroutine query(extra, status, code)
        integer(MPI_ADDRESS_KIND) :: extra
        integer :: status(MPI_STATUS_SIZE), code
        status(MPI_TAG) = int(extra)
        call MPI_Status_set_cancelled(status, .false., code)
    end subroutine query

    subroutine release(extra, code)
        integer(MPI_ADDRESS_KIND) :: extra
        integer :: code
        extra = 0
        code = MPI_SUCCESS
    end subroutine release

    subroutine cancel(extra, is_complete, code)
        integer(MPI_ADDRESS_KIND) :: extra
        logical :: is_complete
        integer :: code
        if (.not. is_complete) extra = extra + 1
        code = MPI_SUCCESS
    end subroutine cancel
end module procedures

program callbacks_test
    use procedures
    implicit none
    integer(MPI_ADDRESS_KIND), parameter :: large = huge(0_MPI_ADDRESS_KIND) - 9, three = 3
    integer(MPI_ADDRESS_KIND), volatile :: state
    integer(MPI_ADDRESS_KIND) :: value
    integer :: own, duplicated, dropped, old, comm, number, op, handler, request, status(MPI_STATUS_SIZE)
    logical :: found

    call start()
    call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, value, found, ierr)
    CHECK(found .and. value == huge(0))
    call MPI_Comm_create_keyval(add_extra, note_deletion, own, three, ierr)
    call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, duplicated, three, ierr)
    call MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, dropped, three, ierr)
    call MPI_Keyval_create(MPI_DUP_FN, MPI_NULL_DELETE_FN, old, 0, ierr)
    call MPI_Comm_set_attr(MPI_COMM_WORLD, own, large, ierr)
    call MPI_Comm_set_attr(MPI_COMM_WORLD, duplicated, -large, ierr)
    call MPI_Comm_set_attr(MPI_COMM_WORLD, dropped, large, ierr)
    call MPI_Attr_put(MPI_COMM_WORLD, old, -7, ierr)

    call MPI_Comm_dup(MPI_COMM_WORLD, comm, ierr)
    call MPI_Comm_get_attr(comm, own, value, found, ierr)
    CHECK(found .and. value == large + 3)
    call MPI_Comm_get_attr(comm, duplicated, value, found, ierr)
    CHECK(found .and. value == -large)
    call MPI_Comm_get_attr(comm, dropped, value, found, ierr)
    CHECK(.not. found)
    call MPI_Attr_get(comm, old, number, found, ierr)
    CHECK(found .and. number == -7)
    call MPI_Comm_get_attr(comm, old, value, found, ierr)
    CHECK(found .and. value == -7)
    call MPI_Comm_delete_attr(comm, own, ierr)
    CHECK(deleted == large)

    call MPI_Op_create(append_digit, .false., op, ierr)
    call MPI_Allreduce(me + 1, number, 1, MPI_INTEGER, op, comm, ierr)
    CHECK(number == 12)
    call MPI_Op_free(op, ierr)

    call MPI_Comm_create_errhandler(note_error, handler, ierr)
    call MPI_Comm_set_errhandler(comm, handler, ierr)
    call MPI_Send(number, 1, MPI_INTEGER, ranks, 0, comm, ierr)
    CHECK(class_of(ierr) == MPI_ERR_RANK)
    CHECK(blamed == comm .and. raised == MPI_ERR_RANK)

    state = 41
    call MPI_Grequest_start(query, release, cancel, state, request, ierr)
    call MPI_Cancel(request, ierr)
    call MPI_Grequest_complete(request, ierr)
    call MPI_Wait(request, status, ierr)
    CHECK(status(MPI_TAG) == 42 .and. state == 0)
    call finish()
end program callbacks_test
