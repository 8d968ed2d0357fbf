! Strings lose their blanks on the way in, and are padded or cut on the way out.
#include "check.inc"

program strings_test
    use check
    implicit none
    character(len=MPI_MAX_OBJECT_NAME) :: name
    character(len=12) :: text
    character(len=3) :: short(2)
    integer :: info, length, file
    logical :: found

    call start()
    call MPI_Comm_set_name(MPI_COMM_WORLD, " all of us  ", ierr)
    name = repeat("x", len(name))
    call MPI_Comm_get_name(MPI_COMM_WORLD, name, length, ierr)
    CHECK(name == " all of us" .and. length == 10)

    call MPI_Info_create(info, ierr)
    call MPI_Info_set(info, "  key ", " two words  ", ierr)
    call MPI_Info_get_nthkey(info, 0, text, ierr)
    CHECK(text == "key")
    call MPI_Info_get(info, "key", 5, text, found, ierr)
    CHECK(found .and. text == "two w")
    call MPI_Info_get(info, "other", 12, text, found, ierr)
    CHECK(.not. found .and. text == "two w")
    short = "---"
    call MPI_Info_get(info, "key", huge(0), short(1), found, ierr)
    CHECK(short(1) == "two" .and. short(2) == "---")
#ifndef DEBIAN_OPENMPI
    length = 0
    call MPI_Info_get_string(info, "key", length, text, found, ierr)
    CHECK(length == 9 .and. text == "two w")
    call MPI_Info_get_string(info, "key", length, text, found, ierr)
    CHECK(length == 9 .and. text == "two words")
#endif
    call MPI_Info_free(info, ierr)

    call MPI_File_open(MPI_COMM_WORLD, "data   ", MPI_MODE_CREATE + MPI_MODE_RDWR, MPI_INFO_NULL, file, ierr)
    CHECK(ierr == MPI_SUCCESS)
    inquire (file="data", exist=found)
    CHECK(found)
    call MPI_File_set_view(file, 0_MPI_OFFSET_KIND, MPI_CHARACTER, MPI_CHARACTER, "native  ", MPI_INFO_NULL, ierr)
    call MPI_File_write_ordered(file, merge("ab", "cd", me == 0), 2, MPI_CHARACTER, MPI_STATUS_IGNORE, ierr)
    call MPI_File_sync(file, ierr)
    call MPI_Barrier(MPI_COMM_WORLD, ierr)
    call MPI_File_read_at(file, 0_MPI_OFFSET_KIND, text, 4, MPI_CHARACTER, MPI_STATUS_IGNORE, ierr)
    CHECK(text(:4) == "abcd")
    call MPI_File_close(file, ierr)
    CHECK(file == MPI_FILE_NULL)
    call finish()
end program strings_test
