"""Runs the pytest-mpi suites in on_ranks/, for calls that return."""

import sys

import pytest

from tests import support

PYTEST_OPTIONS = ["--with-mpi", "-xq", "-p", "no:cacheprovider"]


@pytest.mark.parametrize(
    ("suite", "ranks"),
    [
        ("channels", 3),
        ("bundles", 4),
        ("misuse", 3),
        pytest.param("bundles", 5, marks=pytest.mark.long),
    ],
)
def test_suite(suite, ranks):
    assert_passes([f"tests/core/on_ranks/{suite}.py"], ranks)


def assert_passes(files, ranks):
    command = [sys.executable, "-m", "pytest", *PYTEST_OPTIONS, *files]
    outcome = support.run(command, ranks=ranks, cwd=support.ROOT, deadline=180)
    assert outcome.status == 0, outcome.stdout + outcome.stderr
    assert outcome.stdout.count(" passed") == ranks and "skipped" not in outcome.stdout
    assert "pypilot: warning" not in outcome.stderr
