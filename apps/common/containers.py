"""Files that hold several tables: zip archives and workbooks."""

import csv
import functools
import io
import zipfile
from collections.abc import Iterable
from types import ModuleType
from typing import IO

from pypilot_apps.common.errors import InputError

_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "META-INF/manifest.xml"}
_ENCRYPTED = 0x1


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
    return text.getvalue().encode()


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
    return Archive(archive) if _WORKBOOK_PARTS.isdisjoint(archive.namelist()) else Workbook(file)
