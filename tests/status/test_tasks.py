"""The tasks in `pypilot status`, and `pypilot stop`."""

import json
import shlex

import pytest

from pypilot._launch import task_status
from tests import support
from tests.status.conftest import PROGRAMS
from tests.steward.conftest import STEWARD, Folder, script


def snapshot(*names, total=None, **counts):
    task = {"function": "fit", "input": "x=\n1", "worker": "worker 1", "host": "north"}
    held = {"seconds": 90, "cores": 4, "memory": 2**31, "gpus": ["0", "1"]}
    failure = {**task, "name": "fit-0", "outcome": "time", "error": "too slow"}
    return {
        "done": counts.get("done", 0),
        "failed": counts.get("time", 0),
        "running": len(names),
        "counts": counts,
        "total": total,
        "seconds_left": total and 60,
        "failures": [failure] * bool(counts.get("time")),
        "tasks": [{**task, **held, "name": name} for name in names],
    }


def test_the_tasks_in_words():
    tasks = task_status.merged({0: snapshot("fit[x=1]", total=1000, done=5, time=3, skipped=2)})
    assert task_status.task_lines(tasks) == [
        "Tasks: 5 of 1,000 done, 3 failed, 2 skipped, 1 running, 989 waiting, about 1 min left",
        "  time: fit-0 (x=\\n1): too slow",
        "  and 2 more failures",
        "  TASK        INPUT  WORKER    HOST       AGE  HOLDS",
        "  'fit[x=1]'  x=\\n1  worker 1  north  1.5 min  4 cores, 2 GiB, GPU 0+1",
    ]


def test_each_task_of_several_pools_has_its_own_name():
    tasks = task_status.merged({0: snapshot("fit-1", total=9), 3: snapshot("fit-1", done=2)})
    names = [task["name"] for task in tasks["running"]]
    assert list(map(task_status.locate, names)) == [(0, "fit-1"), (3, "fit-1")]
    assert task_status.task_lines(tasks)[0] == "Tasks: 2 done, 2 running"


def tasks_once(status, is_wanted):
    for _ in range(20):
        if (tasks := json.loads(status("--json").stdout)["tasks"]) and is_wanted(tasks):
            return tasks
    raise AssertionError(tasks)


@pytest.mark.uses_mpi
@pytest.mark.parametrize("size", [pytest.param(1, marks=pytest.mark.long), 2])
def test_a_farms_task_is_shown_and_stopped(start, status, tmp_path, size):
    job = start("run", "-n", size, PROGRAMS / "runaway.py")
    assert support.eventually((tmp_path / "running").exists, 60)
    tasks = tasks_once(status, lambda tasks: tasks["running"])
    [running], [failure] = tasks["running"], tasks["failures"]
    assert [tasks["counts"][state] for state in ("done", "failed", "running")] == [1, 1, 1]
    assert "endless" in running["input"] and running["host"] and "singular" in failure["error"]
    assert support.finish(start("stop", running["name"])).status == 0
    outcome = support.finish(job)
    assert (outcome.status, outcome.stdout) == (0, "good True\nstopped next\n"), outcome.stderr


@pytest.mark.uses_mpi
@pytest.mark.parametrize("size", [pytest.param(1, marks=pytest.mark.long), 3])
def test_a_campaigns_tasks_are_shown_and_stopped(start, status, tmp_path, size):
    text = "trap 'exit {code}' TERM; echo step >> {code}; test -e go || { sleep 99 & wait; }"
    rest = 'sweep.code = [0, 85]\noutputs = ["{code}"]\nretries = 3\nlimits.memory = "100M"'
    plan = script("bad", "false") + script("long", text, rest)
    plan += script("after", "true", 'inputs = ["0"]') + script("other", "true")
    folder = Folder(tmp_path / "campaign").write(plan)
    job = start("run", "-n", size, STEWARD, "run", folder.plan, *["-j", 2] * (size == 1))
    assert support.eventually(lambda: (folder / "0").exists() and (folder / "85").exists(), 60)
    tasks = tasks_once(status, lambda tasks: len(tasks["running"]) == 2)
    assert (tasks["total"], [failure["name"] for failure in tasks["failures"]]) == (5, ["bad"])
    shown = {(task["name"], task["input"], task["memory"]) for task in tasks["running"]}
    assert shown == {(f"long[code={n}]", f"code={n}", 100 * 2**20) for n in (0, 85)}
    refusal = support.finish(start("stop", "long"))
    assert refusal.status == 1 and "no running task is long" in refusal.stderr
    assert shlex.quote("long[code=85]") in refusal.stderr
    assert support.finish(start("stop", "long[code=0]", job.pid)).status == 0
    assert "\n  'long[code=85]'  code=85  worker" in status().stdout
    # From another host the named pipe is of no use, and the files alone serve.
    next(tmp_path.glob(".pypilot/jobs/*/wakeup")).unlink()
    assert support.finish(start("stop", "long[code=85]")).status == 0

    outcome = support.finish(job)
    assert outcome.status == 1 and "1 done, 3 failed, 1 skipped" in outcome.stderr
    assert folder.outcomes("long") == ["stopped"] * 2
    assert not ((folder / "0").exists() or (folder / "85").exists())
    folder.add({"go": ""}).run_here(status=1)
    assert [(folder / name).read_text() for name in ("0", "85")] == ["step\n", "step\n" * 2]
