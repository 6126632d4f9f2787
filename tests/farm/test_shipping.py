"""Tasks see the script as MAIN had it, in the same way wherever they run."""

import pytest

from tests.farm.conftest import PROGRAMS


@pytest.mark.parametrize("isolate", [False, True])
def test_the_script_travels(passes, ranks, isolate):
    outcome = passes(PROGRAMS / "travelling_script.py", isolate, ranks=ranks)
    assert outcome.stderr == ""


def test_globals_arrive_once_and_a_closure_is_copied_for_each_task(passes):
    passes(PROGRAMS / "cargo.py", ranks=3)


@pytest.mark.parametrize("options", ["{}", '{"isolate": true}'])
def test_tasks_see_what_the_program_has_changed_in_modules(passes, ranks, options):
    assert passes(PROGRAMS / "module_globals.py", options, ranks=ranks).stderr == ""


def test_tasks_that_would_draw_the_same_numbers_are_refused(passes, ranks):
    passes(PROGRAMS / "generators.py", ranks=ranks)


def test_changes_within_a_burst_of_submits_arrive(passes):
    passes(PROGRAMS / "burst.py")
