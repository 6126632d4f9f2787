"""The ways in which a file's bytes reach us."""

import bz2
import gzip
import io
import lzma
import zipfile

import openpyxl


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return file.getvalue()


def workbook(sheets, hidden=()):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def gzipped(data):
    return gzip.compress(data, mtime=0)


def _in_members(data):
    """As `cat a.gz b.gz` or a tape leaves it: joined in mid-line, with padding."""
    return gzipped(data[:7]) + gzipped(b"") + gzipped(data[7:]) + bytes(9)


PACKINGS = {
    "plain": lambda data: data,
    "gzip": gzipped,
    "gzip members": _in_members,
    "gzip twice": lambda data: gzipped(gzipped(data)),
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zip": lambda data: zipped({"a/t.csv": data, "__MACOSX/a/._t.csv": b"\0", ".DS_Store": b"\0"}),
    "gzip in zip": lambda data: zipped({"t.csv.gz": gzipped(data)}),
    "zip in gzip": lambda data: gzipped(zipped({"t.csv": data})),
}
