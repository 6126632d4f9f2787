"""The farm's answers are exact, and it stands in for other pools. The checks are in programs/."""

import re
import sys

import pytest

from pypilot._shipping import stopwatch as module
from tests import support
from tests.farm.conftest import PROGRAMS

long = pytest.mark.long


@pytest.fixture
def run(tmp_path):
    def run(name, *args, folder=tmp_path, **options):
        folder.mkdir(exist_ok=True)
        outcome = support.run([sys.executable, PROGRAMS / name, *args], cwd=folder, **options)
        assert outcome.status == 0 and outcome.stdout.endswith("the end\n"), outcome.stderr
        return outcome

    return run


@pytest.mark.parametrize("ranks", [None, 2, 4])
@pytest.mark.parametrize(("first", "count"), [(0, 6), pytest.param(6, 40, marks=long)])
def test_generated_programs_match_a_plain_loop(run, ranks, first, count):
    run("generated.py", first, count, ranks=ranks)


@pytest.mark.parametrize(
    ("ranks", "mode"),
    [(None, "plain"), (3, "plain"), (None, "isolate"), pytest.param(3, "isolate", marks=long)],
)
def test_surroundings_logs_generators_and_forks(run, ranks, mode):
    stderr = run("exact.py", mode, ranks=ranks).stderr
    assert stderr.count("a forked child failed") == 1
    assert "pypilot:" not in stderr.replace("pypilot: a forked child", "")


def test_local_children_and_ranks_are_one_pool(run, tmp_path):
    local = run("drop_in.py", 3, folder=tmp_path / "local")
    on_ranks = run("drop_in.py", 2, ranks=3)
    assert local.stdout == on_ranks.stdout and local.stderr == on_ranks.stderr == ""


def test_streams_that_would_depend_on_timing_are_refused(run):
    run("overlapping_maps.py")


@pytest.mark.parametrize("ranks", [pytest.param(None, marks=long), 2])
def test_children_are_replaced_and_warned(run, ranks):
    run("children.py", ranks=ranks)


def test_an_unchanged_program_recomputes_nothing_and_a_changed_global_is_named(run):
    first = run("classes.py", 1, "isolate", env={"PYTHONHASHSEED": "1"})
    assert first.stdout.count("computed") == 14
    again = run("classes.py", 1, env={"PYTHONHASHSEED": "2"})
    assert (again.stdout, again.stderr) == ("the end\n", "")
    changed = run("classes.py", 2)
    assert changed.stdout == "computed reads\ncomputed size\ncomputed size\nthe end\n"
    assert re.findall("of (.*) is computed again, since (.*) ha", changed.stderr) == [
        ("reads", "THROUGH_ARGUMENT, THROUGH_TABLE, matches, maths, pattern.pattern and predict"),
        ("amplify", "settings.GAIN"),
    ]


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are lazy from Python 3.14 on")
def test_lazy_annotations_and_type_aliases_travel(run):
    assert run("lazy_annotations.py").stdout == "computed\nthe end\n"
    assert run("lazy_annotations.py").stdout == "the end\n"


@pytest.mark.parametrize(
    ("way", "status", "words"),
    [
        ("raise", 1, "KeyError: 'after the block'"),
        ("finalize", 0, ""),
        pytest.param("exit", 3, "", marks=long),
        pytest.param("in a job", 1, "a Farm was started while a job is running", marks=long),
        pytest.param("asked funneled", 0, "", marks=long),
        pytest.param("started funneled", 1, "serialized or multiple", marks=long),
    ],
)
def test_the_workers_leave_with_the_program(tmp_path, way, status, words):
    outcome = support.run([sys.executable, PROGRAMS / "endings.py", way], ranks=2, cwd=tmp_path)
    assert outcome.status == status and words in outcome.stderr, outcome.stderr
    assert "PilotError: configure" not in outcome.stderr
    if "KeyError" in words or not words:
        assert (tmp_path / "results").read_text() == "6"


@long
def test_other_libraries_use_every_worker(run):
    run("libraries.py", ranks=4, deadline=180)


def test_a_value_that_takes_long_again_and_again_is_named_once(monkeypatch):
    told = []
    stopwatch = module.Stopwatch(told.append)
    for tick in range(100):
        monkeypatch.setattr(module.time, "perf_counter", lambda tick=tick: tick + 0.5)
        stopwatch.charge("the global 'grid'", tick)
        stopwatch.charge("the global 'small'", tick + 0.49)
    [advice] = told
    assert "the global 'grid'" in advice and "farm.share" in advice
