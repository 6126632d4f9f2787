"""Makes a folder ready for a new trace, removing the last one and nothing else."""

import dataclasses
import json
import os
from pathlib import Path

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
)

_JSON_OPENING = json.dumps({"format": FORMAT})[:-1].encode()
_PAGE_MARK = b'<meta name="generator" content="pypilot view">'
_OPENINGS = {".calls": MAGIC, ".tape": TAPE_MAGIC, ".bulk": TAPE_MAGIC}
# A replay needs the tapes of all the jobs of a program, so only its first job clears them away.
_begun_before: set[Path] = set()


def begin_trace(folder: Path, manifest: Manifest) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    old = [p for p in folder.iterdir() if p.name == MANIFEST or RANK_FILE.fullmatch(p.name)]
    if folder not in _begun_before:
        old += [path for path in folder.iterdir() if TAPE_FILE.fullmatch(path.name)]
    _begun_before.add(folder)
    for path in old:
        _check_ours(path)
    # The manifest goes first, so that nobody opens half of the old trace as if it were whole.
    for path in sorted(old, key=lambda path: path.name != MANIFEST):
        path.unlink(missing_ok=True)
    if may_replace_page(folder / PAGE):
        (folder / PAGE).unlink(missing_ok=True)
    fields = {"format": FORMAT, "version": VERSION, **dataclasses.asdict(manifest)}
    (folder / MANIFEST).write_text(json.dumps(fields) + "\n", encoding="utf-8")


def may_replace_page(path: Path) -> bool:
    """Return whether nothing but an earlier page of `pypilot view` is there."""
    if not path.is_file():
        return not os.path.lexists(path)
    with path.open("rb") as file:
        return _PAGE_MARK in file.read(256)


def make_way(path: Path) -> None:
    """Remove an earlier run's file, as is left on a host that does not share MAIN's disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists():
        _check_ours(path)
        # Truncating instead would send SIGBUS to a job that still has the file mapped.
        path.unlink()


def _check_ours(path: Path) -> None:
    opening = _OPENINGS.get(path.suffix, _JSON_OPENING)
    if path.is_file():
        with path.open("rb") as file:
            # A full disk can leave a file of ours shorter than its opening.
            if opening.startswith(file.read(len(opening))):
                return
    raise TraceError(f"{path} is in the way and is not part of a trace; move it, or use -pilog=")
