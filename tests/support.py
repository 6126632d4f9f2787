"""Runs programs on real ranks, under a deadline."""

import contextlib
import functools
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from pypilot._transport.environment import without_launcher

ROOT = Path(__file__).resolve().parent.parent
BIN = Path(sys.executable).parent
OPEN_MPI = (BIN / "ompi_info").exists()
_CROWD = 5

# conftest.py sets this for each test.
ranks_allowed = True


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str
    seconds: float


def need(condition, reason):
    """Skip a test that this machine cannot run. CI provides everything, so there it fails."""
    if condition:
        return
    if os.environ.get("PYPILOT_REQUIRE_ALL"):
        pytest.fail(reason)
    pytest.skip(reason)


@functools.cache
def _scratch():
    return tempfile.TemporaryDirectory(prefix="pypilot-", ignore_cleanup_errors=True)


def environment(**extra):
    variables = without_launcher(os.environ)
    # Unbuffered output would hide lines lost in an abort; cached bytecode starts ranks sooner.
    variables.pop("PYTHONUNBUFFERED", None)
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    variables["PATH"] = f"{BIN}{os.pathsep}{variables.get('PATH', '')}"
    # NumPy's idle threads would spin for 0.1 s in each process, on cores that other tests need.
    variables["OPENBLAS_THREAD_TIMEOUT"] = "4"
    # A killed Open MPI leaves a folder there, which stops a later one that gets its process id.
    variables["TMPDIR"] = tempfile.mkdtemp(dir=_scratch().name)
    variables["PYPILOT_JOBS"] = os.path.join(_scratch().name, "jobs")
    if OPEN_MPI:
        variables |= {
            "OMPI_ALLOW_RUN_AS_ROOT": "1",
            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
            "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
            "OMPI_MCA_btl": "self,sm",
        }
    return variables | extra


def start(command, *, ranks=None, cwd=None, env=None, **options):
    """Start a command, under mpiexec if `ranks` is given."""
    launcher = []
    if ranks:
        assert ranks_allowed, "mark this test `uses_mpi`, so that it runs on Open MPI too"
        launcher = [BIN / "mpiexec", "-n", ranks]
        # A job of many ranks must not starve a test that runs beside it against a time limit.
        if int(ranks) >= _CROWD and "PYTEST_XDIST_WORKER" in os.environ:
            launcher = ["nice", "-n", 5, *launcher]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(
        [str(word) for word in [*launcher, *command]],
        cwd=cwd,
        env=environment(**(env or {})),
        encoding="utf-8",
        errors="replace",
        **(streams | options),
    )


def kill_tree(process):
    """Send SIGKILL to a process from `start` and to all that descends from it."""
    with contextlib.suppress(psutil.NoSuchProcess):
        root = psutil.Process(process.pid)
        for member in [root, *root.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()


def finish(process, *, deadline=60):
    began = time.monotonic()
    try:
        stdout, stderr = process.communicate(timeout=deadline)
    except subprocess.TimeoutExpired:
        kill_tree(process)
        stdout, stderr = process.communicate(timeout=10)
        pytest.fail(f"{process.args} still ran after {deadline} s\n{stdout}\n{stderr}")
    return Outcome(process.returncode, stdout, stderr, time.monotonic() - began)


def run(command, *, deadline=60, **options):
    return finish(start(command, **options), deadline=deadline)


def processes_naming(word):
    """Return the live processes that have `word` on their command line."""
    return [
        process
        for process in psutil.process_iter(["cmdline"])
        if str(word) in (process.info["cmdline"] or ())
    ]


def eventually(condition, seconds=10):
    """Return whether `condition()` comes true in time."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True


def line_of(program, text):
    """Return the number of the one line of a program that holds the text."""
    (number,) = [n for n, line in enumerate(program.read_text().splitlines(), 1) if text in line]
    return number
