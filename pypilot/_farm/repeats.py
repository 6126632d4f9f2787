"""Counts how often each call has been made, so that equal calls can be told apart."""

import sqlite3
from collections.abc import Callable

from pypilot._farm.tasks import Task
from pypilot._journal import store


class Repeats:
    def __init__(self) -> None:
        # A nameless database spills to a temporary file, so a long map needs no more memory.
        self._counts = sqlite3.connect("", check_same_thread=False)
        self._counts.execute(
            "CREATE TABLE calls (call TEXT PRIMARY KEY, count, turn) WITHOUT ROWID"
        )

    def number(self, calls: list[str], tasks: list[Task]) -> list[str]:
        """Return each task's call with the number of equal ones that came before it."""
        numbered = []
        for page, its_tasks in zip(store.pages(calls), store.pages(tasks), strict=True):
            query = f"SELECT * FROM calls WHERE call IN {store.marks(page)}"
            rows = {row[0]: row for row in self._counts.execute(query, page).fetchall()}
            for call, task in zip(page, its_tasks, strict=True):
                _, count, turn = rows.get(call) or (call, 0, task.turn)
                if turn != task.turn:
                    self._repeated_by_another(task, turn)
                rows[call] = call, count + 1, task.turn
                numbered.append(f"{call}-{count}")
            ending = "ON CONFLICT (call) DO UPDATE SET count = excluded.count, turn = excluded.turn"
            store.insert(self._counts, "calls", rows.values(), ending)
        return numbered

    def close(self) -> None:
        self._counts.close()

    def _repeated_by_another(self, task: Task, earlier_turn: int) -> None:
        """Equal calls have equal results, unless each has a stream of its own."""


class Streams(Repeats):
    """Numbers the calls of a farm with a seed, and warns where their order depends on timing."""

    def __init__(self, unread_turns: set[int], tell: Callable[[str], None]) -> None:
        super().__init__()
        self._unread_turns, self._tell = unread_turns, tell

    def _repeated_by_another(self, task: Task, earlier_turn: int) -> None:
        if task.routine and (earlier_turn > task.turn or earlier_turn in self._unread_turns):
            self._tell(
                f"the random numbers of {task.routine.name} may differ in the next run: a map had "
                "not read all its input when one of its calls was made elsewhere too. Read that "
                "map to its end first, or tell the calls apart with an argument."
            )
