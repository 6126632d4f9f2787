"""Makes a folder ready for a new trace, and keeps the last run's traces beside it.

The trace that was there moves to NAME.trace.1, or the next free number, and the new manifest names
it. So the traces form a chain, and only those that the chain leads to are ever removed.
"""

import contextlib
import dataclasses
import itertools
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from pypilot._os.invitation import RESTART
from pypilot._trace.format import (
    FORMAT,
    MAGIC,
    MANIFEST,
    PAGE,
    RANK_FILE,
    TAPE_FILE,
    TAPE_MAGIC,
    VERSION,
    Manifest,
    TraceError,
    calls_file,
    entries_file,
)

_JSON_OPENING = json.dumps({"format": FORMAT})[:-1].encode()
_PAGE_MARK = b'<meta name="generator" content="pypilot view">'
_OPENINGS = {".calls": MAGIC, ".tape": TAPE_MAGIC, ".bulk": TAPE_MAGIC}
# What came between a trace and the one before it.
JOB, RESTARTED, RUN = "job", "restart", "run"
# The paths at which this program has recorded, each with the last number that it took beside it.
_begun: dict[Path, int] = {}


def boundary_at(path: Path) -> str:
    """Say what lies between a recording that now begins at a path and the last one there."""
    if path in _begun:
        return JOB
    _begun[path] = 0
    counts = (os.environ.get(name, "0") for name in (RESTART, "SLURM_RESTART_COUNT"))
    return RESTARTED if any(count.strip("0") for count in counts) else RUN


def begin_trace(folder: Path, manifest: Manifest) -> Path | None:
    """Return the folder to which the last trace has moved, if there was one."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    # A replay needs the tapes of all the jobs of a program, so those stay together.
    old = _files_of(folder, with_tapes=folder not in _begun)
    for path in old:
        _check_ours(path)
    boundary = boundary_at(folder)
    if boundary == RUN:
        _remove_older_runs(folder)
    fields = {"format": FORMAT, "version": VERSION, **dataclasses.asdict(manifest)}
    kept = None
    if run := run_in(folder):
        kept = _make_folder_beside(folder)
        fields["previous"] = {"folder": kept.name, "run": run, "boundary": boundary}
    for path in old:
        if kept:
            shutil.move(path, kept / path.name)
        else:
            path.unlink(missing_ok=True)
    with open_private(folder / MANIFEST) as file:
        file.write(json.dumps(fields) + "\n")
    return kept


def keep_files_of(rank: int, folder: Path, kept: Path) -> None:
    """On a host that does not share MAIN's disk, each rank moves its own part of the last trace."""
    for path in (calls_file(folder, rank), entries_file(folder, rank)):
        with contextlib.suppress(OSError, TraceError):
            _check_ours(path)
            kept.mkdir(0o700, exist_ok=True)
            path.rename(kept / path.name)


def earlier_traces(folder: Path) -> Iterator[tuple[Path, str]]:
    """Yield the kept traces, the latest first, each with the boundary that came after it."""
    fields, met = _fields_of(folder), set()
    while isinstance(link := fields.get("previous"), dict):
        name = str(link.get("folder"))
        if name in met or os.sep in name or not name.rpartition(".")[2].isdecimal():
            return
        met.add(name)
        fields = _fields_of(folder.parent / name)
        if not fields or fields.get("run") != link.get("run"):
            return
        yield folder.parent / name, str(link.get("boundary"))


def run_in(folder: Path) -> object:
    return _fields_of(folder).get("run")


def open_private(path: Path) -> TextIO:
    """Open a file for writing that only its owner can read, since it will hold a program's data."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    if path.is_file():
        with contextlib.suppress(OSError):
            os.fchmod(descriptor, 0o600)
    return open(descriptor, "w", encoding="utf-8")


def may_replace_page(path: Path) -> bool:
    """Return whether nothing but an earlier page of `pypilot view` is there."""
    if not path.is_file():
        return not os.path.lexists(path)
    with path.open("rb") as file:
        return _PAGE_MARK in file.read(256)


def make_way(path: Path) -> None:
    """Remove an earlier run's file, as is left on a host that does not share MAIN's disk."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    if path.exists():
        _check_ours(path)
        # Truncating instead would send SIGBUS to a job that still has the file mapped.
        path.unlink()


def _files_of(folder: Path, with_tapes: bool = True) -> list[Path]:
    """The manifest is first, so that nobody opens half of a trace as if it were whole."""
    return sorted(
        path
        for path in folder.iterdir()
        if path.name == MANIFEST
        or RANK_FILE.fullmatch(path.name)
        or (with_tapes and TAPE_FILE.fullmatch(path.name))
        or (path.name == PAGE and may_replace_page(path))
    )


def _fields_of(folder: Path) -> dict[str, Any]:
    with contextlib.suppress(OSError, ValueError, RecursionError):
        if isinstance(fields := json.loads((folder / MANIFEST).read_bytes()), dict):
            return fields
    return {}


def _remove_older_runs(folder: Path) -> None:
    chain = itertools.dropwhile(lambda link: link[1] != RUN, earlier_traces(folder))
    for older, _ in list(chain):
        with contextlib.suppress(OSError, TraceError):
            for path in _files_of(older):
                _check_ours(path)
                path.unlink()
            older.rmdir()


def _make_folder_beside(folder: Path) -> Path:
    while True:
        _begun[folder] += 1
        kept = folder.with_name(f"{folder.name}.{_begun[folder]}")
        with contextlib.suppress(FileExistsError):
            kept.mkdir(0o700)
            return kept


def _check_ours(path: Path) -> None:
    opening = _OPENINGS.get(path.suffix, _JSON_OPENING)
    if path.is_file():
        with path.open("rb") as file:
            # A full disk can leave a file of ours shorter than its opening.
            if path.name == PAGE or opening.startswith(file.read(len(opening))):
                return
    raise TraceError(f"{path} is in the way and is not part of a trace; move it, or use -pilog=")
