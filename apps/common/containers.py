"""Files that hold several tables: zip archives and workbooks."""

import csv
import functools
import io
import re
import zipfile
from collections.abc import Iterable
from types import ModuleType
from typing import IO

from pypilot.progress import format_size
from pypilot_apps.common.errors import InputError

_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "META-INF/manifest.xml"}
_ENCRYPTED = 0x1
# A sheet with as many rows of the collision database as Excel allows has under half of these.
SHEET_LIMIT = 2 << 30
CELL_LIMIT = 50_000_000
_SCAN_BYTES = 1 << 16
_CORNER = re.compile(rb'<dimension ref="\w+:([A-Z]{1,3})([0-9]{1,9})"')
_FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})([0-9]{1,9})"[^<>]*+(?<!/)><(?!/)')


class Archive:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive

    def members(self) -> dict[str, int]:
        """Return each file's packed size by name, leaving out what desktops add on their own."""
        entries = [
            entry
            for entry in self._archive.infolist()
            if not entry.is_dir()
            and not entry.filename.startswith("__MACOSX/")
            and not entry.filename.rpartition("/")[2].startswith(".")
        ]
        sizes = {entry.filename: entry.compress_size for entry in entries}
        if len(sizes) < len(entries):
            raise InputError("the archive holds two files of one name; unpack it first")
        return dict(sorted(sizes.items()))

    def open(self, name: str) -> IO[bytes]:
        if self._archive.getinfo(name).flag_bits & _ENCRYPTED:
            raise InputError("the archive has a password; unpack it first")
        return self._archive.open(name)


class Workbook:
    def __init__(self, file: IO[bytes]) -> None:
        file.seek(0)
        self._content = file.read()

    def members(self) -> dict[str, int]:
        """Return the visible sheets that hold anything, each with a measure of its size."""
        return _sheet_sizes(self._content)

    def open(self, name: str) -> IO[bytes]:
        """Return a sheet as CSV, with a line for each row from the sheet's first."""
        return io.BufferedReader(io.BytesIO(_sheet_as_csv(self._content, name)))


def _calamine() -> ModuleType:
    try:
        import python_calamine
    except ImportError:
        raise InputError(
            "reading a workbook needs the 'files' extra: pip install 'pypilot[files]', "
            "or save the sheet as CSV"
        ) from None
    return python_calamine


def _sheet_sizes(content: bytes) -> dict[str, int]:
    calamine = _calamine()
    book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
    names = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.visible == calamine.SheetVisibleEnum.Visible
        and sheet.typ == calamine.SheetTypeEnum.WorkSheet
    ]
    if len(names) == 1:
        return {names[0]: 1}
    sheets = map(book.get_sheet_by_name, names)
    return {sheet.name: sheet.height * sheet.width for sheet in sheets if sheet.height}


# Converting is slow, and a sheet's top is read for its header before the whole is.
@functools.lru_cache(maxsize=1)
def _sheet_as_csv(content: bytes, name: str) -> bytes:
    book = _calamine().CalamineWorkbook.from_filelike(io.BytesIO(content))
    sheet = book.get_sheet_by_name(name)
    text = io.StringIO()
    if sheet.height:
        csv.writer(text, lineterminator="\n").writerows(map(_cells, sheet.iter_rows()))
    # The mark says that this is UTF-8, whatever encoding was given for the text files beside it.
    return text.getvalue().encode("utf-8-sig")


def _cells(row: Iterable[object]) -> list[object]:
    # A workbook has no integers, only floats.
    return [
        int(cell) if type(cell) is float and cell.is_integer() and abs(cell) < 1e16 else cell
        for cell in row
    ]


def open_container(file: IO[bytes]) -> Archive | Workbook:
    """Open a seekable file that is a zip or, like an old workbook, an OLE file."""
    if file.read(2) != b"PK":
        return Workbook(file)
    archive = zipfile.ZipFile(file)
    if _WORKBOOK_PARTS.isdisjoint(archive.namelist()):
        return Archive(archive)
    for part in archive.infolist():
        _check_size(archive, part)
    return Workbook(file)


def _check_size(archive: zipfile.ZipFile, part: zipfile.ZipInfo) -> None:
    """Refuse a sheet on which calamine would abort: it allocates the rectangle round all cells."""
    if part.file_size > SHEET_LIMIT:
        raise InputError(f"a sheet unpacks to over {format_size(SHEET_LIMIT)}; save it as CSV")
    if not re.fullmatch(r"xl/worksheets/[^/]*\.xml", part.filename):
        return
    with archive.open(part) as sheet:
        # The stated corner also takes in cells that are only formatted, so it cannot convict.
        stated = _CORNER.findall(sheet.read(_SCAN_BYTES))
        if stated and _area(stated) <= CELL_LIMIT:
            return
        sheet.seek(0)
        cells: list[tuple[bytes, bytes]] = []
        rest = b""
        while chunk := sheet.read(_SCAN_BYTES):
            text = rest + chunk
            cells, rest = _outermost(cells + _FILLED_CELL.findall(text)), text[-200:]
            if _area(cells) > CELL_LIMIT:
                places = " and ".join(dict.fromkeys(b"".join(cell).decode() for cell in cells))
                raise InputError(
                    f"a sheet reaches as far as {places}, which makes over {CELL_LIMIT:,} cells; "
                    "delete any stray ones, or save it as CSV"
                )


def _outermost(cells: list[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    """Of cells in a sheet's order, as letters and digits, return the rightmost and the last."""
    return cells and [max(cells, key=lambda cell: (len(cell[0]), cell[0])), cells[-1]]


def _area(outermost: list[tuple[bytes, bytes]]) -> int:
    if not outermost:
        return 0
    columns = functools.reduce(lambda n, letter: 26 * n + letter - ord("A") + 1, outermost[0][0], 0)
    return columns * int(outermost[-1][1])
