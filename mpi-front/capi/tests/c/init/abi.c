// The MPI_Abi_ functions.
// ranks: 1
// transports: shm
// abis: standard mpich
#include "check.h"

static void expect_hint(MPI_Info info, const char *key, const char *expected)
{
    char value[16];
    int length = sizeof value, found = 0;
    OK(MPI_Info_get_string(info, key, &length, value, &found));
    CHECK(found);
    CHECK_STR(value, expected);
}

int main(void)
{
    int major, minor, is_set = 0;
    short truth = -1, falsehood = -1;
    MPI_Info info;
    OK(MPI_Abi_get_version(&major, &minor));
    OK(MPI_Abi_get_info(&info));
    expect_hint(info, "mpi_aint_size", sizeof(MPI_Aint) == 8 ? "8" : "4");
    expect_hint(info, "mpi_count_size", "8");
    OK(MPI_Info_free(&info));

    start();
    return_errors();
    OK(MPI_Abi_get_fortran_info(&info));
#ifdef ABI_STANDARD
    CHECK(major == MPI_ABI_VERSION && minor == MPI_ABI_SUBVERSION);
    expect_hint(info, "mpi_double_precision_size", "8");
    expect_hint(info, "mpi_integer8_supported", "true");
    CHECK_CLASS(MPI_Abi_set_fortran_info(info), MPI_ERR_ABI);
    OK(MPI_Info_free(&info));
#else
    CHECK(major == -1 && minor == -1 && info == MPI_INFO_NULL);
#endif

    OK(MPI_Abi_get_fortran_booleans(2, &truth, &falsehood, &is_set));
    CHECK(is_set && truth == 1 && falsehood == 0);
    CHECK_CLASS(MPI_Abi_get_fortran_booleans(3, &truth, &falsehood, &is_set), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Abi_set_fortran_booleans(2, &truth, &falsehood), MPI_ERR_ABI);
    return finish();
}
