"""Every call against NumPy, and every way in which a team's call ends a job, on real ranks."""

import re
import sys
from pathlib import Path

import pytest

from tests import support

CHECKS, FAULTS = (Path(__file__).with_name(name) for name in ("checks.py", "faults.py"))


@pytest.mark.parametrize(
    ("ranks", "sizes"),
    [(None, "1"), (3, "3"), pytest.param(9, "12456789", marks=pytest.mark.long)],
)
def test_every_call_against_numpy(ranks, sizes):
    outcome = support.run([sys.executable, CHECKS, *sizes], ranks=ranks, deadline=180)
    assert (outcome.status, outcome.stdout, outcome.stderr) == (0, "all agree\n", "")


def with_lines(report):
    """Put each line's comment in place of its file and number."""
    lines = FAULTS.read_text().splitlines()
    return re.sub(r"\S*faults\.py:(\d+)", lambda at: lines[int(at[1]) - 1].split("# ")[1], report)


REPORTS = {
    "one_reads_instead": (
        24,
        """deadlock: 5 processes wait for something that can never happen
  MAIN, P1, P2 and P4 in allreduce("max") on team 'solvers', at the maximum
    wait for P3 to join the call
  P3 in read("%d") on channel 'C1' (MAIN -> P3), at the read
    waits for MAIN to write
They wait in a cycle: MAIN -> P3 -> MAIN.
No member returns from a team's call before the others have begun it.
""",
    ),
    "one_finishes": (
        24,
        """  MAIN, P1, P2 and P4 in allreduce("+") on team 'all', at the call
    wait for P3 to join the call, but P3 has finished
Likely fix: let P3 make the call too.""",
    ),
    "all_but_one_finish": (24, "at the lone call\n    waits for P1, P2, P3 and P4 to join"),
    "one_finishes_while_another_computes": (24, "at the barrier\n    wait for P2 to join"),
    "a_far_member_finishes": (24, "at the shift\n    waits for P2 and P3 to join"),
    "one_leaves_the_stencil": (
        24,
        "  P1, P2, P3 and P4 in exchange(grid=(40, 900), halo=1, periodic=(False, True)) on team "
        "'all', at the exchange\n    wait for MAIN to join the call, but MAIN has finished",
    ),
    "shapes_differ": (
        32,
        """pypilot.FormatMismatch: the members of team 'all' disagree
  MAIN  calls allreduce("+") of an array of float64 with shape (3,), at of three
  P2    calls allreduce("+") of an array of float64 with shape (4,), at of four
""",
    ),
    "one_shifts_instead": (32, "calls shift(by=3), at the stray shift", "at the others' barrier"),
    "dtypes_differ_in_a_grid": (32, "of int64, at the mixed exchange", "of float64, at the mixed"),
    "the_operator_raises": (1, "ZeroDivisionError"),
}
ONLY_ON_RANKS = {
    "interrupted": (
        130,
        "computing: P3, at the interruption",
        "waiting: MAIN, P1, P2 and P4 in barrier() on team 'all', at the interrupted barrier",
        " s\n    wait for P3 to join the call\n",
    ),
    "operators_of_mpi4py_differ": (32, "allreduce(MAX), at the choice", "allreduce(SUM), at the"),
    "one_is_slow": (0,),
}
QUICK = ("one_reads_instead", "one_shifts_instead")


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=() if name in QUICK else pytest.mark.long)
        for name in REPORTS | ONLY_ON_RANKS
    ],
)
def test_report(name):
    status, *passages = (REPORTS | ONLY_ON_RANKS)[name]
    outcome = support.run([sys.executable, FAULTS, name], ranks=5, deadline=30)
    assert outcome.status == status, outcome.stderr
    assert outcome.stderr.count("pypilot: ") == bool(status), outcome.stderr
    for passage in passages:
        assert passage in with_lines(outcome.stderr)
