"""Tasks see the script as MAIN had it, in the same way wherever they run."""

import pytest

from tests.farm.conftest import PROGRAMS


@pytest.mark.parametrize("isolate", [False, True])
def test_the_script_travels(passes, ranks, isolate):
    outcome = passes(PROGRAMS / "travelling_script.py", isolate, ranks=ranks)
    assert outcome.stderr == ""


def test_globals_arrive_once_and_a_closure_is_copied_for_each_task(passes):
    passes(PROGRAMS / "cargo.py", ranks=3)


def test_a_module_keeps_its_own_globals_and_a_shared_generator_is_pointed_out(passes):
    outcome = passes(PROGRAMS / "module_globals.py")
    assert "global random generator 'rng'" in outcome.stderr


def test_changes_within_a_burst_of_submits_arrive(passes):
    passes(PROGRAMS / "burst.py")
