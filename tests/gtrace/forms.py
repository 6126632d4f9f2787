"""Made-up rows, the forms in which people save them, and the counts they should give."""

import base64
import random

from pypilot_apps.gtrace.schema import EVENT_TYPES
from tests.common.packing import PACKINGS, workbook

HEADER = [
    *("time", "missing info", "job ID", "event type"),
    *("user", "scheduling class", "job name", "logical job name"),
]


def job_rows(count, seed=0):
    chance = random.Random(seed)

    def name():
        return base64.b64encode(chance.randbytes(32)).decode()

    return [
        [
            str(chance.choice([0, chance.randrange(10**13), 2**63 - 1])),
            chance.choice(["", "", "", "1"]),
            str(chance.randrange(10**6, 10**10)),
            str(chance.randrange(9)),
            *(name(), str(chance.randrange(4)), name(), name()),
        ]
        for _ in range(count)
    ]


def task_rows(count, seed=0):
    return [
        [*row[:3], str(i % 9), "4155527081" * (i % 2), *row[3:6], "9", "0.125", "", "9.5e-06", "0"]
        for i, row in enumerate(job_rows(count, seed))
    ]


def counts_of(rows, column=3):
    return [sum(row[column] == str(event) for row in rows) for event in range(len(EVENT_TYPES))]


def text(rows, delimiter=",", end="\n", cell="{}"):
    return "".join(delimiter.join(map(cell.format, row)) + end for row in rows)


def _numbered(rows):
    return [[number, *row] for number, row in enumerate(rows)]


def _as_numbers(rows):
    return [[int(cell) if cell.isdigit() else cell or None for cell in row] for row in rows]


def _with_type(rows, spelling):
    return [[*row[:3], spelling.format(row[3]), *row[4:]] for row in rows]


_R_NAMES = [f"V{number}" for number in range(1, 9)]
_TEXT_FORMS = {
    "CRLF": lambda rows: text(rows, end="\r\n"),
    "CR": lambda rows: text(rows, end="\r"),
    "no final newline": lambda rows: text(rows)[:-1],
    "empty rows": lambda rows: "\n,,,,,,,\n" + text(rows, end="\n\n") + "  \n,,,,,,,\n",
    "a long blank top": lambda rows: "\n" * 70_000 + text([HEADER, *rows]),
    "header": lambda rows: text([HEADER, *rows]),
    "header in capitals": lambda rows: text([[n.upper() for n in HEADER], *rows]),
    "header wrapped": lambda rows: text([HEADER], cell='"{}"').replace(" ", "\n") + text(rows),
    "header again": lambda rows: text([HEADER, *rows[:9], HEADER, *rows[9:]]),
    "header only further down": lambda rows: text([*rows[:9], HEADER, *rows[9:]]),
    "title": lambda rows: "Job events, May 2011\n\n" + text(rows),
    "title and header": lambda rows: "events;;;;;;;\n" + text([HEADER, *rows], ";"),
    "quotes": lambda rows: text(rows, cell='"{}"'),
    "quoted commas": lambda rows: text([[*row[:4], '"Doe, J"', *row[5:]] for row in rows]),
    "semicolons": lambda rows: text(rows, ";"),
    "declared semicolons": lambda rows: "sep=;\n" + text(rows, ";"),
    "tabs": lambda rows: text(rows, "\t"),
    "spaces": lambda rows: text(rows, cell=" {} "),
    "floats": lambda rows: text(_with_type(rows, "{}.0")),
    "decimal commas": lambda rows: text(_with_type(rows, "{},00"), ";"),
    "padded": lambda rows: text(_with_type(rows, "0{}")),
    "empty columns": lambda rows: text(rows, end=",,\n"),
    "empty columns up to 13": lambda rows: text(rows, end=",,,,,\n"),
    "pandas": lambda rows: text([["", *range(8)], *_numbered(rows)]),
    "pandas with no index": lambda rows: text([range(8), *rows]),
    "pandas further down": lambda rows: text([*rows[:9], range(8), *rows[9:]]),
    "columns numbered from 1": lambda rows: text([range(1, 9), *rows[:9], range(1, 9), *rows[9:]]),
    "numbered with empty columns": lambda rows: text([range(10), *([*r, "", ""] for r in rows)]),
    "R write.csv": lambda rows: text([["", *_R_NAMES], *_numbered(rows)], cell='"{}"'),
    "R write.table": lambda rows: text([_R_NAMES, *_numbered(rows)], "\t"),
    "columns reversed": lambda rows: text(row[::-1] for row in [HEADER, *rows]),
    "type first": lambda rows: text(row[3:] + row[:3] for row in [HEADER, *rows]),
    "type last": lambda rows: text(row[4:] + row[:4] for row in [HEADER, *rows]),
    "column added": lambda rows: text([["day", *HEADER], *(["5", *row] for row in rows)]),
}
FORMS = {
    **{name: lambda rows, form=form: form(rows).encode() for name, form in _TEXT_FORMS.items()},
    **{name: lambda rows, pack=pack: pack(text(rows).encode()) for name, pack in PACKINGS.items()},
    "byte-order mark": lambda rows: text(rows).encode("utf-8-sig"),
    "UTF-16": lambda rows: text(rows, "\t", "\r\n").encode("utf-16"),
    "CP1252": lambda rows: ("Événements de mai\n" + text([HEADER, *rows])).encode("cp1252"),
    "workbook": lambda rows: workbook({"events": _as_numbers(rows)}),
    "workbook with notes": lambda rows: workbook(
        {"Read me": [["Exported in", 2011], ["From Google"]], "events": _as_numbers(rows)}
    ),
    "workbook with header": lambda rows: workbook({"events": [[], HEADER, *_as_numbers(rows)]}),
}
