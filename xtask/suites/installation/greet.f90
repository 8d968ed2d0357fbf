! Prints the sum of all ranks, and which library added them up.
program greet
    use mpi_f08, only: MPI_Allreduce, MPI_Comm_rank, MPI_COMM_WORLD, MPI_Finalize, MPI_Get_library_version, &
                       MPI_Init, MPI_INTEGER, MPI_MAX_LIBRARY_VERSION_STRING, MPI_SUM
    implicit none (type, external)
    character(len=MPI_MAX_LIBRARY_VERSION_STRING) :: library
    integer :: me, total, length

    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, me)
    call MPI_Allreduce(me, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
    call MPI_Get_library_version(library, length)
    print "(i0, 1x, a6)", total, library
    call MPI_Finalize()
end program greet
