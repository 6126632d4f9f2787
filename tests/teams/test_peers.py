"""Sub-teams, messages by index, and calls that do not wait."""

import re
import sys
from pathlib import Path

import pytest

import pypilot as pi
from pypilot import testing
from pypilot._debug.caller import call
from pypilot._job.settings import Settings
from tests import support
from tests.teams import messages, splits, stranded


@pytest.mark.parametrize("ranks", [None, 3])
@pytest.mark.parametrize("checks", [splits, messages], ids=["splits", "messages"])
def test_on_ranks(checks, ranks):
    outcome = support.run([sys.executable, checks.__file__], ranks=ranks, deadline=60)
    assert (outcome.status, outcome.stderr) == (0, "")


@pytest.mark.parametrize("checks", [splits, messages], ids=["splits", "messages"])
def test_simulated(checks):
    assert testing.run(checks.main, size=6, seed=5) == "all agree"


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda team: team.split(0.5), "use //"),
        (lambda team: team.split([1]), "a colour is"),
        (lambda team: team.split(0, "a"), "key= orders"),
        (lambda team: team.split(0, float("nan")), "not nan"),
        (lambda team: team.send(0, 1), "to= is a member's index, from 0 to 0 in team 'all', not 1"),
        (lambda team: team.receive(-1), "source= is a member's index"),
        (lambda team: team.receive(None), "source= is a member's index"),
        (lambda team: team.has_data(0, 1.0), "a tag is an integer"),
        (lambda team: team.send(0, 0, "long" * 99), "a tag is an integer"),
        (lambda team: team.send(lambda: 0, 0), "cannot be pickled"),
        (lambda team: team.receive(0, out=[0]), "out= must be"),
        (lambda team: team.receive_any(timeout=-1), "a timeout is"),
        (lambda team: team.deliver([1]), "takes a dict"),
        (lambda team: team.deliver({"0": 1}), r"a key of deliver\(\) is a member's index"),
        (lambda team: team.begin_barrier(), r"begin_barrier\(\) on .* was never finished"),
    ],
)
def test_a_mistake_with_one_process(mistake, message):
    with pytest.raises(pi.PilotError, match=message):
        pi.spmd(mistake)


def first_heard(team):
    if team.index:
        return team.send(None, 0)
    (first, _), _ = team.receive_any(), team.receive_any()
    return first


def test_the_order_varies_whom_receive_any_hears_first():
    answers = call(pi.spmd, [first_heard], Settings("call", 3), seeds=range(6))
    assert {answer.result(0) for answer in answers} == {1, 2}


REPORTS = {
    "the_tag_is_wrong": (
        24,
        """  MAIN in receive(source=1, tag='hallo') on team 'all', at the receive
    waits for P1 to send
    has not received 1 message from P1 with tag 'halo' on team 'all', sent at the send
""",
    ),
    "a_stranger_has_finished": (24, "waits for P3 to send, but P3 has finished", "let P3 send"),
    "nobody_is_left": (24, "P3 in receive_any(tag='work')", "for MAIN, P1 or P2 to send, but"),
    "all_send_first": (24, "MAIN in send(to=1)", "waits for P1 to receive", "begin_send("),
    "from_itself": (24, "at the receive\n    waits for "),
    "one_drops_its_team": (24, "team 'all/1', at the half's barrier\n    waits for P3 to join"),
    "one_never_begins": (
        24,
        """MAIN in begin_allreduce("+").result() on team 'all', at the result
    waits for P3 to join the call""",
    ),
    "one_waits_instead": (32, 'allreduce("+") of a number, at the waiting form', "the early form"),
    "begun_shapes_differ": (32, "shape (3,), at the beginning", "shape (2,), at the beginning"),
    "never_finished": (1, "begin_barrier() on team 'all', at the beginning, was never finished"),
    "dropped_in_a_loop": (1, "at the beginning, was never finished"),
    "never_received": (0, "P3 never received 1 message from MAIN with tag 7", "sent at the send"),
    "moves_while_all_but_one_compute": (0,),
}
QUICK = ("the_tag_is_wrong", "never_received")


def with_lines(report):
    """Put each line's comment in place of its file and number."""
    lines = Path(stranded.__file__).read_text().splitlines()
    return re.sub(
        r"\S*stranded\.py:(\d+)", lambda at: lines[int(at[1]) - 1].split("# ")[-1], report
    )


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=() if name in QUICK else pytest.mark.long) for name in REPORTS],
)
def test_report(name):
    status, *passages = REPORTS[name]
    outcome = support.run([sys.executable, stranded.__file__, name], ranks=4, deadline=30)
    assert outcome.status == status, outcome.stderr
    for passage in passages:
        assert passage in with_lines(outcome.stderr)


def test_one_process_that_waits_for_itself_is_told_so():
    outcome = support.run([sys.executable, stranded.__file__, "from_itself"], deadline=30)
    assert outcome.status == 24 and "MAIN in receive(source=0)" in outcome.stderr
