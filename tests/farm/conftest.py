import textwrap
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).parent / "programs"
PRELUDE = f"""
import concurrent.futures as cf, itertools, sys
import pypilot as pi
{(PROGRAMS / "checking.py").read_text(encoding="utf-8")}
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
