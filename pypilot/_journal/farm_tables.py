"""The farm's own tables in a journal.

A task's key is `CALL-REPEAT/BASIS/VARIANT`. The call is a digest of its function's name and its
arguments. The basis is the number of a row in `bases`, which lists the code, globals and packages
that the call reached. Results that differ only in the files that they read are variants. So the
results of one call lie together in the index, with the newest basis last.
"""

import json
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pypilot._journal import store

_RUN = "pypilot.run"
# SQLite allows 500 terms in a compound SELECT, and old versions 999 variables.
_RANGES = 400


class Row(NamedTuple):
    key: str
    name: str
    state: str
    input: str
    result: bytes | None
    stamp: str
    run: int
    seconds: float | None
    files: str | None
    """The id of the record of the files that it used."""
    signature: str
    """The id of the record of its function's parameters."""
    arguments: bytes


class Stored(NamedTuple):
    """A result, without its bytes."""

    key: str
    order: int
    run: int
    files: str | None
    size: int

    @property
    def basis(self) -> int:
        return int(self.key.split("/")[1], 16)

    @property
    def variant(self) -> int:
        return int(self.key.split("/")[2])


def key_prefix(call: str, basis: int) -> str:
    return f"{call}/{basis:08x}/"


class FarmJournal(store.Journal):
    def __init__(self, path: str | os.PathLike[str], run_token: str) -> None:
        """Farms that give the same token one after another are parts of one run."""
        super().__init__(path)
        self.rows: defaultdict[str, list[Sequence[object]]] = defaultdict(list)
        """What the next commit adds to each table."""
        self._statements: list[tuple[str, Sequence[object]]] = []
        self._waiting += self.rows, self._statements
        self._token = run_token
        number, token = self.note(_RUN, [0, ""])
        self.run: int = number + (token != run_token)
        [(last,)] = self._query("SELECT max(position) FROM latest")
        self._position: int = (last or 0) if token == run_token else 0

    def next_position(self) -> int:
        """Return a task's place in this run. A run with no task leaves the latest one listed."""
        if not self._position:
            self._statements.append(("DELETE FROM latest", ()))
            self.set_note(_RUN, [self.run, self._token])
        self._position += 1
        return self._position

    def bases(self, *, with_parts: bool) -> Iterator[tuple[int, str, dict[str, str]]]:
        columns = "number, digest, parts" if with_parts else "number, digest, NULL"
        for number, digest, text in self._scan("bases", columns):
            yield number, digest, self._from_json(text, "a basis")["parts"] if text else {}

    def parts(self, basis: int) -> dict[str, str]:
        [(text,)] = self._query("SELECT parts FROM bases WHERE number = ?", [basis])
        return dict(self._from_json(text, "a basis")["parts"])

    def stored(self, ranges: list[tuple[str, str]], *, last_only: bool) -> list[list[Stored]]:
        """Return the results whose keys lie in each range."""
        found: list[list[Stored]] = [[] for _ in ranges]
        within = "{0}.key > low AND {0}.key < high AND {0}.state = 'done'"
        last = f"t.rowid = (SELECT rowid FROM tasks u WHERE {within.format('u')}"
        condition = f"{last} ORDER BY u.key DESC LIMIT 1)" if last_only else within.format("t")
        for page in store.pages(enumerate(ranges), _RANGES):
            terms = [f"SELECT {at} AS at, ? AS low, ? AS high" for at in range(len(page))]
            query = (
                "SELECT at, t.key, t.rowid, run, files, length(result)"
                f" FROM ({' UNION ALL '.join(terms)} LIMIT -1 OFFSET 0)"
                f" CROSS JOIN tasks t ON {condition}"
            )
            for at, *row in self._query(query, [bound for _, pair in page for bound in pair]):
                found[page[0][0] + at].append(Stored(*row))
        return found

    def record(self, name: str) -> Any:
        rows = self._query("SELECT value FROM records WHERE id = ?", [name])
        return json.loads(rows[0][0]) if rows else None

    def file_digests(self) -> dict[str, tuple[str, str]]:
        """Return the status that each file had when it was last read, and its digest."""
        return {os.fsdecode(path): (a, b) for path, a, b in self._scan("files", "*")}

    def results_of_version_1(self) -> dict[str, tuple[str, int]]:
        """Return the stamp and size of each."""
        query = "SELECT key, stamp, length(result) FROM tasks WHERE run IS NULL AND state = 'done'"
        return {key: (stamp, size) for key, stamp, size in self._query(query) if size is not None}

    def attempt_times(self) -> Iterator[Sequence[Any]]:
        return self._scan("attempts", "rowid, key, started, wall_seconds")

    def rename(self, old_key: str, attempts: list[int], row: Row) -> None:
        """Give a result of version 1 its new key and columns."""
        columns = ", ".join(f"{name} = ?" for name in ("key", "stamp", *Row._fields[6:]))
        values = row.key, "", *row[6:], old_key
        self._statements.append((f"UPDATE OR REPLACE tasks SET {columns} WHERE key = ?", values))
        for number in attempts:
            self._statements.append(
                ("UPDATE attempts SET key = ? WHERE rowid = ?", (row.key, number))
            )

    def _write(self, database: sqlite3.Connection) -> None:
        for statement in self._statements:
            database.execute(*statement)
        for table, rows in self.rows.items():
            store.insert(database, table, rows)
        super()._write(database)
