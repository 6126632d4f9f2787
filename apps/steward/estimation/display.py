"""Figures and tables as text, CSV and JSON."""

import csv
import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from pypilot_apps.common.text import as_cell, printable

_FORMAT = 1
_UNKNOWN = "-"

_UNITS = {
    "seconds": (("µs", 1e-6), ("ms", 1e-3), ("s", 1), ("min", 60), ("h", 3600), ("d", 86400)),
    "bytes": (("B", 1), ("KiB", 2**10), ("MiB", 2**20), ("GiB", 2**30), ("TiB", 2**40)),
}


def unit_for(value: float, resource: str) -> tuple[str, float]:
    """The unit that suits a value, and its size. A resource's name ends in what it counts."""
    units = _UNITS.get(resource.rpartition("_")[2], (("", 1),))
    fitting = [unit for unit in units if unit[1] <= (abs(value) or 1)]
    return fitting[-1] if fitting else units[0]


def amount(value: float | None, resource: str) -> str:
    if value is None:
        return _UNKNOWN
    name, size = unit_for(value, resource)
    value /= size
    digits = f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return f"{digits} {name}".rstrip()


def decimal(value: float | None) -> str:
    return _UNKNOWN if value is None else f"{value:z.1f}"


def print_table(rows: Sequence[Sequence[str]], left: Sequence[int] = (0,)) -> None:
    """Print aligned columns: those in `left` to the left, and the others to the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    layout = "  ".join(f"{{:{'<' if i in left else '>'}{w}}}" for i, w in enumerate(widths))
    for row in cells:
        print(layout.format(*row).rstrip())


def as_json(document: dict[str, Any]) -> str:
    return json.dumps({"format": _FORMAT, **document})


def print_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow([*header, "format"])
    for row in rows:
        writer.writerow([*[as_cell(c) if isinstance(c, str) else c for c in row], _FORMAT])
