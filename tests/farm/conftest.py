import textwrap

import pytest

PRELUDE = """
import concurrent.futures as cf, itertools, os, sys, time
from pathlib import Path
import pypilot as pi

def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.005)

def wait_for(name):
    until(Path(name).exists)

def raised(kind, function, *args, **keywords):
    try:
        function(*args, **keywords)
    except kind as error:
        return error
    raise AssertionError(f"no {kind.__name__}")
"""


def program(source):
    return PRELUDE + textwrap.dedent(source)


@pytest.fixture(params=[None, 3], ids=["serial", "ranks"])
def ranks(request):
    return request.param


@pytest.fixture
def passes(launch):
    """Run a program that asserts for itself, and check that MAIN got to its last line."""

    def passes(source, *args, **options):
        outcome = launch(program(source) + "\nprint('the end')\n", *args, **options)
        assert outcome.status == 0, outcome.stderr
        assert "the end" in outcome.stdout
        return outcome

    return passes
