import datetime
import io
import os
import random
import tarfile
import threading
import zlib

import openpyxl
import pytest

from pypilot_apps.common import blocks, containers, unpack
from pypilot_apps.common.blocks import head, read_blocks, read_text
from pypilot_apps.common.discovery import find_sources
from pypilot_apps.common.errors import InputError
from tests.common.packing import PACKINGS, gzipped, workbook, zipped

TEXT = "année,prix\n1999,5 €\n\n2000,6\n"


def text_of(source, **options):
    return "".join(block.text for block in read_blocks(source, **options))


@pytest.fixture(params=["zlib", "isal"])
def either_library(request, monkeypatch):
    if request.param == "zlib":
        monkeypatch.setattr(unpack, "_igzip", lambda: None)


@pytest.mark.parametrize("packing", PACKINGS)
def test_every_packing_encoding_and_line_end_gives_the_same_text(source_of, packing):
    encodings = ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
    for encoding in encodings:
        for line_end in ["\n", "\r\n", "\r"]:
            source = source_of(PACKINGS[packing](TEXT.replace("\n", line_end).encode(encoding)))
            assert text_of(source) == text_of(source, block_bytes=3) == TEXT, (encoding, line_end)
            assert source.splittable == (packing == "plain" and encoding in encodings[:3])


def test_what_cat_and_dos_leave_behind_is_dropped(source_of):
    joined = TEXT.encode("utf-8-sig") * 2 + TEXT.encode() + b"\x1a"
    assert text_of(source_of(joined)) == TEXT * 3


def test_zeros_at_the_start_do_not_make_text_wide(source_of):
    assert text_of(source_of(bytes(9) + TEXT.encode())) == "\0" * 9 + TEXT


def test_a_small_file_is_read_whole_up_to_a_limit(tmp_path):
    path = tmp_path / "plan"
    path.write_bytes(TEXT.replace("\n", "\r\n").encode("utf-16"))
    assert read_text(path, 100) == TEXT
    path.write_bytes(gzipped(b"\n" * 101))
    with pytest.raises(InputError, match="plan: the file is longer than 100 B"):
        read_text(path, 100)


def test_utf16_files_joined_by_cat(source_of):
    assert text_of(source_of(TEXT.encode("utf-16") * 2)) == TEXT * 2


@pytest.mark.usefixtures("either_library")
def test_gzip_members_may_end_anywhere_in_a_read(source_of):
    source = source_of(PACKINGS["gzip members"](TEXT.encode() * 40))
    for size in range(1, 70):
        assert text_of(source, block_bytes=size) == TEXT * 40


@pytest.mark.usefixtures("either_library")
def test_gzip_cut_at_any_byte_names_the_line_where_it_ends(source_of):
    packed = gzipped(b"".join(b"%d,%d\n" % (i, i**5) for i in range(40)))
    for length in range(2, len(packed)):
        with pytest.raises(InputError, match="cut off") as caught:
            text_of(source_of(packed[:length]))
        whole_lines = zlib.decompressobj(31).decompress(packed[:length]).count(b"\n")
        assert caught.value.line == whole_lines + 1


@pytest.mark.usefixtures("either_library")
def test_a_long_gzip_gives_each_line_before_its_cut_once(source_of):
    packed = gzipped(b"".join(b"%d\n" % i**3 for i in range(9000)))[:-999]
    lines = []
    with pytest.raises(InputError, match="cut off"):
        for block in read_blocks(source_of(packed), block_bytes=9000):
            lines += block.data.splitlines()
    assert lines == zlib.decompressobj(31).decompress(packed).split(b"\n")[:-1]


@pytest.mark.usefixtures("either_library")
@pytest.mark.parametrize("packing", [name for name in PACKINGS if name != "plain"])
def test_damage_gives_the_text_or_an_input_error(tmp_path, packing):
    packed = PACKINGS[packing](TEXT.encode() * 9)
    chance = random.Random(packing)
    for _ in range(60):
        # The first bytes are spared: without them this is no packed file, only odd text.
        place = chance.randrange(10, len(packed))
        changed = packed[:place] + bytes([packed[place] ^ chance.randrange(1, 256)])
        (tmp_path / "damaged").write_bytes(changed + packed[place + 1 :])
        try:
            texts = [text_of(source) for source in find_sources([tmp_path / "damaged"])]
        except InputError as error:
            assert "damaged" in str(error.source)
        else:
            assert TEXT * 9 in texts


