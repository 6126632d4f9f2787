"""The journal as a file, without a farm."""

import contextlib
import functools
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


def test_a_new_journal_is_its_owners_alone(path):
    Journal(path).close()
    assert path.stat().st_mode & 0o777 == 0o600
    path.chmod(0o640)
    Journal(path).close()
    assert path.stat().st_mode & 0o777 == 0o640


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
    execute("PRAGMA user_version = 3")
    refused("has schema version 3")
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


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[" * 501 + "]" * 501, "allows JSON of 500 levels"),
        ('{"a":' * 10**6, "allows JSON of 500 levels"),
        ("{nonsense", "has bad JSON"),
        (b"\xff", "has no JSON text"),
    ],
    ids=["deep", "endless", "malformed", "bytes"],
)
def test_bad_json_is_refused_with_its_place(path, text, complaint):
    with Journal(path) as journal:
        journal.add(Attempt("k", "fit", "done"))
        journal.set_note("plan", 1)
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE attempts SET extra = ?", [text])
        database.execute("UPDATE notes SET value = ?", [text])
    with JournalReader(path) as reader:
        with pytest.raises(JournalError, match=f"{complaint}.* the note 'plan'"):
            reader.note("plan")
        with pytest.raises(JournalError, match=f"{complaint}.* the task 'k'"):
            list(reader.attempts())


def test_what_could_not_be_read_is_not_written(path):
    def nested(levels):
        return functools.reduce(lambda inner, _: [inner], range(levels), '"[' * 600)

    with Journal(path) as journal:
        journal.set_note("fits", nested(500))
        for levels in (501, 5000):
            with pytest.raises(JournalError, match="500 levels"):
                journal.set_note("deep", nested(levels))
        journal.commit()
        assert journal.note("fits") == nested(500)


def test_an_old_sqlite_with_few_variables_will_do(path, monkeypatch):
    def connect(*args, plain=sqlite3.connect, **options):
        database = plain(*args, **options)
        database.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)
        return database

    monkeypatch.setattr(sqlite3, "connect", connect)
    keys = [str(number) for number in range(1200)]
    with Journal(path) as journal:
        for key in keys:
            journal.put(Task(key, "fit", "done"))
            journal.add(Attempt(key, "fit", "done"))
        journal.commit()
        assert len(journal.find(keys)) == len(list(journal.attempts())) == 1200


def test_a_broken_link_is_no_lease(tmp_path):
    (tmp_path / "j.db.lease").symlink_to("nowhere")
    with Journal(tmp_path / "j.db"):
        assert (tmp_path / "j.db.lease").is_file()
