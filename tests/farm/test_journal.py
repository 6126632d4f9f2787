"""The journal as a file, without a farm."""

import contextlib
import sqlite3

import pytest

from pypilot.journal import Attempt, Journal, JournalError, JournalReader, Task


@pytest.fixture
def path(tmp_path):
    return tmp_path / "odd ?#% name.db"


def test_a_reader_sees_what_has_been_committed(path):
    attempt = Attempt("k", "fit", "done", wall_seconds=1.5, extra={"read_bytes": 7})
    with Journal(path) as journal, JournalReader(path) as reader:
        for number in range(1200):
            journal.put(Task(str(number), "fit", "waiting"))
        journal.add(attempt)
        journal.set_note("plan", {"size": 3})
        assert reader.counts() == {} and reader.in_use()
        journal.commit()
        half_read = reader.tasks()
        assert next(half_read).key == "0"
        journal.put(Task("7", "fit", "done", "'; DROP \udc80", b"result", "stamp"))
        journal.remove("8")
    with JournalReader(path) as reader:
        assert not reader.in_use()
        assert reader.counts() == {"waiting": 1198, "done": 1}
        done = Task("7", "fit", "done", "'; DROP \\udc80", b"result", "stamp")
        assert list(reader.tasks(state="done")) == [done]
        assert len(reader.find(map(str, range(2000)))) == len(list(reader.tasks())) == 1199
        assert list(reader.attempts(key="k")) == [attempt]
        assert (reader.note("plan"), reader.note("other", 0)) == ({"size": 3}, 0)


def test_a_second_writer_is_refused_by_any_name(path):
    link = path.with_name("link.db")
    link.symlink_to(path)
    with Journal(path), pytest.raises(JournalError, match=r"in use by another job \(process \d+"):
        Journal(link)
    Journal(link).close()


def test_it_does_not_use_wal(path):
    Journal(path).close()
    with contextlib.closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA journal_mode").fetchone() == ("delete",)


@pytest.mark.parametrize("opener", [Journal, JournalReader])
def test_other_files_are_refused_and_left_alone(path, opener):
    def refused(complaint):
        before = path.read_bytes()
        with pytest.raises(JournalError, match=complaint):
            opener(path)
        assert path.read_bytes() == before
        path.unlink()

    def execute(statement):
        with contextlib.closing(sqlite3.connect(path)) as database:
            database.execute(statement)

    for text in ("x", "a,b\n1,2\n"):
        path.write_text(text)
        refused("is not a pypilot journal")
    execute("CREATE TABLE mine (x)")
    refused("is not a pypilot journal")
    Journal(path).close()
    execute("PRAGMA user_version = 2")
    refused("has schema version 2")
    Journal(path).close()
    path.write_bytes(path.read_bytes()[:5000])
    refused("malformed")


def test_missing_places_are_named(path):
    with pytest.raises(JournalError, match="there is no journal"):
        JournalReader(path)
    with pytest.raises(JournalError, match="No such file"):
        Journal(path / "inside.db")
    with pytest.raises(JournalError, match="is a folder"):
        Journal(path.parent)


def test_a_journal_whose_job_died_at_once_is_empty(path):
    path.touch()
    with JournalReader(path) as reader:
        assert reader.counts() == {}
