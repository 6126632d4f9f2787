import random
import shlex
import shutil
import sys

import pytest

from pypilot._debug.tape_reader import TapeFile
from pypilot._job.tape.format import WINDOW_SIZE
from pypilot._trace.format import TraceError
from tests import support
from tests.simulation.conftest import PROGRAMS, PYPILOT

LONG = pytest.mark.long
COUNTS = PROGRAMS / "counts.py"
# The status and some words of the replay of MAIN, and of the worker that brings the end about.
ENDINGS = {
    "ends": [(0, "has run to its end"), (0, "has run to its end")],
    "raises": [(3, "since worker1 failed: ValueError"), (1, "ValueError: after")],
    "deadlocks": [(24, "MAIN -> worker1 -> MAIN"), (24, 'ends in read("%d")')],
    "killed": [(3, "was killed"), (-9, "")],
}


@pytest.mark.parametrize(
    "ending", [pytest.param(name, marks=[] if name == "raises" else LONG) for name in ENDINGS]
)
def test_each_process_of_a_real_run_is_told_the_same_again(python, command, ending):
    real = python(PROGRAMS / "busy.py", ending, "-pisvc=r", ranks=3)
    assert (real.status == 0) == (ending == "ends"), real.stderr
    for name, (status, words) in zip(("MAIN", "worker1"), ENDINGS[ending], strict=True):
        again = command("replay", "--process", name)
        assert again.status == status and words in again.stderr, again.stderr
        assert again.stdout.startswith(name) and again.stdout in real.stdout
        assert "warning" not in again.stderr
    if ending in ("raises", "deadlocks"):
        [advice] = [line for line in real.stderr.splitlines() if line.startswith("To look closer")]
        assert shlex.split(advice.split("`")[1])[:3] == ["pypilot", "replay", "pilot.trace"]


@LONG
@pytest.mark.parametrize("seed", [1, 1_000_002])
def test_a_simulated_run_replays_too(command, seed):
    first = command("simulate", "-n", 4, "--seed", seed, PROGRAMS / "busy.py", "ends", "-pisvc=r")
    assert (first.status, first.stderr) == (0, "")
    for rank in (0, 3):
        again = command("replay", "--process", rank)
        assert again.status == 0 and again.stdout and again.stdout in first.stdout, again.stderr


def test_bytes_that_hold_no_value_make_no_difference(python, command):
    real = python(PROGRAMS / "padded.py", "-pisvc=r", ranks=2)
    assert (real.status, real.stderr) == (0, "")
    for rank in range(2):
        again = command("replay", "--process", rank)
        assert again.status == 0 and "has run to its end" in again.stderr, again.stderr


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """A run of the serial fallback, long enough to fill several windows of its tape."""
    folder = tmp_path_factory.mktemp("recorded")
    outcome = support.run([sys.executable, COUNTS, 400, "-pisvc=r"], cwd=folder)
    assert outcome.status == 0, outcome.stderr
    return folder / "pilot.trace", outcome.stdout


def replay(trace, *words, change=""):
    return support.run([PYPILOT, "replay", trace, *words], env={"CHANGE": change})


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        ("call", ['recorded: write("%d") on', "with 102, at", 'now:      write("%lf") on']),
        ("value", ["with 102, at", "with -7, at", "--any-values"]),
        pytest.param("end", ['recorded: write("%d")', "now:      the process ends"], marks=LONG),
        pytest.param("graph", ["declares other processes, channels"], marks=LONG),
    ],
)
def test_a_call_that_differs_stops_it(recorded, change, shown):
    outcome = replay(recorded[0], "--process", "worker", change=change)
    assert outcome.status == 4 and all(words in outcome.stderr for words in shown), outcome.stderr
    assert len(outcome.stdout.splitlines()) == (0 if change == "graph" else 3)


@LONG
def test_an_edited_copy_may_send_other_values(recorded, tmp_path):
    (tmp_path / "copy.py").write_text("\n\n" + COUNTS.read_text())
    words = ["--process", "worker", "--any-values", "--program", tmp_path / "copy.py"]
    outcome = replay(recorded[0], *words, change="value")
    assert (outcome.status, outcome.stdout) == (0, recorded[1])


