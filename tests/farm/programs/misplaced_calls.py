"""Uses a farm from forked children, and from code that breaks into the farm's own calls."""

import multiprocessing
import signal
from pathlib import Path

from checking import raised, wait_for

import pypilot as pi


class Intruder:
    """Acts while the farm pickles it."""

    def __init__(self, action):
        self.action = action

    def __reduce__(self):
        self.action()
        return int, (7,)


def signalled(handler):
    signal.signal(signal.SIGUSR1, lambda *_: handler())
    return Intruder(lambda: signal.raise_signal(signal.SIGUSR1))


def all_are_refused(words):
    for call, *args in [
        (farm.submit, int),
        (farm.map, abs, [1]),
        (farm.share, 1),
        (farm.shutdown,),
        (pending.result,),
        (next, mapped),
    ]:
        assert words in str(raised(pi.PilotError, call, *args)), call


fork = multiprocessing.get_context("fork")
with pi.Farm() as farm:
    pending, mapped = farm.submit(wait_for, "go"), farm.map(wait_for, ["go"])
    child = fork.Process(target=all_are_refused, args=["a forked child"])
    child.start()
    child.join()
    assert child.exitcode == 0

    intruder = signalled(lambda: all_are_refused("in the middle of another call"))
    unharmed = farm.submit(abs, intruder), farm.map(abs, [intruder]), farm.share(intruder)
    Path("go").touch()
    assert (unharmed[0].result(), list(unharmed[1])) == (7, [7])

    intruder = Intruder(lambda: farm.submit(int))
    raised(pi.PilotError, farm.submit, abs, intruder)
    assert type(raised(pi.PilotError, next, farm.map(abs, [intruder]))) is pi.PilotError
    assert list(farm.map(abs, (farm.submit(int, n) for n in "12"))) == [1, 2]
    closing = signalled(lambda: farm.shutdown(wait=False, cancel_futures=True))
    assert "after shutdown" in str(raised(RuntimeError, farm.submit, abs, closing))

with pi.Farm(journal="journal.db"):
    child = fork.Process(target=wait_for, args=["reopened"])
    child.start()
with pi.Farm(journal="journal.db"):
    Path("reopened").touch()
child.join()
print("the end")
