"""Hands a communicator of mpi4py's to a C library. The argument says which is loaded first."""

import ctypes
import sys

LIBRARY = "./libcount.so"


def main() -> None:
    if sys.argv[1] == "library":
        ctypes.CDLL(LIBRARY)
    from mpi4py import MPI

    comm = MPI.COMM_WORLD.Dup()
    count = ctypes.CDLL(LIBRARY).count_ranks(ctypes.c_void_p(MPI._addressof(comm)))
    print(count, MPI.Get_library_version()[:6])
    comm.Free()


main()
