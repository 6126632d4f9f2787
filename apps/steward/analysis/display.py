"""Figures as text, CSV and JSON."""

import csv
import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from pypilot.measure import parse_duration, parse_size
from pypilot.progress import format_duration, format_size
from pypilot_apps.common.text import as_cell

_FORMAT = 1
_UNKNOWN = "-"


def amount(value: float | None, resource: str) -> str:
    """A figure with its unit. A resource's name ends in what it counts."""
    if value is None:
        return _UNKNOWN
    counted = resource.rpartition("_")[2]
    if counted == "seconds":
        return format_duration(value)
    if counted == "bytes":
        return format_size(value)
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def unit_for(value: float, resource: str) -> tuple[str, float]:
    """The unit in which `amount` gives a value, and that unit's size."""
    unit = amount(value, resource).partition(" ")[2]
    parse = parse_size if resource.endswith("bytes") else parse_duration
    return unit, parse(f"1{unit}") if unit else 1


def decimal(value: float | None) -> str:
    return _UNKNOWN if value is None else f"{value:z.1f}"


def as_json(document: dict[str, Any]) -> str:
    return json.dumps({"format": _FORMAT, **document})


def print_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow([*header, "format"])
    for row in rows:
        writer.writerow([*[as_cell(c) if isinstance(c, str) else c for c in row], _FORMAT])
