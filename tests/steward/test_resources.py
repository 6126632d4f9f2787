"""Cores, GPUs, limits and `max_running`, from the plan to the running commands."""

import contextlib

import pytest

from pypilot import pool
from pypilot_apps.common.errors import InputError
from pypilot_apps.steward.plan import load_plan
from tests.steward.conftest import script


def test_a_sweep_fills_in_cores_and_limits(folder):
    rest = (
        'sweep.n = [1, 2]\ncores = "{n}"\ngpus = "{n}"\nlimits = { memory = "{n}G", time = "{n}m" }'
    )
    plan = load_plan(folder.write('limits.memory = "auto"\n' + script("t", "true", rest)).plan)
    for task, n in enumerate([1, 2]):
        cores, gpus, limits, auto = plan.resources(task)
        assert (cores, gpus, limits.memory, limits.time, auto) == (n, n, n * 2**30, n * 60, set())


def test_a_column_of_limits_applies_to_its_row_and_may_be_edited(folder):
    rest = 'sweep = "s.csv"\nstdout = "{i}"\ncores = "{cores}"\nlimits.disk = "{disk}"'
    folder.write(script("t", "echo $OMP_NUM_THREADS; seq 9999", rest))
    folder.add({"s.csv": "i,cores,disk\na,1,1M\nb,1,1K\n"}).run_here(status=1)
    assert sorted(folder.outcomes("t")) == ["disk", "done"]
    assert folder.add({"s.csv": "i,cores,disk\na,1,2M\nb,1,1M\n"}).run_here() == ["t[i=b]"]
    assert (folder / "b").read_text().startswith("1\n1\n2\n")


@pytest.mark.parametrize(
    ("top", "rest", "message"),
    [
        ("", 'cores = "{n}"', "line 5: task 't': cores of t[n=x]: expected a whole number"),
        ("", 'limits.memory = "{n}G"', "line 5: task 't': memory of t[n=x]: 'xG' is not a size"),
        ("", 'limits = { time = "{m}" }', "line 5: task 't': the sweep has no {m}"),
        ("", "gpus = -1", "gpus: expected a whole number from 0 up"),
        ("", "max_running = 0", "max_running: expected a whole number from 1 up"),
        ("", 'gpus = 1\nenv.CUDA_VISIBLE_DEVICES = "0"', "take it out of 'env'"),
        ("", 'time = "{n}"', "unknown key 'time'"),
        ('limits.time = "{n}"\n', "", "line 1: limits: time: only a task's own limits"),
        ('archive = { to = "a", budget = "lots" }\n', "", "budget: 'lots' is not a size"),
    ],
)
def test_a_bad_need_is_refused_with_its_place(folder, top, rest, message):
    folder.write(top + script("t", "true", f'sweep.n = [1, "x"]\n{rest}'))
    with pytest.raises(InputError) as refusal:
        load_plan(folder.plan)
    assert message in str(refusal.value)


def hosts():
    with contextlib.closing(pool.Pool(pool.Workers(None, pool.Runner), pool.Source())) as empty:
        return empty.hosts


def alone(name):
    return f"mkdir {name} && sleep 0.05 && rmdir {name}"


def meet(*names):
    return f"touch {{i}}; until test -e {' -a -e '.join(names)}; do sleep 0.01; done"


@pytest.mark.parametrize("ranks", [None, 4])
def test_running_tasks_never_hold_more_than_there_is(folder, ranks):
    [host] = hosts()
    sweep, gpus = "sweep.i.range = [0, 3]\n", {"CUDA_VISIBLE_DEVICES": "4,6"}
    plan = script("wide", alone("busy"), f"{sweep}cores = {host.cores}")
    plan += script("plain", alone("busy"))
    plan += script("large", alone("full"), f"{sweep}limits.memory = {host.memory * 2 // 3}")
    plan += script("huge", alone("full"), f"limits.memory = {host.memory * 2}")
    plan += script("capped", alone("cap"), f"{sweep}max_running = 1")
    hold = "for d in $(echo $CUDA_VISIBLE_DEVICES | tr , ' '); do " + alone("gpu$d")
    rest = f'{sweep}sweep.n = [0, 1, 2]\ngpus = "{{n}}"\nstdout = "seen/{{n}}-{{i}}"'
    plan += script("gpu", f"{hold} || exit 1; done; printenv CUDA_VISIBLE_DEVICES", rest)
    outcome = folder.write(plan).run(*[] if ranks else ["-j", "3"], ranks=ranks, env=gpus)
    assert "workers wait, as each task 'large' may use" in outcome.stderr
    allowed = {"0": ["\n"], "1": ["4\n", "6\n"], "2": ["4,6\n", "6,4\n"]}
    assert len(seen := folder.files()) == 9
    assert all(text in allowed[name[5]] for name, text in seen.items()), seen


def test_tasks_run_side_by_side_up_to_their_cap(folder):
    rest = 'sweep.i.range = [0, 3]\nmax_running = 3\nlimits = { time = 20, memory = "auto" }'
    folder.write(script("meet", meet("0", "1", "2"), rest)).run_here(jobs=3)


def test_a_small_task_of_a_sweep_passes_one_that_waits_for_room(folder):
    large = hosts()[0].memory * 2 // 3
    folder.add({"s.csv": f"i,memory\na,{large}\nb,{large}\nc,{large // 8}\n"})
    rest = 'sweep = "s.csv"\nlimits = { time = 20, memory = "{memory}" }'
    folder.write(script("t", meet("a", "c"), rest)).run_here(jobs=3)


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ('cores = "{n}"', "line 5: task 'a': it needs 99,999 cores, but no host gives"),
        ("gpus = 1", "line 5: task 'a': it needs 1 GPU, but no host lists a GPU"),
    ],
)
def test_more_than_any_host_has_is_refused(folder, capsys, monkeypatch, rest, message):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    folder.write(script("a", "true", f"sweep.n = [1, 99999]\n{rest}") + script("b", "true"))
    assert folder.run_here(status=1) == []
    assert message in capsys.readouterr().err
    assert folder.run_here(only=["b"]) == ["b"]
