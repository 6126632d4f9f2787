"""Counts how often each call has been made, so that equal calls can be told apart."""

import sqlite3

from pypilot._journal import store


class Repeats:
    def __init__(self) -> None:
        # A nameless database spills to a temporary file, so a long map needs no more memory.
        self._counts = sqlite3.connect("", check_same_thread=False)
        self._counts.execute("CREATE TABLE calls (call TEXT PRIMARY KEY, count) WITHOUT ROWID")

    def number(self, calls: list[str]) -> list[str]:
        """Return each call with the number of equal ones that came before it."""
        numbered = []
        for page in store.pages(calls):
            query = f"SELECT * FROM calls WHERE call IN {store.marks(page)}"
            counts = dict(self._counts.execute(query, page).fetchall())
            for call in page:
                counts[call] = counts.get(call, 0) + 1
                numbered.append(f"{call}-{counts[call] - 1}")
            ending = "ON CONFLICT (call) DO UPDATE SET count = excluded.count"
            store.insert(self._counts, "calls", counts.items(), ending)
        return numbered

    def close(self) -> None:
        self._counts.close()
