"""Reads recorded runs from journals and WfFormat traces. A file's content tells which it is."""

import contextlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from pypilot.journal import Attempt, JournalError, JournalReader
from pypilot_apps.common.blocks import read_text
from pypilot_apps.common.discovery import find_sources
from pypilot_apps.common.errors import InputError
from pypilot_apps.common.sources import Source

from ..estimation.usage import Usage
from ..records import DONE, Record, is_stewards
from .replay import Run
from .wfformat import parse_trace
from .workflow import Node

_SQLITE_SIGNATURE = b"SQLite format 3\0"
_LARGEST_TRACE = 2**28


@contextlib.contextmanager
def open_journal(path: str | Path) -> Iterator[JournalReader]:
    try:
        with JournalReader(path) as journal:
            yield journal
    except JournalError as error:
        raise InputError(str(error)) from None


def read_runs(paths: Sequence[str]) -> list[Run]:
    runs = []
    for path in paths:
        if _is_database(path):
            with open_journal(path) as journal:
                runs.append(read_journal(journal))
            if not runs[-1].nodes:
                raise InputError("no task in this journal has succeeded", path)
        else:
            runs += map(_read_trace, find_sources([path], choose=_json_files))
    return runs


def read_journal(journal: JournalReader) -> Run:
    sizes = {}
    for row in journal.tasks(state=DONE) if is_stewards(journal) else ():
        if len(outputs := Record.of(row).outputs) > 1:
            sizes[row.key] = [output.size for output in outputs]
    return run_of(journal.attempts(), sizes)


def run_of(attempts: Iterable[Attempt], latest_sizes: Mapping[str, Sequence[int]]) -> Run:
    """The attempts that succeeded, each joined with the checkpointed ones that led up to it.

    `latest_sizes` has the size of each output of a task, which a journal keeps for its last run.
    """
    nodes, usages, starts, output_sizes = [], [], [], []
    begun: dict[str, Attempt] = {}
    for attempt in attempts:
        if attempt.outcome not in ("done", "checkpointed"):
            continue
        if earlier := begun.pop(attempt.key, None):
            attempt = _joined(earlier, attempt)
        if attempt.outcome == "checkpointed":
            begun[attempt.key] = attempt
            continue
        written = attempt.extra.get("output_bytes")
        sizes = latest_sizes.get(attempt.key, ())
        output_sizes.append(sizes if sum(sizes) == written else ())
        input_bytes = attempt.extra.get("input_bytes") or 0
        nodes.append(Node(attempt.name, input_bytes, outputs=len(output_sizes[-1])))
        usages.append(Usage(attempt.wall_seconds, written, attempt.peak_memory_bytes or None))
        if attempt.started is not None:
            starts.append(attempt.started)
    known_starts = starts if len(starts) == len(nodes) else None
    inputs = [node.source_bytes for node in nodes]
    return Run(nodes, inputs, usages, starts=known_starts, output_sizes=output_sizes)


def _joined(earlier: Attempt, later: Attempt) -> Attempt:
    return later._replace(
        started=earlier.started,
        wall_seconds=(earlier.wall_seconds or 0) + (later.wall_seconds or 0),
        peak_memory_bytes=max(earlier.peak_memory_bytes or 0, later.peak_memory_bytes or 0),
    )


def _is_database(path: str) -> bool:
    # A file that cannot be read is left to the trace reader, which says why.
    with contextlib.suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read(len(_SQLITE_SIGNATURE)) == _SQLITE_SIGNATURE
    return False


def _json_files(names: list[str]) -> list[str]:
    return [name for name in names if ".json" in name.lower()]


def _read_trace(source: Source) -> Run:
    text = read_text(source, _LARGEST_TRACE)
    try:
        return parse_trace(json.loads(text))
    except json.JSONDecodeError as error:
        problem = f"this is neither a journal nor valid JSON ({error.msg})"
        raise InputError(problem, source, error.lineno, error.colno) from None
    except RecursionError:
        raise InputError("this JSON is nested too deeply to be a trace", source) from None
    except MemoryError:
        raise InputError("there is not enough memory to read this trace", source) from None
    except ValueError as error:
        raise InputError(str(error), source) from None
