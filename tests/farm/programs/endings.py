"""Ends a program in some way while a block's workers still wait: endings.py WAY"""

import sys

import mpi4py

import pypilot as pi

way = sys.argv[1]
if "funneled" in way:
    mpi4py.rc.thread_level = "funneled"
if way == "started funneled":
    import mpi4py.MPI
if way == "in a job":
    with pi.configure().start(), pi.Farm():
        pass
with pi.Farm() as farm:
    assert "a Farm was started" in str(farm.submit(lambda: pi.Farm().run(id)).exception())
unflushed = open("results", "w")  # noqa: SIM115
unflushed.write(str(pi.Farm().run(lambda farm: sum(farm.map(abs, range(4))))))
if way == "asked funneled":
    assert mpi4py.MPI.Query_thread() == mpi4py.MPI.THREAD_SERIALIZED
if way == "raise":
    raise KeyError("after the block")
if way == "exit":
    sys.exit(3)
if way == "finalize":
    mpi4py.MPI.Finalize()
