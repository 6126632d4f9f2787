"""`pypilot results`: a farm's journal as a table."""

import contextlib
import csv
import json
import math
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from pypilot._base.tables import format_table, spreadsheet_text

_DEEPEST = 100


@click.command()
@click.argument("journal", type=click.Path(path_type=Path))
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, for a spreadsheet or pandas.")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list of objects.")
@click.option("--all", "all_runs", is_flag=True, help="Show every run, and not only the latest.")
def results(journal: Path, as_csv: bool, as_json: bool, all_runs: bool) -> None:
    """Show the arguments and the result of each task in a farm's journal.

    Reading a journal can run any code, so use only one that you trust.
    """
    from pypilot._journal.errors import JournalError
    from pypilot._journal.store import JournalReader

    if as_csv and as_json:
        raise click.UsageError("give --csv or --json, and not both")
    try:
        with JournalReader(journal) as reader:
            found = reader.results(all_runs=all_runs)
    except JournalError as error:
        raise click.ClickException(str(error)) from None
    rows = [{name: _plain(value) for name, value in row.items()} for row in found]
    names = sorted(dict.fromkeys(name for row in rows for name in row), key=_is_an_outcome)
    if as_json:
        click.echo("[" + ",\n ".join(map(json.dumps, rows)) + "]")
    elif as_csv:
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        writer = csv.writer(sys.stdout)
        writer.writerows([map(spreadsheet_text, names)] if rows else [])
        writer.writerows([_cell(row.get(name)) for name in names] for row in rows)
    elif rows:
        for row in rows:
            row["seconds"] = row["seconds"] and f"{row['seconds']:.3f}"
        cells = [[_text(row[name]) if name in row else "" for name in names] for row in rows]
        click.echo(format_table([names, *cells], "<"))
    else:
        click.echo(f"{journal} holds no task.")


def _is_an_outcome(column: str) -> tuple[bool, bool]:
    return column == "error", column.partition(".")[0] == "result"


def _plain(value: Any, depth: int = 0) -> Any:
    """Return a value in what JSON can hold. Arrays and tables would print only their ends."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    if value is None or type(value) in (bool, int, str):
        return value
    if depth > _DEEPEST:
        return repr(value)
    if type(value).__module__.startswith("pandas") and hasattr(value, "to_dict"):
        return _plain(value.to_dict(), depth + 1)
    if hasattr(type(value), "tolist") and type(items := value.tolist()) is not type(value):
        return _plain(items, depth + 1)
    if isinstance(value, Mapping):
        return {str(key): _plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_plain(item, depth + 1) for item in value]
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    numpy = sys.modules.get("numpy")
    with numpy.printoptions(threshold=sys.maxsize) if numpy else contextlib.nullcontext():
        return str(value)


def _text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else str(value)


def _cell(value: object) -> object:
    return (
        value if value is None or isinstance(value, int | float) else spreadsheet_text(_text(value))
    )
