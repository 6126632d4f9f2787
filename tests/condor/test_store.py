import json
import re
import sqlite3
import sys
from contextlib import closing

import pytest

from pypilot_apps.common.errors import InputError
from pypilot_apps.condor import store
from pypilot_apps.condor.accounting import Summary, Usage
from pypilot_apps.condor.store import open_store
from tests import support
from tests.condor.made_up import Expression, counts_and_seconds, history, job, read_jobs, report

# A file as the first release wrote it. Every release must read it, so this text never changes.
VERSION_1 = """
PRAGMA application_id = 1886995282;
PRAGMA user_version = 1;
CREATE TABLE jobs (GlobalJobId TEXT NOT NULL, EnteredCurrentStatus REAL, RemoteWallClockTime REAL,
  NumJobStarts REAL, JobFinishedHookDone REAL, EpochWriteDate REAL, CompletionDate REAL,
  JobCurrentStartDate REAL, CumulativeSuspensionTime REAL, CpusProvisioned REAL, RequestCpus REAL,
  JobStatus REAL, QDate REAL, Owner TEXT NOT NULL, LastRemoteHost TEXT NOT NULL, ClusterId REAL,
  ProcId REAL, JobStartDate REAL, RemoteUserCpu REAL, RemoteSysCpu REAL, ExitCode REAL,
  ExitBySignal REAL, User TEXT NOT NULL, JobBatchName TEXT NOT NULL, ProjectName TEXT NOT NULL,
  AcctGroup TEXT NOT NULL, PRIMARY KEY (GlobalJobId)) WITHOUT ROWID;
INSERT INTO jobs VALUES ('s#9.0#1000', 2000, 50, 2, NULL, NULL, 2000, 1970, 10, 2, 9e999, 4, 1000,
  'eve', '', 9, 0, 1100, 1, 0, 0, 0, '', '', '', '');
"""


@pytest.fixture
def database(tmp_path):
    return tmp_path / "usage?#%.db"


@pytest.fixture
def add(write, database):
    def add(*ads):
        with open_store(str(database), write=True) as opened:
            for jobs in read_jobs(write(history(ads)))[0]:
                opened.add(jobs)
            opened.commit()

    return add


def stored(database):
    summary = Summary("owner")
    with open_store(str(database), write=False) as opened:
        for jobs in opened.batches():
            summary.add(Usage(jobs))
    return {owner: counts_and_seconds(figures) for owner, figures in summary.groups().items()}


def execute(database, script):
    with closing(sqlite3.connect(database)) as connection:
        connection.executescript(script)


def test_overlapping_runs_count_nothing_twice(add, database):
    add(*map(job, range(1500)))
    add(*map(job, range(1000, 2500)))
    assert stored(database) == {"ada": [2500, 0, 0, 250_000, 250_000, 150_000, 0]}


def test_a_snapshot_is_replaced_and_never_comes_back(add, database):
    snapshot = job(JobStatus=2, CompletionDate=None, RemoteWallClockTime=40.0)
    for ad, running in [(snapshot, 40), (job(), 100), (snapshot, 100)]:
        add(ad)
        assert stored(database)["ada"][3] == running


def test_values_survive(add, database):
    owner = "x'); DROP TABLE jobs; --"
    add(job(1, Owner=owner, RemoteWallClockTime=Expression("A + B")), job(2, Owner="007"))
    assert stored(database) == {owner: [1, 0, 0, 0, 0, 0, 1], "007": [1, 0, 0, 100, 100, 60, 0]}


def test_a_row_stored_without_later_attributes_gains_them_from_its_ad(add, database):
    parallel = job(JobUniverse=11, MaxHosts=4)
    add(parallel)
    execute(database, "ALTER TABLE jobs DROP JobUniverse; ALTER TABLE jobs DROP MaxHosts;")
    assert stored(database)["ada"][4] == 100
    add(parallel)
    assert stored(database) == {"ada": [1, 0, 0, 100, 400, 60, 0]}


