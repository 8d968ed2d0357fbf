! Statuses, arrays of requests, positions that count from one, and the sentinels.
! ranks: 1 3
#include "check.inc"

program requests_test
    use check
    implicit none
    integer :: left, right

    call start()
    left = modulo(me - 1, ranks)
    right = modulo(me + 1, ranks)
    call completion()
    call bottom()
    call collectives()
    call graphs()
    call finish()
contains
    subroutine completion()
        integer, parameter :: n = 20
        integer, asynchronous :: got(n)
        integer :: requests(n), places(n), statuses(MPI_STATUS_SIZE, n), status(MPI_STATUS_SIZE), i, count

        do i = 1, n
            call MPI_Irecv(got(i), 1, MPI_INTEGER, left, i, MPI_COMM_WORLD, requests(i), ierr)
        end do
        call MPI_Send(70, 1, MPI_INTEGER, right, 7, MPI_COMM_WORLD, ierr)
        call MPI_Waitany(n, requests, i, status, ierr)
        CHECK(i == 7 .and. got(7) == 70 .and. requests(7) == MPI_REQUEST_NULL)
        CHECK(status(MPI_SOURCE) == left .and. status(MPI_TAG) == 7)
        call MPI_Get_count(status, MPI_INTEGER, count, ierr)
        CHECK(count == 1)
        call MPI_Barrier(MPI_COMM_WORLD, ierr)

        call MPI_Send(10, 1, MPI_INTEGER, right, 1, MPI_COMM_WORLD, ierr)
        places = -5
        call MPI_Waitsome(n, requests, count, places, MPI_STATUSES_IGNORE, ierr)
        CHECK(count == 1 .and. places(1) == 1 .and. all(places(2:) == -5))
        call MPI_Barrier(MPI_COMM_WORLD, ierr)

        do i = 2, n
            if (i /= 7) call MPI_Send(10 * i, 1, MPI_INTEGER, right, i, MPI_COMM_WORLD, ierr)
        end do
        call MPI_Waitall(n, requests, statuses, ierr)
        CHECK(all(requests == MPI_REQUEST_NULL) .and. statuses(MPI_TAG, n) == n)
        CHECK(all(got == [(10 * i, i = 1, n)]))
        call MPI_Waitany(n, requests, i, MPI_STATUS_IGNORE, ierr)
        CHECK(i == MPI_UNDEFINED)
        CHECK(all(MPI_STATUS_IGNORE == 0) .and. all(MPI_STATUSES_IGNORE == 0))
    end subroutine completion

    subroutine bottom()
        integer, volatile :: whole
        double precision, volatile :: fraction
        integer(MPI_ADDRESS_KIND) :: addresses(2)
        integer :: pair
#if defined(DEBIAN_MPICH) && !defined(MODULE)
        ! That mpif.h leaves them to the program.
        integer(MPI_ADDRESS_KIND), external :: MPI_Aint_add, MPI_Aint_diff
#endif

        call MPI_Get_address(whole, addresses(1), ierr)
        call MPI_Get_address(fraction, addresses(2), ierr)
        CHECK(MPI_Aint_add(addresses(1), MPI_Aint_diff(addresses(2), addresses(1))) == addresses(2))
        call MPI_Type_create_struct(2, [1, 1], addresses, [MPI_INTEGER, MPI_DOUBLE_PRECISION], pair, ierr)
        call MPI_Type_commit(pair, ierr)
        whole = me + 4
        fraction = me + 0.5d0
        call MPI_Bcast(MPI_BOTTOM, 1, pair, 0, MPI_COMM_WORLD, ierr)
        CHECK(whole == 4 .and. nint(2 * fraction) == 1)
        call MPI_Type_free(pair, ierr)
        CHECK(pair == MPI_DATATYPE_NULL)
    end subroutine bottom

    subroutine collectives()
        integer :: total, values(ranks), ones(ranks), offsets(ranks), types(ranks), i
        logical :: flags(2)

        total = me + 1
        call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierr)
        CHECK(total == ranks * (ranks + 1) / 2)
        flags = [me == 0, .false.]
        call MPI_Allreduce(MPI_IN_PLACE, flags, 2, MPI_LOGICAL, MPI_LOR, MPI_COMM_WORLD, ierr)
        CHECK(all(flags .eqv. [.true., .false.]))

        values = [(100 * me + i, i = 0, ranks - 1)]
        ones = 1
        offsets = [(4 * i, i = 0, ranks - 1)]
        types = MPI_INTEGER
        call MPI_Alltoallw(MPI_IN_PLACE, [0], [0], [0], values, ones, offsets, types, MPI_COMM_WORLD, ierr)
        CHECK(all(values == [(100 * i + me, i = 0, ranks - 1)]))
    end subroutine collectives

    subroutine graphs()
        integer(MPI_ADDRESS_KIND), parameter :: offsets(2) = [0, 4]
        integer :: graph, inward, outward, got(2), dims(1), coords(1)
        logical :: weighted, periods(1)

        call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 2, [left, left], MPI_UNWEIGHTED, 2, [right, right], &
                                            MPI_UNWEIGHTED, MPI_INFO_NULL, .false., graph, ierr)
        call MPI_Dist_graph_neighbors_count(graph, inward, outward, weighted, ierr)
        CHECK(inward == 2 .and. outward == 2 .and. .not. weighted)
        call MPI_Neighbor_alltoallw([me, -me], [1, 1], offsets, [MPI_INTEGER, MPI_INTEGER], &
                                    got, [1, 1], offsets, [MPI_INTEGER, MPI_INTEGER], graph, ierr)
        CHECK(all(got == [left, -left]))
        call MPI_Comm_free(graph, ierr)

        call MPI_Cart_create(MPI_COMM_WORLD, 1, [ranks], [.true.], .false., graph, ierr)
        call MPI_Cart_get(graph, 1, dims, periods, coords, ierr)
        CHECK(dims(1) == ranks .and. coords(1) == me .and. (periods(1) .eqv. .true.))
        call MPI_Comm_free(graph, ierr)
        CHECK(graph == MPI_COMM_NULL)
    end subroutine graphs
end program requests_test
