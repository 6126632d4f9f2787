import sys
from pathlib import Path

import pytest

from tests import support

EVERY_CALL = """
from pypilot.classic import *

def work(index, data):
    factor = PI_Read(to_workers[index], "%d")
    pair = PI_Read(shares[index], "%2d")
    PI_Write(rows[index], "%s", f"{PI_GetName()} {data}")
    PI_Write(sums[index], "%+/d", factor * int(pair.sum()))
    PI_Write(replies[index], "%*lf", 2, [index, 0.5])
    return 0

count = PI_Configure() - 1
workers = [PI_CreateProcess(work, index, "data") for index in range(count)]
PI_SetName(workers[0], "first")
to_workers = [PI_CreateChannel(PI_MAIN, worker) for worker in workers]
shares = PI_CopyChannels(PI_SAME, to_workers)
rows, sums, replies = (PI_CopyChannels(PI_REVERSE, to_workers) for _ in range(3))
broadcast, scatter = PI_CreateBundle(PI_BROADCAST, to_workers), PI_CreateBundle(PI_SCATTER, shares)
gather, reduce = PI_CreateBundle(PI_GATHER, rows), PI_CreateBundle(PI_REDUCE, sums)
select = PI_CreateBundle(PI_SELECT, replies)

print(PI_StartAll(), PI_GetName(), PI_GetName(rows[0]), PI_GetName(select), PI_IsLogging())
PI_StartTime()
PI_Log("begun")
print(PI_TrySelect(select), PI_ChannelHasData(replies[0]), PI_GetBundleSize(select))
PI_Broadcast(broadcast, "%d", 10)
PI_Scatter(scatter, "%2d", [1, 2, 3, 4])
print(PI_Gather(gather, "%s"), PI_Reduce(reduce, "%+/d"))
print(sum(PI_Read(PI_GetBundleChannel(select, PI_Select(select)), "%2lf").sum() for _ in workers))
print(0 < PI_EndTime() < 60)
PI_StopMain(0)
print("stopped")
"""


def test_every_call(launch):
    outcome = launch(EVERY_CALL, ranks=3)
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
