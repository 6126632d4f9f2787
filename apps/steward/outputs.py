"""Makes sure that a failed try leaves no partial output, and does not lose the old one.

During a try the old outputs are hidden beside their names. If it succeeds they are removed.
Otherwise they come back, and what the try wrote is removed or, if it goes on from a checkpoint,
hidden in its turn until the next try.

A note in the plan's `tries` folder names the outputs before any is touched, and says which had an
old one. Every step can be repeated from it, so the next run clears up after a crash, even for a
task that has left the plan. The note stays while a checkpoint is under the outputs' names, and
gets the ending `.hidden` while it is not.
"""

import contextlib
import json
import os
import shutil
from collections.abc import Container
from pathlib import Path
from typing import NamedTuple

from pypilot.journal import JournalError, JournalReader

from .contents import digest, is_folder
from .listing import HIDDEN_PREFIX
from .plan import Plan
from .records import Record
from .rules import Task

_OPEN, _HIDDEN = ".open", ".hidden"


class Workspace(NamedTuple):
    """The plan's folder, the folder of notes, and the relative path from the notes to the plan."""

    folder: str
    tries: str
    way_back: str

    @classmethod
    def of(cls, plan: Plan) -> "Workspace":
        tries = os.path.realpath(plan.tries)
        return cls(str(plan.folder), tries, os.path.relpath(os.path.realpath(plan.folder), tries))


class OutputGuard:
    """Looks after the outputs of the task with one key. Its calls may raise OSError."""

    def __init__(self, workspace: Workspace, key: str) -> None:
        self._workspace = workspace
        self._key = key
        self._note = os.path.join(workspace.tries, f"{digest(key):x}")

    def begin(self, task: Task, *, continues: bool) -> None:
        """Clear the outputs' names for a try or, if it `continues`, put its checkpoint there."""
        if not task.outputs:
            return
        if os.path.exists(self._note + _OPEN):
            if continues:
                return
            self.undo(keep_checkpoint=False)
        if not continues:
            self.drop_checkpoint()
        # Version 0.1 left a checkpoint under its names with no note.
        in_place = continues and not os.path.exists(self._note + _HIDDEN)
        paths = {name: os.path.join(self._workspace.folder, name) for name in task.outputs}
        for path in paths.values():
            _restore_old(path)
        had_old = {name: not in_place and os.path.lexists(path) for name, path in paths.items()}
        with open(self._note + _OPEN, "w", encoding="ascii") as note:
            note.write(json.dumps([self._key, self._workspace.way_back, had_old]))
        for name, path in paths.items():
            if had_old[name]:
                _hide_old(path, keep=not continues and is_kept_folder(task, name, path))
            if continues and os.path.lexists(checkpoint := _beside(path, "checkpoint")):
                os.rename(checkpoint, path)
        if continues:
            self.drop_checkpoint()

    def accept(self) -> None:
        """Make what the try wrote the outputs."""
        had_old = _read_note(self._note + _OPEN)[1]
        if had_old:
            os.unlink(self._note + _OPEN)
        for path in filter(had_old.__getitem__, had_old):
            _discard(_beside(path, "old"))

    def undo(self, *, keep_checkpoint: bool) -> None:
        """Remove or hide what the try wrote, and restore the old outputs."""
        _undo(self._note, keep_checkpoint=keep_checkpoint)

    def drop_checkpoint(self) -> None:
        """Remove the checkpoint that `undo` kept, if there is one."""
        if paths := _read_note(self._note + _HIDDEN)[1]:
            for path in paths:
                _discard(_beside(path, "checkpoint"))
            os.unlink(self._note + _HIDDEN)


def old_output(path: str) -> str:
    """Return where the old output of a name is during a try, if there was one."""
    return _beside(path, "old")


def open_tries(plan: Plan) -> dict[str, str]:
    """Return the note of each try whose outputs are not in order, with its task's key."""
    found = Path(Workspace.of(plan).tries).glob(f"*{_OPEN}")
    return {note: _read_note(note)[0] for note in map(str, found)}


def hidden_checkpoints(plan: Plan, but: Container[str]) -> dict[str, list[str]]:
    """Return the files of the checkpoints that are hidden, by their task's key."""
    notes = map(_read_note, map(str, Path(Workspace.of(plan).tries).glob(f"*{_HIDDEN}")))
    found = {key: [_beside(path, "checkpoint") for path in paths] for key, paths in notes}
    return {key: list(filter(os.path.lexists, found[key])) for key in found if key not in but}


def undo_unfinished(plan: Plan, journal: JournalReader) -> set[str]:
    """Undo every try that an earlier run left open, and return the keys of their tasks."""
    notes = open_tries(plan)
    rows = journal.find(notes.values())
    for note, key in notes.items():
        checkpointed = key in rows and Record.of(rows[key]).checkpointed
        _undo(note.removesuffix(_OPEN), keep_checkpoint=checkpointed)
    return set(notes.values())


def is_kept_folder(task: Task, name: str, path: str) -> bool:
    """Whether an output is a folder that a try starts with, as its name has no final slash."""
    return name not in task.folders and is_folder(path)


def _read_note(note: str) -> tuple[str, dict[str, bool]]:
    """Return the task's key, and whether each of its outputs had an old one."""
    try:
        with open(note, "rb") as file:
            data = file.read()
    except FileNotFoundError:
        return "", {}
    try:
        # A crash may leave an empty note, but then no output has been touched.
        key, way_back, had_old = json.loads(data) if data else ("", "", {})
        folder = os.path.normpath(os.path.join(os.path.dirname(note), way_back))
        return key, {os.path.join(folder, name): old for name, old in had_old.items()}
    except (ValueError, TypeError, AttributeError, RecursionError):
        raise JournalError(f"{note} is damaged; remove it, and any half-written output") from None


def _undo(note: str, *, keep_checkpoint: bool) -> None:
    for path, had_old in _read_note(note + _OPEN)[1].items():
        # An old output that is not hidden has not been touched, or is back already.
        if os.path.lexists(path) and (not had_old or os.path.lexists(_beside(path, "old"))):
            if keep_checkpoint:
                _discard(_beside(path, "checkpoint"))
                os.rename(path, _beside(path, "checkpoint"))
            else:
                _discard(path)
        _restore_old(path)
    with contextlib.suppress(FileNotFoundError):
        if keep_checkpoint:
            os.rename(note + _OPEN, note + _HIDDEN)
        else:
            os.unlink(note + _OPEN)


def _hide_old(path: str, *, keep: bool) -> None:
    if not keep:
        os.rename(path, _beside(path, "old"))
        return
    copy = _beside(path, "copy")
    _discard(copy)
    try:
        shutil.copytree(path, copy, symlinks=True)
    except OSError:
        _discard(copy)
        raise
    os.rename(copy, _beside(path, "old"))


def _restore_old(path: str) -> None:
    if os.path.lexists(old := _beside(path, "old")):
        _discard(path)
        os.rename(old, path)


def _discard(path: str) -> None:
    if not is_folder(path):
        Path(path).unlink(missing_ok=True)
        return
    # Rename it first, since removing a folder is not atomic and may fail half-way.
    rubbish = _beside(path, f"rubbish-{os.urandom(4).hex()}")
    os.rename(path, rubbish)
    shutil.rmtree(rubbish, ignore_errors=True)


def _beside(path: str, role: str) -> str:
    folder, name = os.path.split(path)
    return os.path.join(folder, f"{HIDDEN_PREFIX}{role}-{digest(name):x}")
