from pathlib import Path

import pytest

from tests import support

PROGRAMS = Path(__file__).parent / "programs"


@pytest.fixture
def start(tmp_path):
    """Start `pypilot` with a home of its own. What still runs after the test is killed."""
    started, home = [], {"HOME": str(tmp_path), "PYPILOT_JOBS": ""}

    def start(*words, **options):
        command = [support.BIN / "pypilot", *words]
        started.append(support.start(command, cwd=tmp_path, env=home, **options))
        return started[-1]

    yield start
    for process in started:
        if process.poll() is None:
            support.kill_tree(process)
            process.communicate()


@pytest.fixture
def status(start):
    return lambda *words: support.finish(start("status", *words))
