import pytest

import pypilot as pi


@pytest.fixture(params=["", "d"], ids=["buffered", "unbuffered"])
def pilot(request):
    return pi.configure([], services=request.param)


@pytest.fixture(params=[True, False], ids=["one host", "as if on many hosts"])
def on_any_hosts(request, monkeypatch):
    """Messages and reductions take other paths across hosts. Both work on one."""
    from mpi4py.MPI import COMM_WORLD

    if not request.param:
        from pypilot._transport import mpi

        meet = mpi.meet_neighbours
        apart = {"has_all_ranks": False, "memory": None}
        monkeypatch.setattr(mpi, "meet_neighbours", lambda comm: meet(comm)._replace(**apart))
    return pi.configure([], comm=COMM_WORLD)


@pytest.fixture
def buffered():
    return pi.configure([])
