"""An SQLite file of tasks and their attempts, with one writer and any number of readers.

It uses a rollback journal, because SQLite's WAL mode needs shared memory and so breaks on a
network file system. In this mode a reader delays a commit and a commit delays a reader. So the
writer gathers changes in memory and readers fetch a page at a time: nobody holds a lock for long.
"""

import contextlib
import json
import os
import re
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple, Self, TypeVar

from pypilot._base import stderr
from pypilot._journal import lock, results
from pypilot._journal.errors import JournalError

SCHEMA_VERSION = 2
_APPLICATION_ID = int.from_bytes(b"PiJl")
_BUSY_SECONDS = 10.0
_PAGE_ROWS = 500
_CACHE_KIB = 16384
_DEEPEST_JSON = 500
_JSON_MARKS = re.compile(r'"(?:[^"\\]++|\\.)*+"?|([\[{])|([\]}])', re.DOTALL)
# Each takes a journal from one version to the next. The farm alone uses what version 2 adds.
_MIGRATIONS = (
    f"""
    CREATE TABLE tasks (
        key TEXT NOT NULL UNIQUE, name TEXT NOT NULL, state TEXT NOT NULL, input TEXT NOT NULL,
        result BLOB, stamp TEXT NOT NULL
    );
    CREATE TABLE attempts (
        key TEXT NOT NULL, name TEXT NOT NULL, outcome TEXT NOT NULL, worker TEXT NOT NULL,
        host TEXT NOT NULL, started REAL, wall_seconds REAL, cpu_seconds REAL,
        peak_memory_bytes INTEGER, error TEXT NOT NULL, extra TEXT
    );
    CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT NOT NULL);
    PRAGMA application_id = {_APPLICATION_ID};
    """,
    """
    ALTER TABLE tasks ADD COLUMN run INTEGER;
    ALTER TABLE tasks ADD COLUMN seconds REAL;
    ALTER TABLE tasks ADD COLUMN files TEXT;
    ALTER TABLE tasks ADD COLUMN signature TEXT;
    ALTER TABLE tasks ADD COLUMN arguments BLOB;
    CREATE TABLE bases (number INTEGER PRIMARY KEY, digest TEXT NOT NULL, parts TEXT NOT NULL);
    CREATE TABLE records (id TEXT PRIMARY KEY, value BLOB NOT NULL);
    CREATE TABLE files (path BLOB PRIMARY KEY, status TEXT NOT NULL, digest TEXT NOT NULL);
    CREATE TABLE latest (position INTEGER PRIMARY KEY, key TEXT NOT NULL);
    """,
)
_TASK_COLUMNS = "key, name, state, input, result, stamp"

_Item = TypeVar("_Item")


class Task(NamedTuple):
    """The latest state of one task.

    Tasks of one kind share a `name`. A `stamp` sums up the circumstances of the result, so that
    a later run can tell whether they have changed.
    """

    key: str
    name: str
    state: str
    input: str = ""
    result: bytes | None = None
    stamp: str = ""


class Attempt(NamedTuple):
    """One try at a task. `started` is Unix time, and `extra` holds anything JSON can."""

    key: str
    name: str
    outcome: str
    worker: str = ""
    host: str = ""
    started: float | None = None
    wall_seconds: float | None = None
    cpu_seconds: float | None = None
    peak_memory_bytes: int | None = None
    error: str = ""
    extra: Mapping[str, Any] = MappingProxyType({})


