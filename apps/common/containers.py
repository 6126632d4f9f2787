"""Files that hold several tables: zip archives and workbooks."""

import csv
import io
import zipfile
from collections.abc import Iterable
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
        try:
            import python_calamine
        except ImportError:
            raise InputError(
                "reading a workbook needs the 'files' extra: pip install 'pypilot[files]', "
                "or save the sheet as CSV"
            ) from None
        file.seek(0)
        self._book = python_calamine.CalamineWorkbook.from_filelike(file)
        self._visible = [
            sheet.name
            for sheet in self._book.sheets_metadata
            if sheet.visible == python_calamine.SheetVisibleEnum.Visible
            and sheet.typ == python_calamine.SheetTypeEnum.WorkSheet
        ]

    def members(self) -> dict[str, int]:
        """Return the visible sheets that hold anything, each with a rough packed size."""
        if len(self._visible) == 1:
            return {self._visible[0]: 1}
        sheets = map(self._book.get_sheet_by_name, self._visible)
        return {sheet.name: sheet.height * sheet.width for sheet in sheets if sheet.height}

    def as_csv(self, name: str) -> bytes:
        """Return a sheet as CSV, with a line for each row from the sheet's first."""
        sheet = self._book.get_sheet_by_name(name)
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
