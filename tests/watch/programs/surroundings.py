"""Prints all that a program might notice of the watch."""

import atexit
import os
import pickle
import sys
import threading

import mpi4py

mpi4py.rc.thread_level = "funneled"
mpi4py.rc.initialize = False
mpi4py.rc.finalize = True
# It is registered before the watch begins, and must still be followed.
atexit.register(lambda: MPI.COMM_WORLD.Barrier())

from mpi4py import MPI  # noqa: E402

assert not MPI.Is_initialized()
MPI.Init_thread(MPI.THREAD_FUNNELED)
world = MPI.COMM_WORLD
request = world.Ibarrier()
request.Wait()
facts = [
    *(sys.argv, sys.orig_argv[1:], sys.path, __name__, __file__, __spec__, sorted(globals())),
    *(os.environ.get("PYTHONPATH"), getattr(sys.modules.get("sitecustomize"), "MARK", None)),
    *(MPI.Query_thread(), threading.active_count(), sys._getframe().f_back),
    *(type(world), type(world.Split()), type(world.Create_cart([2])), type(request)),
    *(pickle.loads(pickle.dumps(world)) is world, world.Send.__name__, world.Send.__doc__),
]
if world.rank == 0:
    print(*facts, sep="\n")
    left_open = open(sys.argv[1], "w")  # noqa: SIM115
    left_open.write("flushed")
