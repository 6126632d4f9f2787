"""The SQLite file of jobs.

It holds each job's attributes as its ad gave them, and no figure derived from them, so a later
release can apply better rules to old rows. A run is one transaction: killed half-way, it leaves
the file as it was.
"""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from types import NoneType

import numpy as np

from pypilot_apps.common.errors import InputError
from pypilot_apps.condor.jobs import EVERYTHING, TEXTS, Jobs

APPLICATION_ID = int.from_bytes(b"pyCR")
# A new attribute needs no new version: a file that lacks its column gets it at the next write, and
# older releases pass over it. Any other change raises this, and upgrades files in `_prepare`.
SCHEMA_VERSION = 1
LOCK_WAIT_SECONDS = 30.0

_BATCH_ROWS = 20_000
# Old builds of SQLite allow no more parameters in a statement.
_MOST_PARAMETERS = 999


class Store:
    def __init__(self, connection: sqlite3.Connection, names: Sequence[str]) -> None:
        self._connection = connection
        self._names = names
        stored = _columns(connection)
        selected = (f"{_stored(name, stored)} AS {name}" for name in names)
        self._select = f"SELECT {', '.join(selected)} FROM jobs"

    def add(self, jobs: Jobs) -> None:
        """Keep the latest ad of each job, whether that is the stored one or a new one."""
        insert = f"REPLACE INTO jobs ({', '.join(self._names)}) VALUES ({_marks(self._names)})"
        for start in range(0, len(jobs), _MOST_PARAMETERS):
            new = jobs.take(slice(start, start + _MOST_PARAMETERS))
            ids = new["GlobalJobId"].tolist()
            query = f"{self._select} WHERE GlobalJobId IN ({_marks(ids)})"
            known = self._jobs(self._connection.execute(query, ids).fetchall())
            both = Jobs.join([known, new])
            latest = both.latest()
            self._connection.executemany(insert, both.take(latest[latest >= len(known)]).rows())

    def batches(self, *, only_routed: bool = False) -> Iterator[Jobs]:
        which = "WHERE RoutedToJobId != '' OR RoutedFromJobId != ''" if only_routed else ""
        cursor = self._connection.execute(f"{self._select} {which} ORDER BY GlobalJobId")
        while rows := cursor.fetchmany(_BATCH_ROWS):
            yield self._jobs(rows)

    def commit(self) -> None:
        self._connection.commit()

    def _jobs(self, rows: Sequence[Sequence[object]]) -> Jobs:
        """SQLite lets whoever edits the file put any kind of value in any column."""
        table = np.array(rows, object).reshape(len(rows), len(self._names))
        columns = dict(zip(self._names, table.T, strict=True))
        for name, column in columns.items():
            if not set(map(type, column)) <= ({str} if name in TEXTS else {float, NoneType}):
                kind = "text" if name in TEXTS else "a number"
                raise sqlite3.DataError(f"the column {name} holds a value that is not {kind}")
            if name not in TEXTS:
                columns[name] = column.astype(float)
        return Jobs(columns)


@contextmanager
def open_store(path: str, *, write: bool) -> Iterator[Store]:
    """Open the user's database. What is added is lost unless it is committed."""
    if not write and not os.path.exists(path):
        raise InputError("no such database. Name some histories to create it.", path)
    # Even a reader asks to write, where it may: it must roll back what a killed run left.
    address = f"{Path(path).absolute().as_uri()}?mode={'rwc' if write else 'rw'}"
    with _connect(address, path) as connection:
        connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        _prepare(connection, path, write)
        yield Store(connection, EVERYTHING)


@contextmanager
def temporary_database() -> Iterator[sqlite3.Connection]:
    """Open a file that SQLite itself removes, however the run ends."""
    with _connect("", "the temporary database in $TMPDIR") as connection:
        connection.execute("BEGIN")
        yield connection


@contextmanager
def temporary_store(names: Sequence[str]) -> Iterator[Store]:
    with temporary_database() as connection:
        connection.execute(f"CREATE {_table(names)}")
        yield Store(connection, names)


@contextmanager
def _connect(address: str, name: str) -> Iterator[sqlite3.Connection]:
    try:
        connection = sqlite3.connect(address, LOCK_WAIT_SECONDS, isolation_level=None, uri=True)
        with closing(connection):
            yield connection
    except sqlite3.DatabaseError as error:
        cause = {
            sqlite3.SQLITE_NOTADB: "not a condor-report database",
            sqlite3.SQLITE_CANTOPEN: "the database cannot be opened; check its folder and rights",
            sqlite3.SQLITE_BUSY: "another program is using the database. Try again when it ends.",
        }.get(getattr(error, "sqlite_errorcode", 0), str(error))
        raise InputError(cause, name) from error


def _prepare(connection: sqlite3.Connection, path: str, write: bool) -> None:
    application, version, tables = connection.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if (application, version, tables) == (0, 0, 0):
        # A new file, or one whose first run was killed.
        connection.execute(f"CREATE {'' if write else 'TEMP'} {_table(EVERYTHING)}")
        if write:
            connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            connection.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")
    elif application != APPLICATION_ID:
        raise InputError("not a condor-report database, but some other SQLite file", path)
    elif version != SCHEMA_VERSION:
        raise InputError(
            f"the database has schema version {version}, and this release reads version "
            f"{SCHEMA_VERSION}. Use a newer pypilot.",
            path,
        )
    elif write:
        stored = _columns(connection)
        for name in EVERYTHING:
            if name not in stored:
                connection.execute(f"ALTER TABLE jobs ADD COLUMN {_column(name)}")


def _columns(connection: sqlite3.Connection) -> set[str]:
    return {name for (name,) in connection.execute("SELECT name FROM pragma_table_info('jobs')")}


def _stored(name: str, columns: set[str]) -> str:
    return name if name in columns else "''" if name in TEXTS else "NULL"


def _column(name: str) -> str:
    # The default lets an older release, which does not know the column, add rows.
    return f"{name} TEXT NOT NULL DEFAULT ''" if name in TEXTS else f"{name} REAL"


def _table(names: Sequence[str]) -> str:
    return f"TABLE jobs ({', '.join(map(_column, names))}, PRIMARY KEY (GlobalJobId)) WITHOUT ROWID"


def _marks(values: Sequence[object]) -> str:
    return ", ".join("?" * len(values))
