"""Rank 1 is late for a pickled message, and rank 0 for a reduction."""

import time

from mpi4py import MPI

world = MPI.COMM_WORLD
world.Barrier()
if world.rank == 1:
    time.sleep(0.5)
    world.send({"late": True}, dest=0)
else:
    world.recv(source=1)
    time.sleep(0.5)
world.Allreduce(MPI.IN_PLACE, [bytearray(8), MPI.DOUBLE])
