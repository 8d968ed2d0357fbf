! Commands and their arguments, which only the root has to give.
! transports: shm
#include "check.inc"

program spawn_test
    use check
    implicit none
    character(len=4096) :: commands(2)
    character(len=8) :: words(2, 3), got(2), sent
    integer :: parent, children, codes(2)

    call start()
    call MPI_Comm_get_parent(parent, ierr)
    if (parent /= MPI_COMM_NULL) then
        call get_command_argument(command_argument_count(), sent)
        if (command_argument_count() == 0) sent = "none"
        call MPI_Allgather(sent, 8, MPI_CHARACTER, got, 0, MPI_CHARACTER, parent, ierr)
        call MPI_Comm_disconnect(parent, ierr)
    else
        call get_command_argument(0, commands(1))
        commands(2) = commands(1)
        words(1, :) = [character(len=8) :: "a", " b c", ""]
        words(2, :) = [character(len=8) :: "d", "", "unread"]
        if (me /= 0) words = "endless"
        codes = -1
        call MPI_Comm_spawn_multiple(2, commands, words, [1, 1], [MPI_INFO_NULL, MPI_INFO_NULL], 0, &
                                     MPI_COMM_WORLD, children, codes, ierr)
        CHECK(all(codes == MPI_SUCCESS))
        call hear("b c", "d")
        call MPI_Comm_spawn(commands(1), MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, children, &
                            MPI_ERRCODES_IGNORE, ierr)
        call hear("none", "none")
    end if
    call finish()
contains
    subroutine hear(first, second)
        character(len=*), intent(in) :: first, second
        call MPI_Allgather(sent, 0, MPI_CHARACTER, got, 8, MPI_CHARACTER, children, ierr)
        CHECK(got(1) == first .and. got(2) == second)
        call MPI_Comm_disconnect(children, ierr)
    end subroutine hear
end program spawn_test
