import sys
from pathlib import Path

import pytest

from tests import support

PROGRAMS = Path(__file__).parent / "programs"
PYPILOT = support.BIN / "pypilot"


@pytest.fixture
def command(tmp_path):
    """Run the `pypilot` command in a folder of its own."""
    return lambda *words, **options: support.run([PYPILOT, *words], cwd=tmp_path, **options)


@pytest.fixture
def python(tmp_path):
    return lambda *words, **options: support.run([sys.executable, *words], cwd=tmp_path, **options)
