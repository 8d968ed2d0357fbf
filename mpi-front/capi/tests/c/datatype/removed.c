// The MPI-1 names of datatype functions.
// ranks: 1
// transports: shm
// abis: standard
#include "layout.h"

int main(void)
{
    start();
    MPI_Datatype type;
    MPI_Aint address, lower, upper, extent;
    OK(MPI_Address(&type, &address));
    CHECK_EQ(address, (MPI_Aint)&type);
    OK(MPI_Type_hvector(2, 2, 12, MPI_INT, &type));
    CHECK_SELECTS(type, 0, 1, 3, 4);
    OK(MPI_Type_hindexed(2, INTS(1, 2), AINTS(-8, 8), MPI_INT, &type));
    OK(MPI_Type_lb(type, &lower));
    OK(MPI_Type_ub(type, &upper));
    OK(MPI_Type_extent(type, &extent));
    CHECK(lower == -8 && upper == 16 && extent == 24);
    CHECK_SELECTS(type, -2, 2, 3);
    OK(MPI_Type_struct(2, INTS(1, 1), AINTS(20, 0), (MPI_Datatype[]){MPI_INT, MPI_2INT}, &type));
    CHECK_SELECTS(type, 5, 0, 1);
    OK(MPI_Type_struct(3, INTS(1, 1, 1), AINTS(-4, 0, 28),
                       (MPI_Datatype[]){MPI_LB, MPI_INT, MPI_UB}, &type));
    OK(MPI_Type_extent(type, &extent));
    CHECK_EQ(extent, 32);
    return finish();
}