def test_a_sheet_reads_as_csv_whose_lines_are_its_rows(source_of):
    rows = [[], [None, "a,b", 6252617535, 1.5], [None, "x", None, datetime.date(2011, 5, 1)]]
    book = workbook({"data": rows, "unused": [], "old": [[1]]}, hidden=["old"])
    for packed in (book, zipped({"book.xlsx": book})):
        assert text_of(source_of(packed)) == ',,\n"a,b",6252617535,1.5\nx,,2011-05-01\n'


def test_a_workbook_saved_again_is_read_again(source_of):
    for number in (1, 2):
        source = source_of(workbook({"data": [[number]]}))._replace(size=1)
        assert text_of(source) == f"{number}\n"


def test_sheets_and_members_are_sources_in_order(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "book").write_bytes(workbook({"z": [[1]], "a": [[2]]}))
    (tmp_path / "pack").write_bytes(zipped({"d/b.csv": "4\n", "a.csv": "3\n", "notes.pdf": "x"}))
    sources = find_sources(["book", "pack"], lambda names: [n for n in names if ".csv" in n])
    assert [(source.number, str(source), text_of(source)) for source in sources] == [
        (0, "book[z]", "1\n"),
        (1, "book[a]", "2\n"),
        (2, "pack[a.csv]", "3\n"),
        (3, "pack[d/b.csv]", "4\n"),
    ]


@pytest.mark.parametrize("packing", PACKINGS)
def test_a_pipe_can_be_read_twice(tmp_path, packing):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    [source] = find_sources([pipe])
    writer = threading.Thread(target=pipe.write_bytes, args=[PACKINGS[packing](TEXT.encode())])
    writer.start()
    assert head(source).text == text_of(source) == TEXT
    writer.join()


def tarred():
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("t.csv"))
    return file.getvalue()


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (tarred(), "a tar archive; unpack it first"),
        (b"\x28\xb5\x2f\xfd\0\0", "zstd"),
        (b"%PDF-1.7\n", "PDF"),
        (zipped({}), "no file or sheet"),
        (zipped({"t": TEXT})[:-9], "cut off or damaged"),
        (gzipped(zipped({"a": TEXT, "b": TEXT})), "holds 2 files"),
        (gzipped(TEXT.encode()) + b"trailing text", "cut off or damaged"),
        (TEXT.encode("utf-16")[:-1], "cut off or damaged"),
        (b"\xd0\xcf\x11\xe0" + bytes(600), "cut off or damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_files_are_named_with_the_cause(source_of, data, problem):
    with pytest.raises(InputError, match=f"input.*{problem}"):
        text_of(source_of(data))


def test_paths_that_are_no_files(tmp_path):
    (tmp_path / "failed.csv.gz").touch()
    (tmp_path / "empty").mkdir()
    for path, choose, problem in [
        (tmp_path / "absent", None, "no such file"),
        (tmp_path / "failed.csv.gz", None, "the compressed data is cut off"),
        (tmp_path, None, "this is a folder"),
        (tmp_path / "empty", list, "this folder holds no file"),
        (os.devnull, None, "this is a device"),
    ]:
        with pytest.raises(InputError) as caught:
            find_sources([path], choose)
        assert str(caught.value).startswith(f"{path}: {problem}")


def test_a_stray_cell_far_out_in_a_sheet_is_named(source_of):
    book = openpyxl.Workbook()
    book.active["A1"] = "a"
    book.active["CQ1048576"].number_format = "0.00"
    book.save(formatted := io.BytesIO())
    assert text_of(source_of(formatted.getvalue())) == "a\n"
    book.active["CQ2"] = book.active["B1048576"] = 1
    book.save(stray := io.BytesIO())
    with pytest.raises(InputError, match="input: a sheet reaches as far as CQ2 and B1048576"):
        source_of(stray.getvalue())


def test_what_is_held_in_memory_has_a_limit(source_of, monkeypatch):
    monkeypatch.setattr(containers, "SHEET_LIMIT", 20_000)
    with pytest.raises(InputError, match="input: a sheet unpacks to over"):
        source_of(workbook({"data": [[1, 2]] * 1000}))
    monkeypatch.setattr(unpack, "NESTED_LIMIT", 50)
    with pytest.raises(InputError, match="input: a zip or workbook in a pipe or in another file"):
        text_of(source_of(gzipped(zipped({"a": b"1,2"}))))


@pytest.mark.parametrize("row", ["\n", ",,,\n"])
def test_empty_rows_have_a_limit(source_of, monkeypatch, row):
    monkeypatch.setattr(blocks, "EMPTY_LIMIT", 1000)
    text = ("a\n" + row * 200) * 9
    assert text_of(source_of(text.encode()), block_bytes=10) == text
    with pytest.raises(InputError, match=r"input, line \d+: the run of empty lines is longer than"):
        text_of(source_of((text + row * 2000).encode()), block_bytes=10)
