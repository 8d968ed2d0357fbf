! An old program: fixed form, mpif.h, and the datatype functions of MPI-1.
! abis: standard
      program old
      implicit none
      include 'mpif.h'
      integer ierr, me, extent, spaced, first, third
      integer sent(6), got(3), offsets(2), lengths(2), types(2)
      double precision time
      data sent /1, 2, 3, 4, 5, 6/, lengths /1, 1/

      call MPI_INIT(ierr)
      call MPI_COMM_RANK(MPI_COMM_WORLD, me, ierr)
      time = MPI_WTIME()
      call MPI_ADDRESS(sent(1), first, ierr)
      call MPI_ADDRESS(sent(3), third, ierr)
      offsets(1) = 0
      offsets(2) = third - first
      types(1) = MPI_INTEGER
      types(2) = MPI_UB
      call MPI_TYPE_STRUCT(2, lengths, offsets, types, spaced, ierr)
      call MPI_TYPE_COMMIT(spaced, ierr)
      call MPI_TYPE_EXTENT(spaced, extent, ierr)
      if (extent .ne. 8) stop 1
      call MPI_SENDRECV(sent, 3, spaced, 1 - me, 0, got, 3, MPI_INTEGER,
     &    1 - me, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierr)
      if (got(1) .ne. 1 .or. got(2) .ne. 3 .or. got(3) .ne. 5) stop 2
      if (MPI_WTIME() .le. time) stop 3
      if (kind(MPI_WTIME()) .ne. 8) stop 4
      call MPI_FINALIZE(ierr)
      end
