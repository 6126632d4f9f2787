from pathlib import Path

import pytest

PROGRAMS = Path(__file__).parent / "programs"


@pytest.fixture(params=[None, 3], ids=["serial", "ranks"])
def ranks(request):
    return request.param


@pytest.fixture
def passes(launch):
    """Run a program that asserts for itself, and check that MAIN got to its last line."""

    def passes(program, *args, **options):
        outcome = launch(program, *args, **options)
        assert outcome.status == 0, outcome.stderr
        assert "the end" in outcome.stdout
        return outcome

    return passes
