"""The grid finds the cells that `split` does, by remembered shapes or by stepping."""

import random

import numpy as np
import pytest

from pypilot_apps.bang import grid
from pypilot_apps.bang.spellings import Irregular, Memo

WIDTH = 20
SHORT_AND_LONG = pytest.mark.parametrize("widths", [[1, 1, 2, 2, 2], [1, 2, 2, 3, 0, 9, 40]])


@pytest.fixture(autouse=True)
def no_known_shapes():
    grid._known_shapes.cache_clear()
    yield
    grid._known_shapes.cache_clear()


def lines_of(widths, rng):
    return [b",".join(b"7" * rng.choice(widths) for _ in range(WIDTH)) for _ in range(200)]


@SHORT_AND_LONG
@pytest.mark.parametrize("most_shapes", [300, 8000])
@pytest.mark.parametrize("end", [b"\n", b"\r\n"])
def test_cells_are_those_of_split(monkeypatch, widths, most_shapes, end):
    monkeypatch.setattr(grid, "_MOST_SHAPES", most_shapes)
    for seed in [0, 1, 2, 3, 0]:
        lines = lines_of(widths, random.Random(seed))
        text = end.join([*lines, b""])
        found = grid.Grid(text, ",", WIDTH)
        stops = np.cumsum([0, *(len(line + end) for line in lines[:-1])]) - 1
        for position in range(WIDTH):
            expected = np.array([len(line.split(b",")[position]) for line in lines])
            stops += expected + 1
            assert found.offsets(position, 2).tolist() == (stops - 2).tolist()
            assert found.widths(position).tolist() == expected.tolist()
            narrowest, widest = found.extremes(position)
            assert narrowest <= expected.min() <= expected.max() <= widest


@SHORT_AND_LONG
@pytest.mark.parametrize(("short", "long"), [(50, 51), (51, 50), (0, 199), (199, 0)])
def test_a_delimiter_moved_to_another_line_is_noticed(widths, short, long):
    lines = lines_of(widths, random.Random(0))
    lines[short] = lines[short].replace(b",", b"7", 1)
    lines[long] += b","
    with pytest.raises(Irregular):
        grid.Grid(b"\n".join([*lines, b""]), ",", WIDTH)


def test_keys_that_share_a_slot_keep_their_own_numbers():
    keys = np.random.default_rng(0).integers(2**63, size=20_000, dtype=np.uint64)
    keys[:2] = 0, 1
    memo = Memo(lambda key: key % 1000 + 5, np.int16)
    for _ in range(2):
        assert memo.look_up(keys).tolist() == (keys % 1000 + 5).tolist()
