"""A study as CSV, with one row for each phase and number of processes."""

import csv
import io
import math
import re
from collections.abc import Iterator
from pathlib import Path

import click

from pypilot._base.tables import spreadsheet_text
from pypilot._cli.scale.study import Point, Study, speedup

_VERSION = 1
_VERSION_COLUMN = "pypilot_scale_version"
_TIMES = ("median_seconds", "fastest_seconds", "slowest_seconds")
_NEEDED = ("phase", "processes", "repeats", *_TIMES, "cores", _VERSION_COLUMN)
_COLUMNS = (*_NEEDED[:-2], "speedup", "efficiency", "cores", "command", _VERSION_COLUMN)


class TableError(click.ClickException):
    """A file is not a table that this version of `pypilot scale` can draw."""


def write(study: Study, path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(_COLUMNS)
        for phase, points in study.phases.items():
            for point in points:
                gain = speedup(points[0], point.median)
                figures = (point.median, point.fastest, point.slowest, gain, gain / point.processes)
                cells = ["" if math.isnan(figure) else f"{figure:.6g}" for figure in figures]
                context = (study.cores, spreadsheet_text(study.command), _VERSION)
                writer.writerow(
                    [spreadsheet_text(phase), point.processes, point.repeats, *cells, *context]
                )


def read(path: Path) -> Study:
    """Read a table, also one that a spreadsheet has saved. Speedups are worked out afresh."""
    phases: dict[str, dict[int, Point]] = {}
    command, cores = "", 0
    for line, row in _rows(path):
        try:
            point = _point(row)
            cores = _count(row, "cores")
            phase = row["phase"].removeprefix("'")
            if point.processes in phases.setdefault(phase, {}):
                raise ValueError(
                    f"phase {phase!r} has a second row for {point.processes} processes"
                )
        except ValueError as error:
            raise TableError(f"{path}, line {line}: {error}.") from None
        phases[phase][point.processes] = point
        command = row.get("command", "").removeprefix("'")
    if not phases:
        raise TableError(f"{path} has no rows below its header.")
    ordered = {phase: [points[n] for n in sorted(points)] for phase, points in phases.items()}
    return Study(command, cores, ordered)


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    text = _decode(path)
    header = re.search(rf"^.*{_VERSION_COLUMN}.*", text, re.MULTILINE | re.IGNORECASE)
    if header is None:
        raise TableError(
            f"{path} is not a CSV from `pypilot scale`: it has no column {_VERSION_COLUMN}."
        )
    above = text.count("\n", 0, header.start())
    delimiter = max(",;\t|", key=header[0].count)
    reader = csv.reader(io.StringIO(text[header.start() :]), delimiter=delimiter)
    try:
        names = [name.strip().lower() for name in next(reader)]
        for cells in reader:
            if not any(cell.strip() for cell in cells):
                continue
            if any(cell.strip() for cell in cells[len(names) :]):
                raise csv.Error(f"{len(cells)} cells under a header of {len(names)}")
            padded = [cell.strip() for cell in cells] + [""] * len(names)
            yield above + reader.line_num, dict(zip(names, padded, strict=False))
    except csv.Error as error:
        raise TableError(f"{path}, line {above + reader.line_num}: {error}.") from None


def _decode(path: Path) -> str:
    import chardet  # Slow to load, and every `pypilot` command imports this module.

    try:
        data = path.read_bytes()
    except OSError as error:
        raise TableError(f"cannot read {path}: {error.strerror}.") from None
    encoding = chardet.detect(data, encoding_era=chardet.EncodingEra.MODERN_WEB)["encoding"]
    return re.sub(r"\r\n?", "\n", data.decode(encoding or "utf-8", "replace"))


def _point(row: dict[str, str]) -> Point:
    if (version := _count(row, _VERSION_COLUMN)) > _VERSION:
        raise ValueError(f"format version {version} is newer than {_VERSION}; upgrade pypilot")
    if missing := [name for name in _NEEDED if not row.get(name)]:
        raise ValueError(f"{missing[0]} is missing")
    median, fastest, slowest = (_number(row, name) for name in _TIMES)
    if not fastest <= median <= slowest:
        raise ValueError("the median is not between the fastest and the slowest time")
    return Point(_count(row, "processes"), _count(row, "repeats"), median, fastest, slowest)


def _number(row: dict[str, str], name: str) -> float:
    text = row.get(name, "")
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise ValueError(f"{name} is {text!r}, not a number from 0 up")
    return number


def _count(row: dict[str, str], name: str) -> int:
    # "1,024" must not pass for a number with a decimal comma.
    whole = re.fullmatch(r"0*([1-9][0-9]{0,8})([.,]0{1,2})?", row.get(name, ""))
    if whole is None:
        raise ValueError(f"{name} is {row.get(name, '')!r}, not a whole number from 1 up")
    return int(whole[1])
