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
        monkeypatch.setattr("pypilot._transport.mpi.ranks_on_host", lambda comm: 1)
    return pi.configure([], comm=COMM_WORLD)


@pytest.fixture
def buffered():
    return pi.configure([])
