"""Clears a try's way, so that nothing old passes for its work and nothing of the user's is lost.

An old file is hidden during the try, and comes back if the try fails without making a new one.
An old folder is removed, so it has to be one that the campaign made.
"""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from pypilot.journal import Journal

from .archive import remove
from .records import OwnPaths, digest
from .rules import Task
from .states import TaskStates


class OutputFolders:
    """Knows which output folders are the campaign's, and refuses a plan that names another."""

    def __init__(self, states: TaskStates, journal: Journal) -> None:
        self._journal = journal
        self._own = OwnPaths(journal, "folder")
        plan = states.plan
        for rule, first in zip(plan.rules, plan.starts, strict=False):
            for number in range(first, first + len(rule)) if rule.folder_places else ():
                for path in () if states.done[number] else plan.task(number).folders:
                    if _holds_anything(plan.folder / path) and path not in self._own:
                        problem = (
                            f"{plan.task(number).key} would begin by removing {path!r}, which "
                            "this journal did not make; move it away, or name the files to be made"
                        )
                        raise plan.error(number, "outputs", problem)

    def claim(self, tasks: Iterable[Task]) -> None:
        """Call this before the tasks start."""
        if new := [path for task in tasks for path in task.folders if path not in self._own]:
            for path in new:
                self._own.add(path)
            self._journal.commit()


def clear(path: str, *, is_folder: bool) -> None:
    if is_folder:
        remove(Path(path))
    elif os.path.isfile(path) or os.path.islink(path):
        # After a crash the hidden file is the older, and the other is half-written.
        if os.path.lexists(hidden := _hidden(path)):
            os.unlink(path)
        else:
            os.rename(path, hidden)


def settle(path: str, *, restore: bool) -> None:
    """Remove the hidden file. With `restore`, bring it back if nothing has taken its place."""
    with contextlib.suppress(OSError):
        if restore and not os.path.lexists(path):
            os.rename(_hidden(path), path)
        else:
            os.unlink(_hidden(path))


def _hidden(path: str) -> str:
    folder, name = os.path.split(path)
    return os.path.join(folder, f".steward-old-{digest(name):x}")


def _holds_anything(path: Path) -> bool:
    return any(path.iterdir()) if path.is_dir() else path.exists()
