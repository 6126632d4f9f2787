"""Cores, GPUs, limits and `max_running`, from the plan to the running commands."""

import pytest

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