class JournalReader:
    """Looks at what has been committed to a journal, also while a job writes it."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        if not self.path.is_file():
            raise JournalError(f"there is no journal {self.path}")
        # Not read-only: after a crash, whoever comes first must undo the unfinished commit.
        self._connect("rw")

    def find(self, keys: Iterable[str]) -> dict[str, Task]:
        """Return those of the tasks that the journal has, by key."""
        found = {}
        for page in pages(keys):
            query = f"SELECT {_TASK_COLUMNS} FROM tasks WHERE key IN {marks(page)}"
            for row in self._query(query, page):
                found[row[0]] = Task(*row)
        return found

    def tasks(self, *, state: str | None = None, name: str | None = None) -> Iterator[Task]:
        """Yield tasks in the order in which they were first put."""
        return map(Task._make, self._scan("tasks", _TASK_COLUMNS, state=state, name=name))

    def attempts(self, *, key: str | None = None, name: str | None = None) -> Iterator[Attempt]:
        """Yield attempts in the order in which they were added. Any filter reads them all."""
        for *fields, extra in self._scan("attempts", "*", key=key, name=name):
            place = f"an attempt of the task {fields[0]!r:.80}"
            details = self._from_json(extra, place) if extra else {}
            if not isinstance(details, dict):
                raise JournalError(f"the journal {self.path} has no JSON object in {place}")
            yield Attempt._make([*fields, details])

    def results(self, *, all_runs: bool = False) -> list[dict[str, Any]]:
        """Return a row for each task of a farm's latest run, or of all its runs.

        A row has the task's `function`, `state` and `seconds`, each argument under its parameter's
        name, and the `result` or the `error`. A dict or a dataclass gives a column for each key.
        """
        return list(results.rows(self, all_runs))

    def counts(self) -> dict[str, int]:
        """Return the number of tasks in each state."""
        return dict(self._query("SELECT state, count(*) FROM tasks GROUP BY state"))

    def note(self, name: str, default: Any = None) -> Any:
        """Return what `Journal.set_note` has kept under a name, or else the default."""
        rows = self._query("SELECT value FROM notes WHERE name = ?", [name])
        return self._from_json(rows[0][0], f"the note {name!r}") if rows else default

    def in_use(self) -> bool:
        """Say whether a living job has the journal open for writing."""
        return lock.is_held(self.path)

    def close(self) -> None:
        """Close the file."""
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self.path)!r})"

    def _connect(self, mode: str) -> None:
        with self._explaining("open"):
            self._database = _open(f"{self.path.resolve().as_uri()}?mode={mode}")
            try:
                self._bring_up_to_date(self._version())
            except BaseException:
                self._database.close()
                raise

    def _version(self) -> int:
        """Return the schema's version, or 0 for a blank file."""
        self._query("BEGIN")  # so that a writer cannot make the tables between these
        [(application,)] = self._query("PRAGMA application_id")
        [(version,)] = self._query("PRAGMA user_version")
        [(tables,)] = self._query("SELECT count(*) FROM sqlite_master")
        self._query("COMMIT")
        # SQLite takes a file of one byte for an empty one, and would write over it.
        if not (application or version or tables) and self.path.stat().st_size != 1:
            return 0
        if application != _APPLICATION_ID:
            raise JournalError(f"{self.path} is not a pypilot journal")
        if not 0 < version <= SCHEMA_VERSION:
            raise JournalError(
                f"the journal {self.path} has schema version {version}, and this pypilot "
                f"reads up to {SCHEMA_VERSION}\nUse the pypilot that wrote it, or a newer one."
            )
        return int(version)

    def _bring_up_to_date(self, version: int) -> None:
        # A reader must not write. A blank file's job has only just made it, or died then.
        if not version:
            self._database.close()
            self._database = _open(":memory:")
            self._migrate(0)

    def _migrate(self, version: int) -> None:
        steps = "".join(_MIGRATIONS[version:])
        self._database.executescript(
            f"BEGIN; {steps} PRAGMA user_version = {SCHEMA_VERSION}; COMMIT;"
        )

    def _scan(self, table: str, columns: str, **wanted: str | None) -> Iterator[Sequence[Any]]:
        filters = {column: value for column, value in wanted.items() if value is not None}
        conditions = "".join(f" AND {column} = ?" for column in filters)
        query = f"SELECT rowid, {columns} FROM {table} WHERE rowid > ?{conditions}"
        query += " ORDER BY rowid LIMIT ?"
        last = 0
        while rows := self._query(query, [last, *filters.values(), _PAGE_ROWS]):
            last = rows[-1][0]
            yield from (row[1:] for row in rows)

    def _from_json(self, text: object, place: str) -> Any:
        if not isinstance(text, str):
            raise JournalError(f"the journal {self.path} has no JSON text in {place}")
        if _is_too_deep(text):
            raise self._too_deep(place)
        try:
            return json.loads(text)
        except ValueError as error:
            raise JournalError(
                f"the journal {self.path} has bad JSON in {place}: {error}"
            ) from None

    def _too_deep(self, place: str) -> JournalError:
        return JournalError(
            f"the journal {self.path} allows JSON of {_DEEPEST_JSON} levels, "
            f"and {place} is nested more deeply"
        )

    def _query(self, query: str, values: Sequence[object] = ()) -> list[Any]:
        with self._explaining("read"):
            return self._database.execute(query, values).fetchall()

    @contextlib.contextmanager
    def _explaining(self, action: str) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if _code(error) == sqlite3.SQLITE_NOTADB:
                raise JournalError(f"{self.path} is not a pypilot journal") from error
            raise JournalError(f"cannot {action} the journal {self.path}: {error}") from error


