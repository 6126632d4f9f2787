"""The forms in which people have a table. Each turns its rows into a file's text or bytes."""

import csv
import gzip
import io
import zipfile

from tests.bang.helpers import text

FRENCH = (
    "C_ANNÉE,C_MOIS,C_JSEM,C_HEURE,C_GRAVITÉ,C_VÉH,C_CFG,C_CFGR,C_MÉTEO,C_ÉCHSÉ,C_TRAR,C_CIRC,"
    "V_ID,V_TYPE,V_ANNÉE,P_ID,P_SEXE,P_ÂGE,P_LOCP,P_ISEV,P_SÉCURITÉ,P_USAG,C_CAS"
)
TITLE = "National Collision Database, 2001 to 2003\r\n\r\nSource: Transport Canada\r\n"


def respell(rows, spell):
    return [rows[0], *([spell(cell) for cell in row] for row in rows[1:])]


def numbers(rows, spell=int):
    return respell(rows, lambda cell: spell(cell) if cell.isdigit() else cell)


def stripped(rows):
    return numbers(rows, lambda cell: str(int(cell)))


def indexed(rows, name=""):
    return [[name, *rows[0]], *([str(n), *row] for n, row in enumerate(rows[1:], 1))]


def by_csv(rows, **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows(rows)
    return file.getvalue()


def french(rows):
    return [FRENCH.split(",")[: len(rows[0])], *rows[1:]]


def with_notes(rows, note):
    return [[*rows[0], "Notes"], *([*row, note * (n % 3)] for n, row in enumerate(rows[1:]))]


def interleaved(rows, extra):
    return "".join(text([row]) + (extra if n % 90 == 40 else "") for n, row in enumerate(rows))


def halves(rows):
    return rows[: len(rows) // 2], [rows[0], *rows[len(rows) // 2 :]]


def glued(*tables):
    return "".join(text(rows).rstrip() for rows in tables)


def mixed_spellings(rows):
    spellings = [rows, stripped(rows), numbers(rows, lambda cell: f"{int(cell)}.0")]
    return [spellings[n % 3][n] for n in range(len(rows))]


def padded_case(rows):
    return [rows[0], *([*row[:22], *(cell.zfill(15) for cell in row[22:])] for row in rows[1:])]


def grouped_case(rows, mark):
    def group(cell):
        return f"{2_000_000 + int(cell):,}".replace(",", mark)

    return [rows[0], *([*row[:22], *map(group, row[22:])] for row in rows[1:])]


def empty_vehicle_counts(rows):
    return [[*row[:5], row[5].replace("UU", ""), *row[6:]] for row in rows]


def zipped(**members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name.replace("_", "."), content)
    return file.getvalue()


def workbook(**sheets):
    import openpyxl

    book = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


FORMS = {
    "clean": text,
    "lf": lambda rows: text(rows, end="\n"),
    "cr": lambda rows: text(rows, end="\r"),
    "mixed-line-ends": lambda rows: text(rows[:100]) + text(rows[100:], end="\n"),
    "no-final-newline": lambda rows: text(rows).rstrip(),
    "dos-end-mark": lambda rows: text(rows) + "\x1a",
    "empty-rows": lambda rows: "\r\n" + interleaved(rows, "\r\n  \r\n") + "\r\n",
    "rows-of-empty-cells": lambda rows: interleaved(rows, text([[""] * len(rows[0])])),
    "bom": lambda rows: "\ufeff" + text(rows),
    "title": lambda rows: TITLE + text(rows),
    "padded-title": lambda rows: text([["2001"] + [""] * (len(rows[0]) - 1), *rows]),
    "title-naming-columns": lambda rows: "Sorted by,C_YEAR,C_MNTH,C_WDAY\r\n" + text(rows),
    "sep-line": lambda rows: "sep=;\r\n" + text(rows, ";"),
    "no-header": lambda rows: text(rows[1:]),
    "no-header-bom": lambda rows: "\ufeff" + text(stripped(rows)[1:]),
    "cat": lambda rows: "".join(map(text, halves(rows))),
    "cat-bom-title": lambda rows: "".join("\ufeff" + TITLE + text(half) for half in halves(rows)),
    "cat-unterminated": lambda rows: glued(*halves(rows)),
    "cat-unterminated-french": lambda rows: glued(halves(rows)[0], french(halves(rows)[1])),
    "cat-unterminated-no-header": lambda rows: glued(halves(rows)[0][1:], halves(rows)[1]),
    "cat-late-header": lambda rows: text([*rows[1:30], rows[0], *rows[30:]]),
    "zeros-stripped": lambda rows: text(stripped(rows)),
    "floats": lambda rows: text(numbers(rows, lambda cell: f"{int(cell)}.0")),
    "exponents": lambda rows: text(numbers(rows, lambda cell: f"{int(cell):.18e}")),
    "decimal-commas": lambda rows: text(numbers(rows, lambda cell: f"{int(cell)},0"), ";"),
    "mixed-spellings": lambda rows: text(mixed_spellings(rows)),
    "pandas": lambda rows: text(indexed(stripped(rows)), end="\n"),
    "quoted": lambda rows: by_csv(rows, quoting=csv.QUOTE_ALL),
    "r-csv": lambda rows: by_csv(indexed(numbers(rows, int)), quoting=csv.QUOTE_NONNUMERIC).replace(
        ",100000\r", ",1e+05\r"
    ),
    "r-table": lambda rows: text([rows[0], *indexed(rows)[1:]], "\t"),
    "spaces": lambda rows: " " + text(rows, " , ", " \r\n"),
    "wide-spaces": lambda rows: text(rows, "," + " " * 9),
    "lower-case": lambda rows: text(rows).lower(),
    "reordered": lambda rows: text([row[::-1] for row in rows]),
    "reordered-stripped": lambda rows: text([row[1:] + row[:1] for row in stripped(rows)]),
    "column-added": lambda rows: text(with_notes(rows, "café on the corner of a long street ")),
    "last-note-empty": lambda rows: glued([[*row, "note"] for row in rows]).removesuffix("note"),
    "notes-on-two-lines": lambda rows: by_csv(with_notes(rows, 'a "b", c\nd')),
    "trailing-delimiter": lambda rows: text(rows, end=",\r\n"),
    "semicolons": lambda rows: text(rows, ";"),
    "tabs": lambda rows: text(stripped(rows), "\t"),
    "utf-16": lambda rows: text(rows, "\t").encode("utf-16"),
    "padded-case": lambda rows: text(padded_case(rows), end="\n"),
    "case-with-commas": lambda rows: by_csv(grouped_case(rows, ",")),
    "case-with-spaces": lambda rows: text(grouped_case(rows, "\xa0"), ";").encode("cp1252"),
    "empty-vehicle-counts": lambda rows: text(empty_vehicle_counts(rows), end="\n"),
    "other-unknowns": lambda rows: text(rows).replace("XXXX", "0").replace("UU", "**"),
    "french": lambda rows: text(french(rows)).encode("cp1252"),
    "french-utf-8": lambda rows: text(french(rows), ";"),
    "gz": lambda rows: gzip.compress(text(rows).encode()),
    "zip": lambda rows: zipped(data_csv=text(rows)),
    "zip-with-notes": lambda rows: zipped(a_pdf="%PDF-1", data_csv=text(rows), readme_txt="Hello"),
    "xlsx": lambda rows: workbook(data=numbers(rows)),
    "xlsx-with-notes": lambda rows: workbook(
        dictionary=[[name, "a column"] for name in rows[0]], data=[["Title"], [], *numbers(rows)]
    ),
}