@pytest.mark.parametrize(
    ("suffix", "damage"),
    [
        ("tape", "flip"),
        pytest.param("tape", "cut", marks=LONG),
        pytest.param("bulk", "flip", marks=LONG),
        pytest.param("bulk", "cut", marks=LONG),
    ],
)
def test_a_damaged_recording_replays_as_far_as_it_goes(recorded, tmp_path, suffix, damage):
    trace = shutil.copytree(recorded[0], tmp_path / "copy")
    path = trace / f"rank-1.job-1.{suffix}"
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data if damage == "flip" else data[: len(data) // 2])
    outcome = replay(trace, "--process", "worker")
    assert outcome.status == 3 and f"{path} is damaged" in outcome.stderr, outcome.stderr
    assert recorded[1].startswith(outcome.stdout) and 150 < len(outcome.stdout.splitlines()) < 250


def test_no_damage_gives_a_wrong_record(recorded, tmp_path):
    path = recorded[0] / "rank-1.job-1.tape"
    whole, data = list(TapeFile(path).records()), path.read_bytes()
    assert len(data) > 2 * WINDOW_SIZE
    chance = random.Random(0)
    for _ in range(40):
        at, length = chance.randrange(chance.choice([600, len(data)])), chance.choice([1, 30, 5000])
        patch = chance.choice([bytes(length), chance.randbytes(length)])
        (tmp_path / "it").write_bytes(data[:at] + patch + data[at + length :])
        try:
            records = list(TapeFile(tmp_path / "it").records())
        except TraceError as error:
            assert "damaged" in str(error) or "version" in str(error)
        else:
            assert records == whole[: len(records)]


@LONG
def test_a_full_disk_stops_the_recording_and_not_the_job(python, command):
    real = python(COUNTS, 400, "-pisvc=r", ranks=2, env={"CHANGE": "full disk"})
    assert real.status == 0 and len(real.stdout.splitlines()) == 400
    assert real.stderr.count("rank 1 stops recording for replay") == 1
    again = command("replay", "--process", "worker")
    assert again.status == 3 and "disk is full" in again.stderr
    assert again.stdout and real.stdout.startswith(again.stdout)


def test_what_cannot_be_replayed_is_refused(recorded, tmp_path):
    unknown, empty = replay(recorded[0], "--process", "nobody"), replay(tmp_path, "--process", 0)
    assert unknown.status == 1 and "only 'MAIN' and 'worker'" in unknown.stderr
    assert empty.status == 1 and "-pisvc=r" in empty.stderr


@LONG
def test_a_farm_is_refused_and_the_program_is_not_blamed(python, command):
    assert python(PROGRAMS / "habits.py", "uses_a_farm", "-pisvc=r").status == 0
    again = command("replay", "--process", "MAIN")
    assert again.status == 1 and "a Farm cannot be replayed" in again.stderr
    assert "has changed" not in again.stderr


@LONG
def test_a_new_trace_moves_the_old_data_aside(recorded, python, tmp_path):
    shutil.copytree(recorded[0], tmp_path / "pilot.trace")
    assert python(COUNTS, 1, "-pisvc=j").status == 0
    assert not list(tmp_path.glob("pilot.trace/*.job-*"))
    assert replay(tmp_path / "pilot.trace.1", "--process", "worker").stdout == recorded[1]


@LONG
def test_the_writer_and_a_reader_of_a_queue_replay(tmp_path):
    program = support.ROOT / "tests/typed/programs/endings.py"
    recorded = support.run(
        [sys.executable, program, "many", 300, "-pisvc=r"], ranks=3, cwd=tmp_path
    )
    assert recorded.status == 0, recorded.stderr
    for name in ("MAIN", "P1"):
        replay = [PYPILOT, "replay", "--process", name]
        outcome = support.run(replay, cwd=tmp_path)
        assert outcome.status == 0, outcome.stderr
