"""Bad input gets one message with its place, the same for every P; it is never misread."""

import gzip
import random

import pytest

from pypilot_apps.common.errors import InputError
from tests.bang import reference
from tests.bang.forms import FORMS, with_notes
from tests.bang.helpers import ALL_QUERIES, bang, results, solve, table, text, write
from tests.bang.reference import NAMES
from tests.common.packing import zipped


def refusal(path, years=None):
    messages = set()
    for processes in (1, 4):
        with pytest.raises(InputError) as caught:
            solve([path], processes, years)
        messages.add(str(caught.value).removeprefix(str(path)))
    [message] = messages
    return message


@pytest.mark.parametrize("form", ["clean", "zeros-stripped", "quoted", "gz"])
@pytest.mark.parametrize(
    ("column", "cell"),
    [
        *[("C_YEAR", "20X1"), ("C_YEAR", "9999"), ("C_MNTH", "13"), ("C_MNTH", "1.5")],
        *[("C_MNTH", "-1"), ("C_MNTH", "1\0"), ("C_WDAY", "8"), ("C_VEHS", "100")],
        *[("C_RCFG", "13"), ("V_ID", "QQ"), ("V_YEAR", "199"), ("P_SEX", "1"), ("P_SEX", "é")],
        *[("P_ISEV", "4"), ("C_CASE", ""), ("C_CASE", "1.00E+05"), ("C_CASE", "1E+005")],
        *[("C_CASE", "100012Title"), ("C_CASE", "UUUUUU"), ("V_YEAR", "2.02E+03")],
    ],
)
def test_bad_value(tmp_path, small_blocks, form, column, cell):
    rows = table(50, with_case=True)
    rows[150][rows[0].index(column)] = cell
    rows[152][0] = "a later fault"
    message = refusal(write(tmp_path / "data", FORMS[form](rows)))
    assert message.startswith(f", line 151, column {column}: {cell!r} is not ")


def lines_with(line):
    lines = text(table(50)).splitlines(keepends=True)
    lines[120] = line(lines[120])
    return "".join(lines)


def without(column):
    return [
        [cell for name, cell in zip(NAMES, row, strict=True) if name != column] for row in table(9)
    ]


def with_stray_quotes():
    rows = with_notes(table(9), "")
    rows[3][-1], rows[5][-1] = '"', '"'
    return rows


FAULTS = {
    ": the file is empty": "",
    ", line 1: 'hello' is neither a record nor a header": "hello\nworld\n",
    ", line 1: 'M,30' is neither": "M,30\n" + text(table(9)[1:]),
    ", line 1: a file with no header needs 22 or 23 fields in a record, not 21": without("P_ID")[
        1:
    ],
    ", line 1: the header has no column P_ISEV": without("P_ISEV"),
    ", line 1: the header has no column C_HOUR": without("C_HOUR"),
    ", line 1, column P_SEX: the header has this column twice": [[*NAMES, "p_sex"]],
    ", line 121, column C_CONF: the record is cut off: it has 6 of 22 fields": lines_with(
        lambda line: line[:16] + "\r\n"
    ),
    ", line 121, column 23: the record has 43 fields, not 22": lines_with(str.rstrip),
    ", line 121, column 23: the record has 23": lines_with(lambda line: f"{line[:49]},{line[50:]}"),
    ", line 121: this header differs from the first": lines_with(lambda _: text([NAMES[::-1]])),
    ", line 121: 'Part 2' is neither a record nor a header": lines_with(lambda _: "Part 2\r\n"),
    ", line 121: a quote opens": lines_with(lambda line: '"' + line),
    ", line 121: the line is longer than 1 MiB": lines_with(lambda _: "9" * (1 << 20) + "9\n"),
    ", line 4: a quoted cell runs on through other records": with_stray_quotes(),
    ", line 3, column P_AGE: the record is cut off": text(table(9)[:3])[:-16],
    ", line 3, column P_USER: the record is cut off in its last": text(table(9)[:3])[:-3],
    ", line 3, column C_CASE: the record is cut off in": text(table(9, with_case=True)[:3])[:-4],
}


