"""Reading, with each process's share counted in turn in this one."""

import csv
import random
import tracemalloc

import pytest

from pypilot_apps.common import compiled
from pypilot_apps.common.blocks import Block
from pypilot_apps.common.errors import InputError
from pypilot_apps.common.shares import divide
from pypilot_apps.gtrace.counting import Tally, count_any_rows, count_plain_rows
from pypilot_apps.gtrace.layout import published_layout
from pypilot_apps.gtrace.parts import Notes, find_parts
from tests import support
from tests.common.packing import gzipped, workbook, zipped
from tests.gtrace.forms import FORMS, HEADER, counts_of, job_rows, task_rows, text

ROWS = job_rows(60)


def outcome(paths, processes):
    """Return the counts, or the earliest error's message."""
    tally, errors = Tally(), []
    for share in divide(find_parts([str(path) for path in paths], Notes(print)), processes):
        try:
            tally.add(share, None, Notes(print))
        except InputError as error:
            errors.append(error)
    return str(min(errors, key=lambda error: error.position)) if errors else tally.counts


@pytest.fixture
def count(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def count(data, sizes=(1, 4, 150)):
        (tmp_path / "events").write_bytes(data.encode() if isinstance(data, str) else data)
        first, *others = (outcome(["events"], processes) for processes in sizes)
        assert others == [first] * len(others)
        return first

    return count


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_counts(count, form):
    sizes = (1, 4) if "long" in form else (1, 4, 70)
    assert count(FORMS[form](ROWS), sizes) == counts_of(ROWS)


@pytest.mark.parametrize("options", [{}, {"delimiter": ";", "cell": '"{}"'}, {"end": ",\r\n"}])
def test_task_events_are_counted_by_their_sixth_field(count, options):
    rows = task_rows(40)
    assert count(text(rows, **options)) == counts_of(rows, 5)
    assert count(text([range(13), *rows], **options)) == counts_of(rows, 5)


def test_files_of_one_row_or_none(count):
    assert count(text(ROWS[:1])[:-1]) == counts_of(ROWS[:1])
    assert count("My events\n" + text(ROWS[:1])[:-1]) == counts_of(ROWS[:1])
    assert count("").startswith("events: the file is empty")
    for nothing in [gzipped(b""), "\n\n", text([HEADER])]:
        assert count(nothing) == [0] * 9


def changed(line, row):
    return text([*ROWS[: line - 1], row, *ROWS[line:]])


@pytest.mark.parametrize("line", [1, 2, 37, 60])
@pytest.mark.parametrize("event", ["9", "-1", "12", "", "x", "1.5", "KILL", "\u0663"])
def test_a_bad_type_is_named_with_its_place(count, line, event):
    row = [*ROWS[0][:3], event, *ROWS[0][4:]]
    assert count(changed(line, row), (1, 4)) == (
        f"events, line {line}, column 4: the event type is {event!r}, not a number from 0 to 8"
    )


@pytest.mark.parametrize("line", [1, 2, 37, 60])
@pytest.mark.parametrize("row", [ROWS[0][:7], [*ROWS[0], "x"], [*ROWS[0], ""], ROWS[0][4:], ["x"]])
def test_a_row_of_the_wrong_width_is_named(count, line, row):
    assert count(changed(line, row), (1, 4)).startswith(
        f"events, line {line}: the row has {len(row)} field"
    )


def test_a_damaged_first_row_is_not_taken_for_a_title(count):
    assert "line 1: the row has 4" in count(changed(1, [f"11 x{ROWS[0][4]}", *ROWS[0][5:]]))


@pytest.mark.parametrize("index", [[], ["7"]])
def test_a_column_that_the_header_calls_something_else_is_not_counted(count, index):
    header = [name.replace("event type", "what") for name in HEADER]
    moved = [[row[column] for column in (0, 1, 2, 5, 4, 3, 6, 7)] for row in [header, *ROWS]]
    assert count(text([moved[0], *(index + row for row in moved[1:])])).startswith(
        f"events, line 1, column {4 + len(index)}: this is 'scheduling class', not the event type"
    )


def test_a_sheet_of_unsplit_rows_is_not_taken_for_notes(count):
    book = workbook({"a": ROWS, "b": [[",".join(row)] for row in ROWS]})
    assert count(book, (1, 4)).startswith("events[b], line 1: the whole row is in one cell")


def test_a_table_may_start_anywhere_on_its_sheet(count):
    book = workbook({"a": [[], *([None, None, *row] for row in [HEADER, *ROWS])]})
    assert count(book, (1, 4)) == counts_of(ROWS)


def test_widths_that_make_up_for_each_other_are_found(count):
    assert "line 6: the row has 9" in count(text([*ROWS[:5], [*ROWS[5], "x"], ROWS[6][:7]]))


def test_the_earliest_fault_wins_and_lines_count_headers_and_blanks(count):
    rows = [HEADER, [], *ROWS[:20], ["1", "2"], *ROWS[20:], ["3"]]
    assert count(text(rows, end="\r\n")).startswith("events, line 23: the row has 2 fields")


def test_the_other_table_inside_a_file_is_named(count):
    assert count(text(ROWS + task_rows(2))) == (
        "events, line 61: the row has 13 fields, as task_events has, in a file of job_events"
    )


@pytest.mark.parametrize(
    "other", ["Read me first.\nThis is the trace.\n", "0,5,0,HofLGz=,0.5,0.2493\n" * 3, "\0" * 99]
)
def test_other_files_are_not_taken_for_an_empty_table(count, other):
    assert count(other).startswith("events, line 1: the row has")


def test_a_table_of_words_is_not_a_pile_of_headers(count):
    assert "line 2: this is neither a header nor" in count(text(["abcdefgh", "ijklmnop"]))


def test_a_header_further_down_cannot_move_the_columns(count):
    assert "line 62" in count(text([HEADER, *ROWS, HEADER[::-1], ROWS[0][::-1]]))


def test_a_fault_far_into_a_large_file_has_its_true_line(count):
    data = (text(ROWS) * 300 + "1,2\n").encode()
    for form in (data, gzipped(data)):
        assert count(form, (1, 2)).startswith("events, line 18001:")


def test_memory_does_not_grow_with_the_file(tmp_path):
    block = text(ROWS * 100).encode()
    (tmp_path / "events").write_bytes(gzipped(block) * 60)
    tracemalloc.start()
    try:
        assert outcome([tmp_path / "events"], 1) == [6000 * n for n in counts_of(ROWS)]
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 20 * len(block)


def test_clean_rows_take_the_fast_path_and_both_paths_agree():
    support.need(compiled.scanner_class(), "the scanner is not compiled")
    short = [[*row[:4], "u", "0", "", ""] for row in ROWS]
    for rows, column in [(ROWS, 3), (short, 3), (task_rows(60), 5)]:
        data = text(rows).encode()
        layout = published_layout(data)
        block = Block(None, data, lambda: 1)
        counts, rest = count_plain_rows(block, layout)
        assert (counts, rest.raw) == (counts_of(rows, column), b"")
        assert count_any_rows(block, layout) == counts_of(rows, column)


def reference(data):
    """Count row by row, with none of gtrace's code. None means that the file is at fault."""
    rows = []
    for line in data.splitlines():
        [cells] = csv.reader([line.decode("latin-1") + "\n"], skipinitialspace=True)
        if any("\n" in cell for cell in cells):
            return None
        cells = [cell.strip() for cell in cells]
        if any(cells):
            if len(cells) != 8 or not cells[3].rstrip(".").isdigit() or float(cells[3]) > 8:
                return None
            rows.append([int(float(cells[3]))])
    return counts_of([[str(event)] for [event] in rows], 0)


def damage(data, chance):
    for _ in range(chance.randint(1, 3)):
        # Half of the blows land near a line's start, where the fields that matter are.
        place = chance.randrange(len(data) + 1)
        if chance.random() < 0.5:
            place = data.rfind(b"\n", 0, place) + chance.randint(1, 30)
        lost = chance.choice([0, 0, 1, 1, 2, 30, 200, len(data)])
        put = chance.choice([b"", *(bytes([byte]) for byte in b',;"\n\r 079x\0\xe9\xff')])
        data = data[:place] + put + data[place + lost :]
    return data


def test_plain_python_gives_the_same_counts_and_messages(count, monkeypatch):
    files = [form(ROWS) for name, form in FORMS.items() if "long" not in name]
    files += [damage(text(ROWS).encode(), random.Random(seed)) for seed in range(100)]
    scanned = [count(data, [2]) for data in files]
    monkeypatch.setenv("PYPILOT_PLAIN", "1")
    assert [count(data, [2]) for data in files] == scanned


@pytest.mark.parametrize(
    "seeds", [range(400), pytest.param(range(400, 8000), marks=pytest.mark.long)]
)
def test_random_damage_gives_the_reference_answer_or_a_placed_error(count, seeds):
    answered = 0
    for seed in seeds:
        data = damage(text(job_rows(12, seed)).encode(), random.Random(seed))
        found = count(data, (1, 4))
        if isinstance(found, str):
            place = "events: the file starts as UTF-16" if 0 in data[:2] else "events, line "
            assert found.startswith((place, "events, line ")), seed
            assert reference(data) is None, (seed, found)
        else:
            assert found == reference(data), seed
            answered += 1
    assert len(seeds) / 10 < answered < len(seeds) * 9 / 10


def test_each_part_counts_once(tmp_path, capsys):
    data = text(ROWS).encode()
    (tmp_path / "part-00000-of-00500.csv").write_bytes(data[:500])
    (tmp_path / "part-00000-of-00500.csv.gz").write_bytes(gzipped(data))
    (tmp_path / "part-00001-of-00500.csv").write_bytes(data)
    (tmp_path / "part-00001-of-00500.zip").write_bytes(zipped({"events.csv": data}))
    (tmp_path / "part-00002-of-00500.csv").symlink_to("part-00001-of-00500.csv")
    thrice = counts_of(ROWS * 3)
    assert outcome(sorted(tmp_path.iterdir()), 2) == thrice

    (tmp_path / "SHA256SUM").write_text("not events")
    assert outcome([tmp_path], 2) == thrice
    assert capsys.readouterr().out == ""

    (tmp_path / "part-00002-of-00500.csv.gz_.gstmp").write_text("half a download")
    assert outcome([tmp_path, f"{tmp_path}/./part-00002-of-00500.csv"], 2) == thrice
    left_out, repeated = capsys.readouterr().out.splitlines()
    assert "gstmp is not named as a part is" in left_out
    assert repeated.endswith("part-00002-of-00500.csv is given more than once, and counts once")


def test_a_zip_of_a_folder_reads_as_the_folder(count):
    data = text(ROWS).encode()
    members = {"part-00000-of-00500.csv": data, "part-00001-of-00500.csv.gz": gzipped(data)}
    archive = zipped(
        {f"job_events/{name}": data for name, data in members.items()} | {"README": "x"}
    )
    assert count(archive) == counts_of(ROWS * 2)


def test_a_folder_without_parts_is_refused(tmp_path):
    (tmp_path / "job_events").mkdir()
    with pytest.raises(InputError, match="holds no file named like part-00000"):
        outcome([tmp_path], 1)
