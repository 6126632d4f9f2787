"""The scanner and the parser agree, and records end wherever `csv` would say that they do."""

import itertools
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pypilot_apps.bang.reader import some_records
from pypilot_apps.common.blocks import Block
from pypilot_apps.common.errors import InputError
from pypilot_apps.common.sources import Source
from pypilot_apps.common.tables import read_rows
from tests.bang import reference
from tests.bang.forms import FORMS
from tests.bang.helpers import record, solve, table, write
from tests.bang.reference import NAMES
from tests.bang.test_faults import damaged_file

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
    whole = Block(source, text.encode(), lambda: 1)
    ends = [0, *(found.end() for found in some_records(",", step).finditer(whole.raw))]
    blocks = itertools.starmap(whole.between, itertools.pairwise(ends))
    found = [row for block in blocks for row in read_rows([block], ",")]
    assert found == list(read_rows([whole], ","))


@pytest.mark.parametrize("processes", [1, 3])
def test_a_file_loads_though_every_block_ends_in_a_quoted_cell(tmp_path, small_blocks, processes):
    header, *records = rows = table(100, with_case=True)
    expected = reference.answers([write(tmp_path / "clean.csv", rows)])
    note = '"' + "a long note\n" * 30 + '"'
    noted = [[*row, note if n else '6" pipe'] for n, row in enumerate(records)]
    assert (
        solve([write(tmp_path / "noted.csv", [[*header, "Notes"], *noted])], processes) == expected
    )


def outcome(path, processes):
    try:
        return solve([path], processes)
    except InputError as error:
        return str(error)


def test_plain_python_gives_the_same_answers_and_messages(tmp_path, small_blocks, monkeypatch):
    rows = [table(20, with_case=False), table(20, with_case=True)]
    runs = [
        (write(tmp_path / name, form(random.Random(name).choice(rows))), 2)
        for name, form in FORMS.items()
    ]
    runs += [damaged_file(tmp_path, seed) for seed in range(9000, 9060)]
    scanned = list(itertools.starmap(outcome, runs))
    monkeypatch.setenv("PYPILOT_PLAIN", "1")
    assert list(itertools.starmap(outcome, runs)) == scanned


def test_a_column_of_codes_has_a_limited_number_of_them(tmp_path):
    path = write(tmp_path / "data", [NAMES, *(record(C_CONF=f"c{n}") for n in range(30_001))])
    assert outcome(path, 1).endswith(
        "line 30002, column C_CONF: 'c30000' is not a code: the column holds over 30,000 "
        "different values"
    )
