import os
import signal
import sys
import textwrap
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests import support
from tests.uses_mpi import uses_mpi

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def pytest_configure():
    # A shell starts a background job with these ignored, and the programs under test would be too.
    # A handled signal, by contrast, is back to its default in a new program.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.hookimpl(tryfirst=True)  # Before -m chooses.
def pytest_collection_modifyitems(items):
    for item in filter(uses_mpi, items):
        item.add_marker("uses_mpi")
    for item in items:
        if item.get_closest_marker("timed") or {"browser", "firefox"} & set(item.fixturenames):
            item.add_marker("long")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    has_twin_on_ranks = "ranks" in getattr(item, "fixturenames", ())
    support.ranks_allowed = has_twin_on_ranks or bool(item.get_closest_marker("uses_mpi"))


@pytest.fixture(scope="session")
def data():
    """The folder of real inputs, which are not ours to distribute."""
    folder = os.environ.get("PYPILOT_DATA", "")
    support.need(folder and Path(folder).is_dir(), "PYPILOT_DATA names no folder of real inputs")
    return Path(folder).resolve()


@pytest.fixture(params=["1", "0"], ids=["shared memory", "MPI alone"])
def either_path(request, monkeypatch):
    """Repeat a test with all messages sent through MPI, as they are between hosts."""
    monkeypatch.setenv("PYPILOT_SHARED_MEMORY", request.param)


@pytest.fixture
def launch(tmp_path):
    """Run a program in a folder of its own; serially without `ranks`.

    It is a file, or else text that is saved as program.py, for a few lines that a test varies.
    With `simulated`, a list of options for the command, the ranks are simulated.
    """

    def launch(program, *args, simulated=None, **options):
        if isinstance(program, str):
            (tmp_path / "program.py").write_text(textwrap.dedent(program), encoding="utf-8")
            program = "program.py"
        start = [sys.executable]
        if simulated is not None:
            start = [support.BIN / "pypilot", "simulate", "-n", options.pop("ranks"), *simulated]
        return support.run([*start, program, *args], cwd=tmp_path, **options)

    return launch
