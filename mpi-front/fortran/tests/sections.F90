! mpi_f08 treats an array section with gaps as its contiguous copy, in every kind of call.
! abis: standard
! ranks: 1 2
#define F08
#include "check.inc"

program sections_test
    use check
    implicit none
    integer, asynchronous, target :: a(20, 3), b(20, 3)
    integer :: flat(60), other, i
    type(MPI_Request) :: requests(2)

    call start()
    other = ranks - 1 - me
    a = reshape([(i, i = 1, 60)], shape(a))
    call blocking()
    call nonblocking()
    call spanning_datatypes()
    call collectives()
    ! gfortran 8 passes a short-lived copy of an array of components.
#if __GNUC__ != 8
    call components()
#endif
    call one_sided()
    call refusals()
    call finish()
contains
    subroutine blocking()
        type(MPI_Status) :: status
        integer :: count

        call MPI_Sendrecv(a(1:20:2, :), 30, MPI_INTEGER, other, 0, flat, 30, MPI_INTEGER, other, 0, &
                          MPI_COMM_WORLD, status)
        CHECK(all(flat(:30) == [(i, i = 1, 59, 2)]))

        ! Every prefix of a section that runs backwards.
        do count = 0, 21
            b = 0
            call MPI_Sendrecv(a, count, MPI_INTEGER, other, 0, b(20:1:-3, 3:1:-1), count, MPI_INTEGER, other, 0, &
                              MPI_COMM_WORLD, status)
            CHECK(all([b(20:1:-3, 3:1:-1)] == [(merge(i, 0, i <= count), i = 1, 21)]))
            CHECK(sum(b) == count * (count + 1) / 2)
            call MPI_Get_count(status, MPI_INTEGER, i)
            CHECK(i == count)
        end do

        call MPI_Sendrecv(a(2, :), 12_MPI_COUNT_KIND, MPI_BYTE, other, 0, flat, 12_MPI_COUNT_KIND, MPI_BYTE, &
                          other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
        CHECK(all(flat(:3) == [2, 22, 42]))
    end subroutine blocking

    subroutine nonblocking()
        b = 0
        call MPI_Irecv(b(5, :), 3, MPI_INTEGER, other, 0, MPI_COMM_WORLD, requests(1))
        call send_later(a(7, :))
        call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
        CHECK(all(b(5, :) == [7, 27, 47]) .and. sum(b) == 81)
    end subroutine nonblocking

    subroutine send_later(row)
        integer, asynchronous, intent(in) :: row(:)
        call MPI_Issend(row, size(row), MPI_INTEGER, other, 0, MPI_COMM_WORLD, requests(2))
    end subroutine send_later

    ! These need copies, which a persistent request renews and a freed one keeps.
    subroutine spanning_datatypes()
        type(MPI_Datatype) :: ends

        call MPI_Type_vector(2, 1, 2, MPI_INTEGER, ends)
        call MPI_Type_commit(ends)
        b = 0
        call MPI_Recv_init(b(1, :), 1, ends, other, 0, MPI_COMM_WORLD, requests(1))
        call MPI_Send_init(b(2, :), 1, ends, other, 0, MPI_COMM_WORLD, requests(2))
        do i = 1, 2
            b(2, :) = [1, 2, 3] * i
            call MPI_Startall(2, requests)
            call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
            CHECK(all(b(1, :) == [1, 0, 3] * i))
        end do
        call MPI_Request_free(requests(1))
        call MPI_Request_free(requests(2))

        call MPI_Issend(a(9, :), 1, ends, other, 0, MPI_COMM_WORLD, requests(1))
        call MPI_Request_free(requests(1))
        call MPI_Recv(flat, 2, MPI_INTEGER, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
        CHECK(all(flat(:2) == [9, 49]))
        call MPI_Barrier(MPI_COMM_WORLD)
        call MPI_Type_free(ends)
    end subroutine spanning_datatypes

    subroutine collectives()
        b = 0
        call MPI_Iallreduce(a(1:20:2, 2), b(11:20, 1), 10, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, requests(1))
        call MPI_Iallgather(me + 1, 1, MPI_INTEGER, b(1, 2:), 1, MPI_INTEGER, MPI_COMM_WORLD, requests(2))
        call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
        CHECK(all(b(11:20, 1) == ranks * a(1:20:2, 2)))
        CHECK(all(b(1, 2:) == [1, merge(2, 0, ranks == 2)]))

        call MPI_Allreduce_init(MPI_IN_PLACE, b(3, :), 3, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, &
                                requests(1))
        do i = 1, 2
            b(3, :) = i
            call MPI_Start(requests(1))
            call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
            CHECK(all(b(3, :) == ranks * i))
        end do
        call MPI_Request_free(requests(1))

        call MPI_Reduce_local(a(1, :), b(3, :), 3, MPI_INTEGER, MPI_SUM)
        CHECK(all(b(3, :) == 2 * ranks + a(1, :)))
    end subroutine collectives

    subroutine components()
        type particle
            double precision :: mass
            integer :: label
        end type particle
        type(particle), asynchronous, target :: particles(3)
        integer, pointer :: labels(:)
        character(len=3) :: words(4)

        particles = particle(1d0, 0)
        labels => particles%label
        call MPI_Irecv(labels, 3, MPI_INTEGER, other, 0, MPI_COMM_WORLD, requests(1))
        call MPI_Send(a, 3, MPI_INTEGER, other, 0, MPI_COMM_WORLD)
        call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
        CHECK(all(particles%label == [1, 2, 3]) .and. all(nint(particles%mass) == 1))

        call MPI_Irecv(particles%label, 3, MPI_INTEGER, other, 0, MPI_COMM_WORLD, requests(1))
        call MPI_Barrier(MPI_COMM_WORLD)
        call MPI_Send(a(4:, 1), 3, MPI_INTEGER, other, 0, MPI_COMM_WORLD)
        call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
        CHECK(all(particles%label == [4, 5, 6]) .and. all(nint(particles%mass) == 1))

        words = "---"
        call MPI_Sendrecv("abcdef", 5, MPI_CHARACTER, other, 0, words(::2), 5, MPI_CHARACTER, other, 0, &
                          MPI_COMM_WORLD, MPI_STATUS_IGNORE)
        CHECK(all(words == ["abc", "---", "de-", "---"]))
    end subroutine components

    subroutine one_sided()
        integer(MPI_ADDRESS_KIND), parameter :: zero = 0
        type(MPI_Win) :: window

        b = 0
        call MPI_Win_create(a, 240_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_WORLD, window)
        call MPI_Win_fence(0, window)
        call MPI_Get(b(4:8:4, :), 6, MPI_INTEGER, other, zero, 6, MPI_INTEGER, window)
        call MPI_Win_fence(0, window)
        CHECK(all([b(4:8:4, :)] == [1, 2, 3, 4, 5, 6]) .and. sum(b) == 21)
        call MPI_Accumulate(b(8, :), 3, MPI_INTEGER, other, zero, 3, MPI_INTEGER, MPI_SUM, window)
        call MPI_Win_fence(0, window)
        CHECK(all(a(:3, 1) == [3, 6, 9]))
        call MPI_Win_free(window)
    end subroutine one_sided

    subroutine refusals()
        type(MPI_Win) :: window

        call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN)
        call MPI_Send(a(1, :), 4, MPI_INTEGER, other, 0, MPI_COMM_WORLD, ierr)
        CHECK(class_of(ierr) == MPI_ERR_BUFFER)
        call MPI_Win_create(a(1, :), 12_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_WORLD, window, ierr)
        CHECK(class_of(ierr) == MPI_ERR_BUFFER)
    end subroutine refusals
end program sections_test
