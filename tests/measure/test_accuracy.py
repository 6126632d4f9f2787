"""Jobs of known size: CPU time and bytes within 2%, peak memory within 2% or 10 MiB."""

import resource
import subprocess
import sys
import time
from pathlib import Path

import pytest

from pypilot._measure.meter import Meter

MIB = 2**20
PROGRAMS = Path(__file__).parent / "programs"
PYTHON = [sys.executable, "-I", "-S", "-c"]
OWN_SIZE = "print(open('/proc/self/statm').read().split()[1])"


def about(size):
    return pytest.approx(size, rel=0.02, abs=10 * MIB)


@pytest.fixture(scope="module")
def interpreter():
    """The bytes of an interpreter that has done nothing."""
    return int(subprocess.check_output([*PYTHON, OWN_SIZE])) * resource.getpagesize()


def test_cpu_time_includes_children_that_nobody_waits_for(supervisor, tmp_path):
    usage = supervisor.run([*PYTHON, (PROGRAMS / "orphans.py").read_text()], cwd=tmp_path)
    used = [float(path.read_text()) for path in tmp_path.iterdir()]
    assert len(used) == 3 and usage.cpu_seconds == pytest.approx(sum(used), rel=0.02)


def test_bytes_and_calls_of_children_are_counted(supervisor, tmp_path):
    copy = "dd if=/dev/zero bs=8k count=1280 status=none"
    usage = supervisor.run(["sh", "-c", f"{copy} of=a; ({copy} of=b &)"], cwd=tmp_path)
    assert (usage.written_bytes, usage.write_calls) == (20 * MIB, 2560)
    assert usage.read_bytes == pytest.approx(20 * MIB, rel=0.02)
    assert usage.read_calls == pytest.approx(2560, rel=0.02)


@pytest.mark.parametrize("wrapper", [[], ["sh", "-c", '"$@"; true', "sh"]])
def test_memory_freed_before_exit_is_seen(supervisor, interpreter, wrapper):
    usage = supervisor.run([*wrapper, *PYTHON, "len(b'x' * (100 << 20))"])
    assert usage.peak_memory_bytes == about(100 * MIB + interpreter)


def test_private_memory_adds_up_and_shared_memory_counts_once(supervisor, interpreter):
    program = (PROGRAMS / "forked_memory.py").read_text()
    usage = supervisor.run([*PYTHON, program])
    assert usage.peak_memory_bytes == about(120 * MIB + interpreter)
    assert usage.peak_virtual_bytes >= 240 * MIB


def test_starting_children_does_not_double_a_parent(supervisor, interpreter):
    program = (
        "import os\n"
        "held = b'x' * (60 << 20)\n"
        "for _ in range(200): os.waitpid(os.posix_spawnp('true', ['true'], os.environ), 0)"
    )
    assert supervisor.run([*PYTHON, program]).peak_memory_bytes == about(60 * MIB + interpreter)


def test_a_large_caller_is_not_counted(supervisor):
    ballast = b"x" * (100 * MIB)
    assert supervisor.run(["true"]).peak_memory_bytes < 7 * MIB < len(ballast)


@pytest.mark.usefixtures("supervisor")
def test_each_lap_has_its_own_time_and_peak():
    meter = Meter()
    _, resting = meter.lap()
    began = time.process_time()
    len(b"x" * (80 * MIB))
    spent = time.process_time() - began
    seconds, peak = meter.lap()
    assert peak == about(resting + 80 * MIB)
    assert seconds == pytest.approx(spent, abs=0.01)
    assert meter.lap() == (pytest.approx(0, abs=0.01), about(resting))
