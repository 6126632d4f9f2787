import re
import shlex

import pytest

from pypilot import testing
from pypilot._debug.caller import call
from pypilot._job.settings import Settings
from tests import support
from tests.simulation.conftest import PROGRAMS
from tests.simulation.programs import habits
from tests.simulation.programs.planted import BUGS

QUICK = ("select_assumes_who_is_first", "timeout_wins_the_race")
HABITS = PROGRAMS / "habits.py"
EXAMPLES = support.ROOT / "examples"
SMALL = {
    "work_stealing.py": (6,),
    "mesh.py": (500, 4),
    "heat.py": (20, 20),
    "conjugate_gradient.py": (10,),
}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[] if name in QUICK else pytest.mark.long) for name in BUGS]
)
def test_a_planted_bug_is_found_and_its_seed_repeats_it(command, name):
    function, size, status = BUGS[name]
    found = command("check", "-n", size, PROGRAMS / "planted.py", name)
    assert found.status == status, found.stdout + found.stderr
    report, ending = re.split(r"pypilot: run \d+ of 100 failed. To repeat it:\n", found.stderr)
    words = shlex.split(ending)
    again = command(*words[1:])
    assert again.status == status and again.stderr.startswith(report)

    seed = int(words[words.index("--seed") + 1])
    plain, *repeats = call(function, (), Settings("call", size), seeds=[0, *[seed] * 20])
    assert plain.status == 0
    assert len({(answer.status, str(answer.failure())) for answer in repeats}) == 1
    assert repeats[0].status == status


def test_several_orders_are_tried_although_no_call_depends_on_timing(command):
    outcome = command("check", "-n", 3, "--runs", 4, EXAMPLES / "sum.py")
    assert (outcome.status, outcome.stderr) == (0, "")
    assert outcome.stdout.startswith("pypilot: 4 runs passed") and "not tried" in outcome.stdout
    assert "different output" not in outcome.stdout


def test_a_race_through_a_file_is_found(command):
    outcome = command("check", "-n", 3, HABITS, "reads_a_file_too_early")
    assert outcome.status == 1 and "FileNotFoundError" in outcome.stderr


def test_each_run_starts_without_the_files_of_the_last(command, tmp_path):
    outcome = command("check", "-n", 2, "--runs", 3, HABITS, "saves_in_a_new_folder", "-pisvc=j")
    assert (outcome.status, outcome.stderr) == (0, "") and "left" not in outcome.stdout
    assert (tmp_path / "out/result").read_text() == "result"


@pytest.mark.parametrize("habit", ["takes_its_input", "lets_a_child_take_its_input"])
def test_a_new_file_that_may_hold_older_data_stays_and_is_named(command, tmp_path, habit):
    (tmp_path / "input").write_text("the only copy")
    outcome = command("check", "-n", 2, "--runs", 2, HABITS, habit)
    assert outcome.status == 0 and outcome.stdout.endswith("can hide a race: taken.\n")
    assert (tmp_path / "taken").read_text() == "the only copy"


def test_other_output_is_shown(command, tmp_path):
    (tmp_path / "runs.txt").touch()
    outcome = command("check", "-n", 2, "--runs", 3, HABITS, "prints_how_often_it_ran")
    lines = outcome.stdout.splitlines()
    assert outcome.status == 0 and lines[1].startswith("2 runs printed different output")
    assert ["--seed 0" in lines[2], "--seed 1" in lines[4]] == [True, True]
    assert (lines[3], lines[5]) == ("    run 1", "    run 2")


def test_a_program_with_no_job_is_not_said_to_pass(command):
    outcome = command("check", "-n", 2, "python", "-c", "pass")
    assert (outcome.status, outcome.stdout) == (1, "") and "nothing to check" in outcome.stderr


def test_a_longer_timeout_is_a_guard_and_is_said_to_be_untried(command):
    words = ["-n", 2, "--race-timeouts", 0.5, PROGRAMS / "planted.py", "timeout_wins_the_race"]
    outcome = command("check", "--runs", 6, *words)
    assert outcome.status == 0 and "raise --race-timeouts" in outcome.stdout


@pytest.mark.long
@pytest.mark.parametrize(
    "name", [path.name for path in sorted(EXAMPLES.glob("*.py")) if "Farm" not in path.read_text()]
)
def test_no_correct_example_is_accused(command, name):
    outcome = command("check", "-n", 5, "--runs", 8, EXAMPLES / name, *SMALL.get(name, ()))
    assert (outcome.status, outcome.stderr) == (0, "") and "passed" in outcome.stdout


def test_orders_differ_widely():
    orders = testing.explore(habits.race, size=3, runs=25)
    assert len(orders) == 25 and len(set(orders)) >= 8
    assert all(sorted(order) == [0, 0, 0, 1, 1, 1] for order in orders)
