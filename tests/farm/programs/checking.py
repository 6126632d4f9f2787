"""What the programs here share. Workers import it too."""

import os
import time
from pathlib import Path


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.005)


def wait_for(name):
    until(Path(name).exists)


def meet(place, count):
    """Return once `count` processes are here, which proves that so many work at once."""
    Path(f"{place} {os.getpid()}").touch()
    until(lambda: len(list(Path().glob(f"{place} *"))) >= count)


def on_each_worker(farm, function):
    place, count = os.urandom(4).hex(), farm.workers
    return list(farm.map(lambda _: meet(place, count) or function(), range(count)))


def raised(kind, function, *args, **keywords):
    try:
        function(*args, **keywords)
    except kind as error:
        return error
    raise AssertionError(f"no {kind.__name__}")
