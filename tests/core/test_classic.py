import sys
from pathlib import Path

import pytest

from tests import support

PROGRAMS = support.ROOT / "tests/core/programs"


def test_every_call(launch):
    outcome = launch(PROGRAMS / "every_classic_call.py", ranks=3)
    assert (outcome.status, outcome.stderr) == (0, "")
    assert outcome.stdout.splitlines() == [
        "0 main C5 B5@P0 0",
        "-1 0 2",
        "['first data', 'P2 data'] 100",
        "2.0",
        "True",
        "stopped",
    ]


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("PI_Abort(PI_SYSTEM_ERROR, 'no input', 'lab.c', 12)", 20, "at lab.c:12: no input"),
        ("sys.exit(3)", 3, "sys.exit(3) at program.py:7"),
        ("exit(3)", 3, "sys.exit(3) at program.py:7"),
        ("raise SystemExit(3)", 1, "exited before PI_StopMain()"),
        ("sys.excepthook = print; 1 / 0", 1, "failed with ZeroDivisionError"),
        ("PI_Gather(bundle, '%d')", 1, "takes a gatherer"),
        ("PI_Select(bundle); PI_StopMain(0)", 1, "takes a selector"),
        ("PI_StopMain(0)", 24, "MAIN has finished"),
        ("pass", 24, "MAIN has finished"),
    ],
)
def test_main_ends_badly(launch, line, status, words):
    source = f"""import sys
from pypilot.classic import *
PI_Configure()
channel = PI_CreateChannel(None, PI_CreateProcess(lambda i, d: PI_Read(channel, "%d"), 0, None))
bundle = PI_CreateBundle(PI_BROADCAST, [channel])
PI_StartAll()
{line}
"""
    outcome = launch(source, ranks=2)
    assert outcome.status == status and words in outcome.stderr


def test_a_flat_array_is_scattered_in_shares_of_any_length():
    program = Path(__file__).parent / "programs" / "flat_scatter.py"
    outcome = support.run([sys.executable, program], ranks=3)
    assert (outcome.status, outcome.stderr) == (0, "")
