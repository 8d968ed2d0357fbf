"""Runs mpi4py's test/main.py with the given arguments, on Muster only.

Each rank's report goes to a file of its own, RANK.log, so that none are interleaved.
"""

import os
import runpy
import sys

from mpi4py import MPI

library = MPI.Get_library_version()
if not library.startswith("Muster"):
    sys.exit(f"the library is not Muster, but {library}")

with open(f"{MPI.COMM_WORLD.rank}.log", "w", encoding="utf-8") as report:
    os.dup2(report.fileno(), sys.stderr.fileno())
del sys.argv[0]
sys.path[0] = os.path.dirname(sys.argv[0])
runpy.run_path(sys.argv[0], run_name="__main__")
