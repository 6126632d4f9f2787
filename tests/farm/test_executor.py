"""The farm as a `concurrent.futures.Executor`."""

import sys

import pytest

import pypilot as pi
from tests import support
from tests.farm.conftest import PROGRAMS


def test_futures_behave_as_the_standard_library_says(passes, ranks):
    outcome = passes(PROGRAMS / "futures.py", ranks=ranks)
    assert outcome.stderr == ""


def test_map_is_lazy_but_skips_nothing(passes, ranks):
    passes(PROGRAMS / "lazy_map.py", ranks=ranks)


@pytest.mark.parametrize(("ending", "status"), [("clean", 0), ("end", 1), ("0", 1), ("3", 3)])
def test_a_failure_that_nobody_reads_fails_the_program(launch, tmp_path, ranks, ending, status):
    outcome = launch(PROGRAMS / "unread.py", ending, ranks=ranks)
    assert outcome.status == status, outcome.stderr
    assert outcome.stdout == "from C" and (tmp_path / "from python").read_text() == "saved"
    assert (tmp_path / "handled").exists()
    if ending == "clean":
        assert outcome.stderr == ""
    else:
        assert outcome.stderr.count("6 tasks failed, and the program has not read") == 1
        for kind in ("future", "link", "map", "kept"):
            assert f"ValueError: lost {kind}" in outcome.stderr
        assert "ValueError: read" not in outcome.stderr


@pytest.mark.parametrize("status", [0, 3])
def test_an_exit_in_a_callback_ends_the_program_with_its_status(launch, ranks, status):
    outcome = launch(PROGRAMS / "exiting_callback.py", str(status), ranks=ranks)
    assert (outcome.status, outcome.stdout) == (status, ""), outcome.stderr
    assert "deadlock" not in outcome.stderr


def test_forked_children_and_calls_within_calls_do_no_harm(passes, ranks):
    passes(PROGRAMS / "misplaced_calls.py", ranks=ranks)


@pytest.mark.long
def test_map_bounds_large_inputs_and_large_results(passes):
    passes(PROGRAMS / "large_map.py", ranks=3)


def test_long_tasks_hidden_among_short_ones_run_side_by_side(passes):
    passes(PROGRAMS / "hidden_long_tasks.py", ranks=3)


@pytest.mark.long
def test_idle_workers_are_no_deadlock_and_cost_little(passes):
    passes(PROGRAMS / "idle_workers.py", ranks=3)


def test_run_returns_on_every_rank_and_blocks_may_follow(launch, ranks):
    outcome = launch(PROGRAMS / "run_and_blocks.py", ranks=ranks)
    others = ["False None"] * (4 if ranks else 0)
    assert sorted(outcome.stdout.splitlines()) == [*others, "True 14", "True 36", "entered"]
    assert (outcome.status, outcome.stderr) == (0, "")


def test_it_runs_on_part_of_an_mpi4py_program(passes):
    passes(PROGRAMS / "inside_mpi4py.py", ranks=3)


def test_a_callback_that_waits_is_told_so(passes):
    passes(PROGRAMS / "waiting_callback.py")


def test_a_failure_on_main_does_not_wait_for_tasks(launch, ranks):
    outcome = launch(PROGRAMS / "failure_on_main.py", ranks=ranks)
    assert outcome.status != 0
    assert "a bug on MAIN" in outcome.stderr


@pytest.mark.parametrize(("way", "status"), [("exit", 0), ("broken input", 1)])
def test_other_ways_out_of_the_block_skip_nothing(launch, tmp_path, way, status):
    outcome = launch(PROGRAMS / "ways_out.py", way)
    assert outcome.status == status and (tmp_path / "ran").exists()
    assert ("ZeroDivisionError" in outcome.stderr) == bool(status)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"retries": -1}, "retries must be at least 0"),
        ({"retries": 1.5}, "retries must be an integer"),
        ({"timeout": 0}, "timeout: 0 is not a duration"),
        ({"memory": "lots"}, "memory: 'lots' is not a size"),
        ({"workers": 0}, "workers must be at least 1"),
        ({"seed": 0.5}, "seed must be an integer"),
        ({"max_tasks_per_child": 0}, "max_tasks_per_child must be at least 1"),
        ({"initializer": 3}, "initializer must be callable"),
    ],
)
def test_bad_options_are_named(options, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        pi.Farm(**options)


def test_a_farm_must_be_started():
    with pytest.raises(pi.PilotError, match="has not been started"):
        pi.Farm().submit(int)


def test_the_example_runs_and_resumes(tmp_path):
    command = [sys.executable, support.ROOT / "examples" / "farm_sweep.py"]
    first = support.run(command, ranks=3, cwd=tmp_path)
    again = support.run(command, cwd=tmp_path)
    assert (first.status, again.status) == (0, 0), first.stderr + again.stderr
    assert first.stdout == again.stdout
    assert first.stdout.startswith("no answer for 2.0: ValueError")
    assert first.stdout.endswith("chaos begins at 3.570\n")
    assert "farm: 50 done (50 from the journal), 1 failed" in again.stderr.replace(" of 51", "")


def test_tasks_that_come_back_from_a_batch_can_be_cancelled(passes, ranks):
    passes(PROGRAMS / "cancelled_batch.py", ranks=ranks)


def test_one_process_is_like_many(passes, ranks):
    passes(PROGRAMS / "like_many.py", ranks=ranks)
