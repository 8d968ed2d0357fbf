"""Each rank writes a row of a netCDF-4 file collectively, and the first reads them all."""

import numpy
from mpi4py import MPI
from netCDF4 import Dataset

COLUMNS = 10_000
world = MPI.COMM_WORLD
expected = numpy.arange(world.size * COLUMNS).reshape(world.size, COLUMNS)

with Dataset("rows.nc", "w", parallel=True, comm=world) as file:
    file.createDimension("row", world.size)
    file.createDimension("column", COLUMNS)
    cells = file.createVariable("cells", "i8", ("row", "column"))
    cells.set_collective(True)
    cells[world.rank] = expected[world.rank]

if world.rank == 0:
    with Dataset("rows.nc") as file:
        print((file["cells"][:] == expected).all(axis=1).sum(), "rows are right")
