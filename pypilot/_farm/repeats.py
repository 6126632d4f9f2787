"""Counts how often each call has been made, so that equal calls can be told apart."""

import sqlite3

from pypilot._base.errors import PilotError
from pypilot._farm.tasks import Task
from pypilot._journal import store

_MOST_IN_MEMORY = 2**16


class Repeats:
    def __init__(self) -> None:
        self._recent: dict[str, tuple[str, int, int]] = {}
        self._has_spilled = False
        # A nameless database spills to a temporary file, so a long map needs no more memory.
        self._counts = sqlite3.connect("", check_same_thread=False)
        compact = "WITHOUT ROWID" if sqlite3.sqlite_version_info >= (3, 8, 2) else ""
        self._counts.execute(
            f"CREATE TABLE calls (call TEXT PRIMARY KEY, count, submission) {compact}"
        )

    def number(self, calls: list[str], tasks: list[Task]) -> list[str]:
        """Return each task's call with the number of equal ones that came before it."""
        numbered, rows = [], self._recent
        for page in store.pages(calls) if self._has_spilled else ():
            query = f"SELECT * FROM calls WHERE call IN {store.marks(page)}"
            for row in self._counts.execute(query, page).fetchall():
                rows.setdefault(row[0], row)
        for call, task in zip(calls, tasks, strict=True):
            _, count, submission = rows.get(call) or (call, 0, task.submission)
            if submission != task.submission:
                self._repeated_by_another(task, submission)
            rows[call] = call, count + 1, task.submission
            numbered.append(f"{call}-{count}")
        if len(rows) > _MOST_IN_MEMORY:
            store.insert(self._counts, "calls", [rows[call] for call in sorted(rows)])
            self._recent, self._has_spilled = {}, True
        return numbered

    def close(self) -> None:
        self._counts.close()

    def _repeated_by_another(self, task: Task, earlier_submission: int) -> None:
        """Equal calls have equal results, unless each has a stream of its own."""


class Streams(Repeats):
    """Numbers the calls of a farm with a seed, and fails those whose order depends on timing."""

    def __init__(self, unread_submissions: set[int]) -> None:
        super().__init__()
        self._unread_submissions = unread_submissions

    def _repeated_by_another(self, task: Task, earlier_submission: int) -> None:
        if task.routine and (
            earlier_submission > task.submission or earlier_submission in self._unread_submissions
        ):
            task.error = PilotError(
                f"the random numbers of {task.kind.name} would differ from run to run: a map had "
                "not read all its input when one of its calls was made elsewhere too\n"
                "Read that map to its end first, or tell the calls apart with an argument."
            )
