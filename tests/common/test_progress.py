import sys
import time
from types import SimpleNamespace

import pytest

from pypilot_apps.common.blocks import read_blocks
from pypilot_apps.common.progress import Progress
from tests.common.packing import PACKINGS


@pytest.fixture
def load(monkeypatch, capsys):
    """Do four equal steps of so many seconds each, and return what was shown."""
    now = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])

    def load(show, seconds):
        with Progress("load", 4, show) as progress:
            for _ in range(4):
                now[0] += seconds
                progress.advance(1)
        return capsys.readouterr().err

    return load


def test_a_long_load_prints_whole_lines(load):
    assert load(None, 1.5) == "load: 50%, about 3 s left\nload: 100% in 6.0 s\n"


def test_the_option_overrules_the_length(load):
    assert load(None, 0.1) == load(False, 60) == ""
    assert load(True, 0.1) == "load: 0%\nload: 100% in 0.4 s\n"


def test_a_terminal_has_one_line_redrawn(load, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert load(None, 1).split("\r") == [
        "",
        "load: 50%, about 2 s left",
        "load: 75%, about 1 s left",
        "load: 100% in 4.0 s      \n",
    ]


@pytest.mark.parametrize("packing", PACKINGS)
def test_reading_advances_by_the_stored_size(source_of, packing):
    source, steps = source_of(PACKINGS[packing](b"1,2\n" * 999)), []
    list(read_blocks(source, progress=SimpleNamespace(advance=steps.append), block_bytes=500))
    assert sum(steps) == source.size
