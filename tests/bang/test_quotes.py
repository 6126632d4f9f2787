"""Blocks end between records, wherever `csv` would say that those are."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pypilot_apps.bang.quotes import whole_records
from pypilot_apps.common.blocks import Block
from pypilot_apps.common.sources import Source
from pypilot_apps.common.tables import read_rows
from tests.bang import reference
from tests.bang.helpers import solve, table, write

CELLS = ["", "1", '"1"', '""', '6" pipe', '"a\nb"', ' "a,\n\n""b"', '"a" 6"', '"\n"', '"a"",\n"']


@given(
    st.lists(st.lists(st.sampled_from(CELLS), min_size=1, max_size=4), min_size=1, max_size=12),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["", "\ufeff"]),
    st.integers(1, 5),
)
def test_each_block_parses_alone_to_the_rows_of_the_whole(rows, end, mark, step):
    source = Source("data.csv", "", 0)
    text = mark + "".join(",".join(row) + "\n" for row in rows).replace("\n", end)
    lines = text.encode().splitlines(keepends=True)
    blocks = [
        Block(source, b"".join(lines[at : at + step]), lambda at=at: at + 1)
        for at in range(0, len(lines), step)
    ]
    found = [row for block in whole_records(blocks, ",") for row in read_rows([block], ",")]
    assert found == list(read_rows(blocks, ","))


@pytest.mark.parametrize("processes", [1, 3])
def test_a_file_loads_though_every_block_ends_in_a_quoted_cell(tmp_path, small_blocks, processes):
    header, *records = rows = table(100, with_case=True)
    expected = reference.answers([write(tmp_path / "clean.csv", rows)])
    note = '"' + "a long note\n" * 30 + '"'
    noted = [[*row, note if n else '6" pipe'] for n, row in enumerate(records)]
    assert (
        solve([write(tmp_path / "noted.csv", [[*header, "Notes"], *noted])], processes) == expected
    )