@pytest.mark.parametrize("expected", FAULTS)
def test_bad_structure(tmp_path, small_blocks, expected):
    assert refusal(write(tmp_path / "data", FAULTS[expected])).startswith(expected)


@pytest.mark.parametrize(
    ("name", "content", "is_aside"),
    [
        ("2006.csv", "", False),
        ("2006.csv", "<html>Not found</html>", False),
        ("2006.txt", text(table(3)[1:], " "), False),
        ("dictionary.csv", "C_YEAR,the year\nC_MNTH,the month\n", True),
        ("readme.txt", "", True),
    ],
)
def test_a_damaged_table_in_an_archive_is_not_taken_for_notes(tmp_path, name, content, is_aside):
    path = write(tmp_path / "data", zipped({"2005.csv": text(table(9)), name: content}))
    if is_aside:
        assert solve([path]) == reference.answers([write(tmp_path / "clean", table(9))])
    else:
        assert refusal(path).startswith(f"[{name}]")


def test_a_column_that_nothing_needs_may_be_missing(tmp_path):
    expected = reference.answers([write(tmp_path / "clean", table(9))])
    assert solve([write(tmp_path / "data", without("P_SAFE"))]) == expected


def test_record_outside_fixed_years(tmp_path, small_blocks):
    rows = table(50)
    line = [row[0] for row in rows].index("2003") + 1
    message = refusal(write(tmp_path / "data", rows), range(2001, 2003))
    assert message.startswith(f", line {line}, column C_YEAR: '2003' is not a year within --years")


def test_cut_off_gzip(tmp_path):
    packed = gzip.compress(text(table(200)).encode())
    assert "cut off" in refusal(write(tmp_path / "data.gz", packed[: len(packed) // 2]))


def damage(content, rng):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 3])):
        place = rng.randrange(content.index(b"\n") + 1, len(content))
        junk = bytes(
            rng.choices(b'0123456789,,,;\r\n\t "UuQM*.-\0\xe9', k=rng.choice([1, 1, 1, 4]))
        )
        match rng.choice(["overwrite"] * 4 + ["insert", "delete", "swap", "cut"]):
            case "overwrite":
                content[place : place + len(junk)] = junk
            case "insert":
                content[place:place] = junk
            case "delete":
                del content[place : place + rng.choice([1, 1, 3, 63])]
            case "swap":
                content[place : place + 2] = content[place : place + 2][::-1]
            case "cut":
                return bytes(content[:place])
    return bytes(content)


def damaged_file(tmp_path, seed):
    rng = random.Random(seed)
    rows = table(40, seed, with_case=rng.random() < 0.5)
    clean = FORMS[rng.choice(["clean", "lf", "zeros-stripped", "pandas", "floats", "quoted"])](rows)
    return write(tmp_path / f"{seed}.csv", damage(clean.encode(), rng)), rng.choice([1, 2, 4])


@pytest.mark.long
@pytest.mark.parametrize(
    "seeds",
    [range(150), range(150, 3000)],
    ids=["few", "many"],
)
def test_damage_gives_the_right_answer_or_an_error(tmp_path, small_blocks, seeds):
    answered = 0
    for seed in seeds:
        path, processes = damaged_file(tmp_path, seed)
        try:
            lines = solve([path], processes)
        except InputError as error:
            assert str(error).startswith(f"{path}, line "), seed
        else:
            assert lines == reference.answers([path]), seed
            answered += 1
    assert 0.1 < answered / len(seeds) < 0.9


@pytest.mark.long
@pytest.mark.parametrize("seed", range(5000, 5030))
def test_damage_on_real_ranks(tmp_path, seed):
    path, processes = damaged_file(tmp_path, seed)
    outcome = bang(path, *ALL_QUERIES, ranks=processes)
    if outcome.status:
        [message] = [line for line in outcome.stderr.splitlines() if line.startswith("bang: ")]
        assert message.startswith(f"bang: {path}, line ")
        assert "Traceback" not in outcome.stderr
        assert outcome.stdout == ""
    else:
        assert results(outcome) == reference.answers([path])
