"""Blocks and shares: every line once, with its true number, wherever the cuts fall."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pypilot_apps.common import shares
from pypilot_apps.common.blocks import head, read_blocks
from pypilot_apps.common.discovery import find_sources
from pypilot_apps.common.errors import InputError
from pypilot_apps.common.shares import Piece, divide, line_start
from pypilot_apps.common.sources import Source
from tests.common.packing import gzipped

texts = st.lists(st.sampled_from([b"a", b"bcdef", b"\n", b"\r", b"\r\n"]), max_size=25).map(
    b"".join
)


@settings(max_examples=200)
@given(st.lists(st.tuples(texts, st.booleans()), max_size=4), st.integers(1, 9), st.integers(1, 20))
def test_each_line_is_read_once_with_its_number(tmp_path_factory, files, processes, block_bytes):
    folder = tmp_path_factory.getbasetemp()
    paths = [folder / f"lines{number}" for number in range(len(files))]
    for path, (text, packed) in zip(paths, files, strict=True):
        path.write_bytes(gzipped(text) if packed else text)
    found = []
    for piece in itertools.chain(*divide(find_sources(paths), processes)):
        # Asking only once all are read makes the numbers come from a second reading.
        blocks = read_blocks(piece, block_bytes=block_bytes)
        for block in list(blocks) if processes % 2 else blocks:
            lines = enumerate(block.data.splitlines(), block.first_line)
            found += [(piece.source.number, *line) for line in lines]
    assert sorted(found) == [
        (number, *line)
        for number, (text, _) in enumerate(files)
        for line in enumerate(text.splitlines(), 1)
    ]


def test_a_cut_never_parts_cr_from_lf(source_of, monkeypatch):
    monkeypatch.setattr(shares, "_SCAN_BYTES", 2)
    source = source_of(b"abc\r\nd\re")
    assert [line_start(source, offset) for offset in range(9)] == [0, 5, 5, 5, 5, 5, 7, 7, 8]


def test_align_keeps_records_whole(source_of):
    text = b"one\ntwo\n***\n" * 20
    parts = divide([source_of(text)], 7, lambda _, offset: -(-offset // 12) * 12)
    assert [piece.size for [piece] in parts] == [36] * 6 + [24]


def test_packed_files_are_balanced_by_size_and_plain_ones_level_the_rest(source_of):
    sizes = [700, 100, 100, 200, 300, 100, 400, 200]
    packed = [Source(str(n), "", size, n) for n, size in enumerate(sizes)]
    assert [sum(piece.size for piece in share) for share in divide(packed, 3)] == [700] * 3

    plain = source_of(b"123456789\n" * 100)._replace(number=1)
    pipe = Source("pipe", "-", 0, 2, piped=True)
    assert divide([packed[0], plain, pipe], 3) == [
        [Piece(packed[0]), Piece(pipe)],
        [Piece(plain, 0, 500)],
        [Piece(plain, 500, 1000)],
    ]


@pytest.mark.parametrize("block_bytes", [4, 64, 4096])
@pytest.mark.parametrize("ending", [b"", b"\r\nlast\n"])
def test_the_line_limit_is_exact(source_of, block_bytes, ending):
    def read(length):
        source = source_of(b"a\r\nb\r\n" + b"x" * length + ending)
        return list(read_blocks(source, block_bytes=block_bytes, line_limit=100))

    assert b"x" * 100 in b"".join(block.raw for block in read(100))
    with pytest.raises(InputError, match="line 3: the line is longer than 100 B"):
        read(101)


def test_an_endless_line_is_refused_before_the_file_is_read(source_of):
    cut_off_much_later = gzipped(b"x" * (8 << 20))[:-20]
    with pytest.raises(InputError, match="line 1: the line is longer than 1 MiB"):
        head(source_of(cut_off_much_later))


def test_a_file_that_shrinks_is_an_error(source_of):
    [[piece]] = divide([source_of(b"a\nb\n")], 1)
    source_of(b"a\n")
    with pytest.raises(InputError, match="became shorter"):
        list(read_blocks(piece))


def test_views_of_a_block(source_of):
    whole, last = read_blocks(source_of(b"title\r\nhead\r\n1\r\n2"))
    assert (whole.unterminated, last.unterminated, last.data) == (False, True, b"2\n")
    assert whole.line_at(whole.data.index(b"1")) == 3
    rest = whole.from_line(3)
    assert (rest.raw, rest.first_line) == (b"1\r\n", 3)
    assert head(source_of(b"")).raw == b""
