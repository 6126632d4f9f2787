"""Whatever a task does, it is named and the others return."""

import json
import sys

import psutil
import pytest

from tests import support
from tests.farm.conftest import PROGRAMS

EXPECTED = {
    "raise": ("error", "ValueError", "ValueError: struck"),
    "exit": ("error", "SystemExit", "SystemExit: 3"),
    "hard exit": ("crash", "NoneType", "exited with status 0"),
    "segfault": ("crash", "NoneType", "killed by SIGSEGV"),
    "hang": ("timeout", "NoneType", "longer than the timeout"),
    "memory": ("memory", "NoneType", "over the memory limit of 200 MiB"),
}
ON_THE_WORKER = ["unpickle task", "run", "pickle result"]
ON_MAIN = ["pickle task", "unpickle result"]


def check_table(passes, ranks, options, faults, stages):
    cells = [(fault, stage) for fault in faults for stage in stages]
    outcome = passes(PROGRAMS / "fault_table.py", json.dumps([options, cells]), ranks=ranks)
    rows = [json.loads(line) for line in outcome.stdout.splitlines()[:-1]]
    for (fault, stage), (kind, cause, text) in zip(cells, rows, strict=True):
        assert (kind, cause) == EXPECTED[fault][:2], (fault, stage, text)
        assert EXPECTED[fault][2] in text
        if fault not in ("hard exit", "memory"):
            assert "in strike" in text


@pytest.mark.parametrize("isolate", [False, True])
def test_exceptions_at_every_stage(passes, ranks, isolate):
    check_table(passes, ranks, {"isolate": isolate}, ["raise", "exit"], ON_THE_WORKER + ON_MAIN)


def test_crashes_and_overruns_at_every_stage(passes, ranks):
    faults = ["hard exit", "segfault", "memory"]
    check_table(passes, ranks, {"memory": "200M"}, faults, ON_THE_WORKER)


@pytest.mark.parametrize("ranks", [pytest.param(None, marks=pytest.mark.long), 3])
def test_hangs_at_every_stage(passes, ranks):
    check_table(passes, ranks, {"timeout": 0.7}, ["hang"], ON_THE_WORKER)


def test_an_error_tells_its_story(passes, ranks):
    passes(PROGRAMS / "error_story.py", ranks=ranks)


def test_retries_go_to_another_worker(passes):
    passes(PROGRAMS / "retries.py", ranks=3)


def test_an_uncaught_task_error_lets_the_others_finish(launch, ranks, tmp_path):
    outcome = launch(PROGRAMS / "uncaught.py", ranks=ranks)
    assert outcome.status == 1
    assert "TaskError: task task(0) failed" in outcome.stderr
    assert len(list(tmp_path.glob("*.done"))) == 699


@pytest.mark.parametrize("isolate", [False, True])
def test_a_failed_initializer_is_the_cause_of_every_failure(passes, isolate):
    passes(PROGRAMS / "failed_initializer.py", isolate, ranks=3)


@pytest.mark.long
def test_the_child_is_fresh_and_its_start_is_not_timed(passes, tmp_path):
    outcome = passes(PROGRAMS / "fresh_child.py", ranks=2)
    assert (tmp_path / "starts").read_text() == "xx"
    assert "from the child" in outcome.stdout


def test_no_child_outlives_a_killed_job(tmp_path, ranks):
    job = support.start([sys.executable, PROGRAMS / "grandchild.py"], ranks=ranks, cwd=tmp_path)
    children = [psutil.Process(int(pid)) for pid in job.stdout.readline().split()]
    assert len(children) == 2
    job.kill()
    support.finish(job)
    _, alive = psutil.wait_procs(children, timeout=10)
    assert not [child for child in alive if child.status() != psutil.STATUS_ZOMBIE]
