"""The compiled scanner takes only lines that the parser reads in the same way."""

import functools
import random
from array import array

import pytest

from pypilot_apps.common import compiled
from pypilot_apps.common.blocks import Block
from pypilot_apps.common.sources import Source
from pypilot_apps.common.tables import read_rows
from tests import support

SOURCE = Source("", "", 0, encoding="utf-8", lenient=True)
PLAIN = ["", "1", "07", "UU", " a ", "1999", "é", "\0", "7 bytes", "8  bytes", "long" * 20]
PLAIN += ['""', '"1"', '",1"', '"a;b,\t"', f'"{"x," * 40}"']
ODD = ['6" pipe', ' "a"', '"a" ', '"a""b"', '"a\nb"', '"a\rb"', '"', "bad", "a,;\tb", "\ufeff1"]


@pytest.fixture(params=["avx2", "any processor"])
def scanner_class(request):
    support.need(compiled.scanner_class(), "the scanner is not compiled")
    return functools.partial(compiled.scanner_class(), avx2=request.param == "avx2")


def buffers(width, lines):
    return array("H", [0] * width * lines), array("Q", [0] * lines)


def spelled(codes, width, line, texts):
    return [texts[code - 1] for code in codes[line * width : (line + 1) * width]]


@pytest.mark.parametrize("delimiter", ",;\t")
def test_it_reads_every_plain_line_and_misreads_no_other(scanner_class, delimiter):
    spellings = {}

    def meaning(cell):
        return cell != b"bad" and spellings.setdefault(cell.decode().strip(), len(spellings) + 1)

    for seed in range(300):
        chance = random.Random(seed)
        width = chance.choice([1, 2, 5, 40])
        rows = [
            [f"{chance.randrange(10 ** chance.randint(1, 15))}", *chance.choices(PLAIN, k=width)]
            for _ in range(chance.choice([1, 3, 150]))
        ]
        odd_row = chance.randrange(2 * len(rows))
        if odd_row < len(rows):
            rows[odd_row][chance.randint(0, width)] = chance.choice(ODD)
        ends = chance.choices(["\n", "\r\n", "\r", "\n\n"], k=len(rows))
        text = "".join(map(str.__add__, map(delimiter.join, rows), ends)).encode()

        scanner = scanner_class(delimiter, width + 1, [(n + 1, meaning) for n in range(width)], 0)
        codes, numbers = buffers(width, 200)
        count, last, stop = scanner.read(text, 0, codes, numbers)
        assert count >= min(odd_row, len(rows)), seed
        texts = list(spellings)
        found = [[str(numbers[n]), *spelled(codes, width, n, texts)] for n in range(count)]
        for start, expected in ((0, found), (last, found[-1:])):
            parsed = read_rows([Block(SOURCE, text[start:stop], lambda: 1)], delimiter)
            assert [cells for _, cells in parsed] == expected, seed


def test_lines_of_one_length_are_read_as_the_parser_reads_them(scanner_class):
    spellings = {}

    def meaning(cell):
        return cell != b"!!" and spellings.setdefault(cell.decode(), len(spellings) + 1)

    for seed in range(200):
        chance = random.Random(seed)
        spellings.clear()
        lengths = [1, *chance.choices([0, 1, 2, 4, 7, 9], k=chance.choice([1, 3, 21]))]
        letters = chance.choice(["1", "1U", "0123456789"])
        rows = [
            ["".join(chance.choices(letters, k=length)) for length in lengths]
            for _ in range(chance.choice([2, 9, 300]))
        ]
        ends = ["\r\n"] * len(rows)
        # Each of these changes leaves the line as long as the others.
        line, column = chance.randrange(len(rows)), chance.randrange(1, len(lengths))
        row, change = rows[line], chance.choice(["none", "comma", "end", "bad", "byte"])
        is_bad = change == "bad" and lengths[column] == 2
        if change == "comma":
            row[column - 1 : column + 1] = row[column - 1] + row[column], ""
        elif change == "end" and line:
            ends[line - 1], row[0] = "\n", "1" + row[0]
        elif change == "byte" and row[column]:
            row[column] = chance.choice(",\r\n") + row[column][1:]
            # A line that ends early at its last cell is still whole, and what follows is not.
            is_bad = row[column][0] == "," or column < len(lengths) - 1
            if not is_bad:
                continue
        elif is_bad:
            row[column] = "!!"
        if chance.random() < 0.3 and change != "byte":
            rows = [[f'"{cell}"' for cell in row] for row in rows]
        text = "".join(map(str.__add__, map(",".join, rows), ends)).encode()

        scanner = scanner_class(",", len(lengths), [(n, meaning) for n in range(len(lengths))])
        codes, numbers = buffers(len(lengths), 300)
        count, _, _ = scanner.read(text, 0, codes, numbers)
        texts = list(spellings)
        found = [spelled(codes, len(lengths), n, texts) for n in range(count)]
        parsed = [cells for _, cells in read_rows([Block(SOURCE, text, lambda: 1)], ",")]
        assert found == parsed[: line if is_bad else None], seed


def test_long_lines_are_read_until_one_fills_a_batch(scanner_class):
    counts = array("Q", [0, 0])
    text = b"".join(b"%b,1\r\n" % (b"x" * length) for length in range(0, 65_000, 997))
    assert scanner_class(",", 2, [(1, int)]).count(text + b"x" * 2**16 + b",1\n", counts) == len(
        text
    )
    assert counts[0] == text.count(b"\n")


def test_rows_whose_widths_make_up_for_each_other_are_not_read(scanner_class):
    for rows in (b"1\n1,1,1\n", b"1,1,1\n1\n", b"1\n1\n"):
        assert scanner_class(",", 2, [(0, int)]).count(b"1,1\n" + rows, array("Q", [0, 0])) == 4


def test_more_spellings_than_it_remembers(scanner_class):
    scanner = scanner_class(",", 2, [(1, int)])
    counts = array("Q", [0] * 5000)
    text = b"".join(b"x,%d\n" % (n % 5000 + 1) for n in range(15000))
    assert scanner.count(text + b"x,1", counts) == len(text)
    assert set(counts) == {3}


@pytest.mark.parametrize(
    ("cell", "number"),
    [("007", 7), (" 7 ", 7), ("7.0", 7), ('"7"', 7), ("9" * 15, 10**15 - 1)]
    + [(cell, None) for cell in ("", ".0", "7.5", "-7", "7 7", "1" * 16, "1:", "/1", "1é")],
)
@pytest.mark.parametrize("more", ["", "and more text"])
def test_numbers(scanner_class, cell, number, more):
    codes, numbers = buffers(1, 1)
    text = f"x,{cell}\n{more}".encode()
    count, _, _ = scanner_class(",", 2, [], 1).read(text, 0, codes, numbers)
    assert (numbers[0] if count else None) == number