class Journal(JournalReader):
    """The one writer of a journal, which it creates if need be.

    Changes wait in memory, unseen even by this object's own queries, until `commit` or `close`
    makes all of them durable at once. Any thread may use it, one at a time.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        if self.path.is_dir():
            raise JournalError(f"the journal {self.path} is a folder; name a file")
        self._tasks: dict[str, Task | None] = {}
        self._attempts: list[tuple[object, ...]] = []
        self._notes: dict[str, str] = {}
        self._waiting: list[Any] = [self._tasks, self._attempts, self._notes]
        self._lock = lock.Lock(self.path)
        try:
            # It holds arguments and results. If this fails, SQLite will say why.
            with contextlib.suppress(OSError):
                if not self.path.exists():
                    os.close(os.open(self.path, os.O_CREAT | os.O_WRONLY, 0o600))
            self._connect("rwc")
            self._query("PRAGMA journal_mode = DELETE")
            self._query("PRAGMA synchronous = EXTRA")
            self._query(f"PRAGMA cache_size = -{_CACHE_KIB}")
        except BaseException:
            self._lock.close()
            raise

    def put(self, task: Task) -> None:
        """Add a task, or replace the one with its key."""
        self._tasks[task.key] = task._replace(name=storable(task.name), input=storable(task.input))

    def remove(self, key: str) -> None:
        """Forget a task's state. Its attempts stay."""
        self._tasks[key] = None

    def add(self, attempt: Attempt) -> None:
        """Add an attempt."""
        extra = self._to_json(dict(attempt.extra), "an attempt") if attempt.extra else None
        key, name, *fields, error, _ = attempt
        self._attempts.append((key, storable(name), *fields, storable(error), extra))

    def set_note(self, name: str, value: Any) -> None:
        """Keep anything JSON can hold about the job as a whole."""
        self._notes[name] = self._to_json(value, f"the note {name!r}")

    def commit(self) -> None:
        """Make all changes durable. Waits while another program holds a query open."""
        if not any(self._waiting):
            return
        with self._explaining("write"), self._database as database:
            self._patiently("BEGIN EXCLUSIVE")
            self._lock.confirm()
            self._write(database)
        for changes in self._waiting:
            changes.clear()

    def close(self) -> None:
        """Commit, and let another job have the journal."""
        with contextlib.closing(self._lock), contextlib.closing(self._database):
            self.commit()

    def _bring_up_to_date(self, version: int) -> None:
        if version < SCHEMA_VERSION:
            self._migrate(version)

    def _write(self, database: sqlite3.Connection) -> None:
        gone = [[key] for key, task in self._tasks.items() if task is None]
        database.executemany("DELETE FROM tasks WHERE key = ?", gone)
        # A task keeps its place. SQLite has an UPSERT only from version 3.24 on.
        for page in pages(filter(None, self._tasks.values())):
            query = f"SELECT key, rowid FROM tasks WHERE key IN {marks(page)}"
            places = dict(database.execute(query, [task.key for task in page]))
            rows = [(places.get(task.key), *task) for task in page]
            insert(database, f"tasks (rowid, {_TASK_COLUMNS})", rows)
        insert(database, "attempts", self._attempts)
        insert(database, "notes", self._notes.items())

    def _to_json(self, value: object, place: str) -> str:
        with contextlib.suppress(RecursionError):
            if not _is_too_deep(text := json.dumps(value, separators=(",", ":"))):
                return text
        raise self._too_deep(place)

    def _patiently(self, statement: str) -> None:
        """Outwait a reader that keeps a query open: giving up would throw finished work away."""
        told = False
        while True:
            try:
                self._database.execute(statement)
                return
            except sqlite3.OperationalError as error:
                if _code(error) != sqlite3.SQLITE_BUSY:
                    raise
            if not told:
                cause = f"a program that holds a query open on {self.path}"
                stderr.say(f"waiting for {cause}")
                told = True


def result_sizes(journal: JournalReader, keys: Sequence[str]) -> dict[str, int]:
    """Return the sizes of a page of tasks' results, where they have one, without reading them."""
    query = f"SELECT key, length(result) FROM tasks WHERE key IN {marks(keys)}"
    return {key: size for key, size in journal._query(query, keys) if size is not None}


def pages(items: Iterable[_Item], size: int = _PAGE_ROWS) -> Iterator[list[_Item]]:
    remaining = iter(items)
    while page := list(islice(remaining, size)):
        yield page


def marks(values: Sequence[object]) -> str:
    return f"({','.join('?' * len(values))})"


def insert(database: sqlite3.Connection, table: str, rows: Collection[Sequence[object]]) -> None:
    """Insert or replace many rows with each statement.

    `executemany` gives up the GIL for each row, and beside a thread that computes it waits
    milliseconds to get it back.
    """
    width = len(next(iter(rows), [None]))
    # Before version 3.32, SQLite allows only 999 variables in a statement.
    most_rows = database.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER) // width
    for page in pages(rows, min(most_rows, _PAGE_ROWS)):
        values = ",".join([marks(page[0])] * len(page))
        database.execute(f"INSERT OR REPLACE INTO {table} VALUES {values}", [*chain(*page)])


def _is_too_deep(text: str) -> bool:
    """Look before parsing, since the parser's own limit varies and can overflow the stack."""
    if text.count("[") + text.count("{") <= _DEEPEST_JSON:
        return False
    depth = 0
    for mark in _JSON_MARKS.finditer(text):
        depth += bool(mark[1]) - bool(mark[2])
        if depth > _DEEPEST_JSON:
            return True
    return False


def _open(uri: str) -> sqlite3.Connection:
    return sqlite3.connect(
        uri, uri=True, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
    )


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def storable(text: str) -> str:
    """Escape the lone surrogates of undecodable file names, which SQLite cannot store."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