def test_version_1_opens_and_takes_more(add, database):
    execute(database, VERSION_1)
    before = database.read_bytes()
    assert stored(database) == {"eve": [1, 0, 1, 40, 80, 30, 0]}
    assert database.read_bytes() == before
    add(job())
    assert stored(database) == {"eve": [1, 0, 1, 40, 80, 30, 0], "ada": [1, 0, 0, 100, 100, 60, 0]}


def test_a_routed_pair_that_arrives_on_two_nights_in_an_old_file(add, database):
    execute(database, VERSION_1)
    add(job(2, RoutedFromJobId="1.0"))
    add(job(1, RoutedToJobId="2.0"))
    # The first release names only its own columns.
    columns = ", ".join(re.findall(r"(\w+) (?:REAL|TEXT)", VERSION_1))
    row = VERSION_1.partition("VALUES")[2].replace("s#9", "s#8")
    execute(database, f"INSERT INTO jobs ({columns}) VALUES {row}")
    groups = json.loads(report("usage", "--db", database, "--json").stdout)["groups"]
    assert {owner: figures["jobs"] for owner, figures in groups.items()} == {"ada": 1, "eve": 2}


def test_a_gap_refuses_the_run_that_brings_it_and_no_later_one(write, database):
    execute(database, VERSION_1 + "UPDATE jobs SET CpusProvisioned = NULL;")
    before = database.read_bytes()
    outcome = report("usage", "--db", database, write(history([job(RemoteWallClockTime=None)])))
    assert (outcome.status, outcome.stdout) == (1, "")
    assert database.read_bytes() == before
    outcome = report("usage", "--db", database, "--json", write(history([job()])))
    groups = json.loads(outcome.stdout)["groups"]
    assert [figures["core_seconds"] for figures in groups.values()] == [100, None]
    assert groups["eve"]["running_seconds"] == 40


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (VERSION_1 + "PRAGMA user_version = 2;", "schema version 2"),
        ("CREATE TABLE jobs (x);", "some other SQLite file"),
        (None, "not a condor-report database"),
    ],
)
def test_a_newer_or_foreign_file_is_left_alone(add, database, script, message):
    if script:
        execute(database, script)
    else:
        database.write_text(history([job()]))
    before = database.read_bytes()
    for attempt in (lambda: add(job()), lambda: stored(database)):
        with pytest.raises(InputError, match=message):
            attempt()
    assert database.read_bytes() == before


@pytest.mark.parametrize("edit", ["QDate = 'yesterday'", "Owner = x'00ff'"])
def test_a_value_of_the_wrong_kind_is_named(add, database, edit):
    add(job())
    execute(database, f"UPDATE jobs SET {edit}")
    for attempt in (lambda: add(job()), lambda: stored(database)):
        with pytest.raises(InputError, match=f"usage.*: the column {edit.split()[0]} holds"):
            attempt()


def test_a_database_in_a_missing_folder(tmp_path):
    path = str(tmp_path / "absent/db")
    with pytest.raises(InputError, match=r"db: .*check its folder"), open_store(path, write=True):
        pass


def test_reading_creates_nothing(database):
    with pytest.raises(InputError, match="no such database"):
        stored(database)
    assert not database.exists()


def test_a_second_writer_is_told_why_it_stops(add, database, monkeypatch):
    monkeypatch.setattr(store, "LOCK_WAIT_SECONDS", 0.01)
    with open_store(str(database), write=True), pytest.raises(InputError, match="another program"):
        add(job())


@pytest.mark.parametrize("first_run", [True, False])
def test_a_run_killed_half_way_changes_nothing(add, database, write, first_run):
    if not first_run:
        add(job())
    before = {} if first_run else stored(database)
    # More than SQLite's cache holds, so that the file itself has been written to.
    many = write(history(job(n, JobBatchName="x" * 900) for n in range(4000)), "many")
    program = support.ROOT / "tests/condor/programs/killed_at_commit.py"
    outcome = support.run([sys.executable, program, "usage", many, "--db", database])
    assert outcome.status == -9
    assert database.stat().st_size > 1 << 20
    assert stored(database) == before
    add(job(1), job(2))
    assert stored(database)["ada"][0] == 2
