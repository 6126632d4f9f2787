import os
import signal
import sys

import numpy as np
import pytest

import pypilot as pi
from pypilot import testing
from pypilot._trace.read.files import read_trace
from tests import support
from tests.simulation.conftest import PROGRAMS, PYPILOT
from tests.simulation.programs import habits

HABITS = PROGRAMS / "habits.py"


def events(folder):
    trace = read_trace(folder)
    names = trace.per_call(lambda site: site.call, object)
    return list(zip(trace.calls.process, names, trace.calls.outcome, strict=True))


def test_a_seed_decides_the_output_and_the_trace(command, tmp_path):
    runs = []
    for seed in (3, 3, 4):
        outcome = command("simulate", "-n", 4, "--seed", seed, HABITS, "race", "-pisvc=j")
        assert (outcome.status, outcome.stderr) == (0, "")
        runs.append((outcome.stdout, events(tmp_path / "pilot.trace")))
    assert runs[0] == runs[1] and runs[0][0] != runs[2][0]


def several_habits():
    return (
        habits.shares_nothing(),
        habits.large_data(),
        habits.sleep_lets_others_run(),
        habits.chatter_starves_no_timeout(),
    )


def test_processes_share_nothing_and_take_turns():
    (rows, has_mpi), total, slept, rang = testing.run(several_habits, size=4)
    seen, *others = zip(*rows, strict=True)
    assert seen == ([0], [1], [2], [3]) and not has_mpi
    assert all(len(set(column)) == 4 for column in others)
    assert np.array_equal(total, 6 * np.arange(20_000.0))
    assert (slept, rang) == ((True, 1, True), 1)


def only_configures():
    return pi.configure().size


@pytest.mark.parametrize("size", [1, 2])
def test_a_program_may_configure_and_never_start(size):
    assert testing.run(only_configures, size=size) == size


def test_timeouts_take_no_real_time_even_beside_a_polling_loop():
    assert testing.run(habits.waits_of_hours, size=2) == (7, True)


def test_a_process_that_keeps_its_turn_is_named(command):
    outcome = command("simulate", "-n", 2, "--longest-turn", 0.3, HABITS, "waits_through_a_file")
    assert (outcome.status, outcome.stdout) == (0, "found\n")
    assert "process 'MAIN' (rank 0) has kept its turn" in outcome.stderr


@pytest.mark.parametrize("name", ["uses_a_farm", "lends_a_communicator"])
def test_what_is_not_simulated_says_so(name):
    with pytest.raises(Exception, match="is not simulated"):
        testing.run(getattr(habits, name), size=2)


@pytest.mark.long
@pytest.mark.parametrize(
    "words", [["python", "-O", "-m", "sum"], ["env", "A=1", sys.executable, "sum.py"]]
)
def test_any_command_that_run_takes(command, tmp_path, words):
    (tmp_path / "sum.py").write_text((support.ROOT / "examples/sum.py").read_text())
    outcome = command("simulate", "-n", 3, *words)
    assert (outcome.status, outcome.stderr) == (0, "")
    assert float(outcome.stdout) == pytest.approx(10**18 / 3, rel=1e-5)


@pytest.mark.parametrize(
    ("target", "number"),
    [
        ("group", signal.SIGINT),
        ("command", signal.SIGKILL),
        pytest.param("command", signal.SIGINT, marks=pytest.mark.long),
        pytest.param("command", signal.SIGTERM, marks=pytest.mark.long),
    ],
)
def test_a_signal_leaves_no_process_behind(tmp_path, target, number):
    words = [PYPILOT, "simulate", "-n", 3, HABITS, "computes_for_ever", tmp_path]
    job = support.start(words, cwd=tmp_path, start_new_session=True)
    assert support.eventually((tmp_path / "ready").exists, 30)
    assert len(support.processes_naming(tmp_path)) == 4
    (os.killpg if target == "group" else os.kill)(job.pid, number)
    outcome = support.finish(job, deadline=20)
    assert support.eventually(lambda: not support.processes_naming(tmp_path))
    if number == signal.SIGINT:
        assert outcome.status == 130 and 'MAIN in read("%d")' in outcome.stderr
    if number == signal.SIGTERM:
        assert outcome.status == 143 and " in work" in outcome.stderr


def test_the_fallback_runs_one_job_after_another(python, tmp_path):
    (tmp_path / "habits.py").write_text(HABITS.read_text())
    outcome = python("habits.py", "several_jobs")
    assert outcome.status == 0 and len(outcome.stderr.splitlines()) == 1
    assert "simulating 2 processes" in outcome.stderr
    lines = outcome.stdout.splitlines()
    assert lines.count("top") == 4
    results = ["1 []", "1 [[1]]", "1 [[1, 3], [3], [3]]", "1 [[1, 3, 2], [3, 2]]"]
    assert [line for line in lines if line != "top"] == results


def test_in_the_fallback_main_is_the_users_process_and_timeouts_are_real(tmp_path):
    job = support.start([sys.executable, HABITS, "real_timeout"])
    assert support.finish(job).stdout == f"True True {job.pid}\n"


@pytest.mark.parametrize(
    ("name", "status", "words"),
    [
        ("raises", 1, "process 'worker' (rank 1) failed"),
        pytest.param("deadlocks", 24, "MAIN -> worker -> MAIN", marks=pytest.mark.long),
    ],
)
def test_the_fallback_fails_as_a_launched_job_does(python, tmp_path, name, status, words):
    outcome = python(HABITS, name, tmp_path)
    assert outcome.status == status and words in outcome.stderr
    assert not support.processes_naming(tmp_path)


@pytest.mark.long
def test_the_fallback_leaves_no_process_when_main_is_killed(tmp_path):
    job = support.start([sys.executable, HABITS, "computes_for_ever", tmp_path], cwd=tmp_path)
    assert support.eventually((tmp_path / "ready").exists, 30)
    job.kill()
    support.finish(job, deadline=20)
    assert support.eventually(lambda: not support.processes_naming(tmp_path))


def test_where_the_fallback_cannot_work_the_error_says_what_to_use():
    with pytest.raises(Exception, match=r"too few ranks.*pypilot\.testing\.run"):
        habits.pair(int)


def test_a_receiver_needs_no_room_for_data_that_it_has_not_taken():
    assert tuple(testing.run(habits.receives_without_room, size=2)) == (1, 1)
