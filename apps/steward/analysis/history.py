"""Reads recorded runs from journals, WfFormat traces and monitor records. Content tells which."""

import contextlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pypilot.journal import Attempt, JournalError, JournalReader
from pypilot_apps.common.blocks import read_text
from pypilot_apps.common.discovery import find_sources
from pypilot_apps.common.errors import InputError
from pypilot_apps.common.sources import Source
from pypilot_apps.common.text import tell

from ..estimation.usage import Usage
from ..records import DONE, Record, is_stewards
from . import monitor_records
from .replay import Run
from .wfformat import parse_trace
from .workflow import Node

_SQLITE_SIGNATURE = b"SQLite format 3\0"
_LARGEST_TRACE = 2**28
_BETWEEN_DOCUMENTS = re.compile(r"\s*")


class History(NamedTuple):
    runs: list[Run]
    monitored: list[list[Attempt]]
    """The records of each folder or archive, and those of the files that were named singly."""


@contextlib.contextmanager
def open_journal(path: str | Path) -> Iterator[JournalReader]:
    try:
        with JournalReader(path) as journal:
            yield journal
    except JournalError as error:
        raise InputError(str(error)) from None


def read_history(paths: Sequence[str]) -> History:
    runs, monitored = [], []
    single: list[Attempt] = []
    for path in paths:
        if _is_database(path):
            with open_journal(path) as journal:
                runs.append(read_journal(journal))
            if not runs[-1].nodes:
                raise InputError("no task in this journal has succeeded", path)
        else:
            traces, records = _read_json(path)
            runs += traces
            if len(records) > 1 or os.path.isdir(path):
                monitored.append(records)
            else:
                single += records
    return History(runs, [monitor_records.in_order(one) for one in (*monitored, single) if one])


def read_runs(paths: Sequence[str]) -> list[Run]:
    runs, monitored = read_history(paths)
    for records in monitored:
        runs.append(run_of(records))
        if not runs[-1].nodes:
            raise InputError(f"none of the {len(records)} monitored command(s) has succeeded")
    return runs


def read_attempts(paths: Sequence[str]) -> Iterator[Attempt]:
    """Yield every attempt, whatever its outcome."""
    monitored = []
    for path in {os.path.realpath(path): path for path in paths}.values():
        if _is_database(path):
            with open_journal(path) as journal:
                yield from journal.attempts()
        else:
            traces, records = _read_json(path)
            if traces:
                raise InputError("this is a WfFormat trace, not a journal or monitor records", path)
            monitored += records
    yield from monitor_records.in_order(monitored)


def read_journal(journal: JournalReader) -> Run:
    sizes = {}
    for row in journal.tasks(state=DONE) if is_stewards(journal) else ():
        if len(outputs := Record.of(row).outputs) > 1:
            sizes[row.key] = [output.size for output in outputs]
    return run_of(journal.attempts(), sizes)


def run_of(
    attempts: Iterable[Attempt], latest_sizes: Mapping[str, Sequence[int]] | None = None
) -> Run:
    """The attempts that succeeded, each joined with the checkpointed ones that led up to it.

    `latest_sizes` has the size of each output of a task, which a journal keeps for its last run.
    Monitor records have none, and know no files: for them, every byte that was written counts.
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
        written = attempt.extra.get("written_bytes" if latest_sizes is None else "output_bytes")
        sizes = (latest_sizes or {}).get(attempt.key, ())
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


def _read_json(path: str) -> tuple[list[Run], list[Attempt]]:
    traces: list[Run] = []
    records: list[Attempt] = []
    unfinished = 0
    for files in _levels(path):
        for source in find_sources(files, choose=_json_files):
            found = _read_documents(source)
            unfinished += not found
            traces += [item for item in found if isinstance(item, Run)]
            records += [item for item in found if isinstance(item, Attempt)]
        if traces:
            break  # Only records are gathered from subfolders, as from one for each host.
    if not traces and not records:
        raise InputError("this holds no journal, trace or finished record of steward monitor", path)
    if unfinished:
        tell("steward", f"{path}: {unfinished} empty record(s), of commands that did not end")
    return traces, records


def _levels(path: str) -> Iterator[list[str]]:
    """Yield a file alone, or the JSON files of a folder and of each folder below it."""

    def refuse(error: OSError) -> None:
        raise InputError(str(error.strerror).lower(), error.filename)

    if not os.path.isdir(path):
        yield [path]
        return
    for folder, subfolders, names in os.walk(path, onerror=refuse):
        subfolders[:] = sorted(name for name in subfolders if name[0] != ".")
        yield [os.path.join(folder, name) for name in sorted(_json_files(names)) if name[0] != "."]


def _read_documents(source: Source) -> list[Run | Attempt]:
    """A file may hold several records, joined with `cat`."""
    text = read_text(source, _LARGEST_TRACE)
    found: list[Run | Attempt] = []
    decoder, end = json.JSONDecoder(), 0
    try:
        while (gap := _BETWEEN_DOCUMENTS.match(text, end)) and gap.end() < len(text):
            document, end = decoder.raw_decode(text, gap.end())
            items = document if isinstance(document, list) and document else [document]
            if all(map(monitor_records.is_record, items)):
                found += map(monitor_records.as_attempt, items)
            else:
                found.append(parse_trace(document))
    except json.JSONDecodeError as error:
        problem = f"this is neither a journal nor valid JSON ({error.msg})"
        raise InputError(problem, source, error.lineno, error.colno) from None
    except RecursionError:
        raise InputError("this JSON is nested too deeply to be a trace", source) from None
    except MemoryError:
        raise InputError("there is not enough memory to read this trace", source) from None
    except ValueError as error:
        raise InputError(str(error), source) from None
    return found
