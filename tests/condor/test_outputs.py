import csv
import io
import json

import pytest
from lxml import etree

from pypilot_apps.condor import tables
from pypilot_apps.condor.accounting import Usage
from pypilot_apps.condor.usage_records import usage_records
from tests.condor.made_up import FORMS, Expression, history, job, read_jobs, summarise

NAMES = {"u": "http://schema.ogf.org/urf/2003/09/urf"}
AWKWARD = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "TOTAL", "a,'b\"", "\t=1", "x\n\x1b[2J", "<&]]>"]


@pytest.fixture
def awkward(write):
    ads = [job(n, Owner=owner, GlobalJobId=f"{owner}#{n}.0#1") for n, owner in enumerate(AWKWARD)]
    return write(FORMS["jsonl"](ads))


@pytest.fixture(scope="module")
def schema(data):
    folder = data / "condor/usage-record"
    document = etree.parse(folder / "urf.xsd")
    signature = (folder / "xmldsig-core-schema.xsd").as_uri()
    document.find("{*}import").set("schemaLocation", signature)
    return etree.XMLSchema(document)


def records(path):
    batches, _ = read_jobs(path)
    return etree.fromstring("".join(usage_records(map(Usage, batches))).encode())


def texts(document, path):
    return document.xpath(f"//u:{path}/text()", namespaces=NAMES)


def test_table(write):
    summary, _ = summarise(write(history([job(1), job(2, Owner="bob", RemoteWallClockTime=-1)])))
    assert tables.as_table(summary).splitlines() == [
        "owner  jobs  removed  restarted  running_seconds  core_seconds  charged_seconds  suspect"
        "  runs  evictions  lost_seconds  eviction_rate",
        "ada       1        0          0              100           100               60        0"
        "     1          0             0              0",
        "bob       1        0          0                0             0                0        1"
        "     0          0             0              0",
        "TOTAL     2        0          0              100           100               60        1"
        "     1          0             0              0",
        "",
        "SUSPECT (kept out of the seconds)",
        "submit.example.org#2.0#1772365400: RemoteWallClockTime is negative (-1)",
    ]
    [suspect] = json.loads(tables.as_json(summary))["suspects"]
    assert suspect == {
        "job": job(2)["GlobalJobId"],
        "reason": "RemoteWallClockTime is negative (-1)",
    }


def test_text_stays_text(awkward):
    summary, _ = summarise(awkward)
    assert list(json.loads(tables.as_json(summary))["groups"]) == sorted(AWKWARD)
    table = tables.as_table(summary).splitlines()
    assert len(table) == len(AWKWARD) + 2
    assert all(map(str.isprintable, table))
    _, *names, last = (row[0] for row in csv.reader(io.StringIO(tables.as_csv(summary))))
    assert last == "TOTAL"
    assert set(names) == {
        *("'=1+1", "'+1", "'-1", "'@SUM(A1)", "' =1", "'TOTAL"),
        *("a,'b\"", "\\t=1", "x\\n\\x1b[2J", "<&]]>"),
    }


def test_real_usage_records_are_valid(data, schema):
    document = records(data / "condor/history/history")
    schema.assertValid(document)
    assert sorted(texts(document, "Status")) == ["aborted"] * 4 + ["completed"] * 27
    assert sum(map(int, texts(document, "Charge"))) == 90
    assert sum(int(text[2:-1]) for text in texts(document, "TimeDuration")) == 112


def test_awkward_usage_records_are_valid(awkward, write, schema):
    document = records(awkward)
    schema.assertValid(document)
    assert texts(document, "LocalUserId") == [name.replace("\x1b", "\ufffd") for name in AWKWARD]
    ads = [
        job(1, LastRemoteHost="slot1@a.example.org", RequestCpus=0, RemoteUserCpu=1e-7),
        job(2, LastRemoteHost="slot1@under_score", RemoteSysCpu=-1.0, RemoteUserCpu=1e300),
        {"GlobalJobId": "bare", "JobStatus": 1},
        job(4, RemoteWallClockTime=-1.0),
    ]
    document = records(write(history(ads)))
    schema.assertValid(document)
    assert texts(document, "Resource") == ["a.example.org", "under_score"]
    assert texts(document, "Status") == ["completed", "completed", "queued"]
    assert texts(document, "EndTime") == ["2026-03-01T12:00:00Z"] * 2


def test_a_usage_record_leaves_out_what_is_not_known(write, schema):
    ads = [job(RemoteWallClockTime=None, JobCurrentStartDate=None, RequestCpus=Expression("4 * 2"))]
    document = records(write(history(ads)))
    schema.assertValid(document)
    assert texts(document, "Status") == ["completed"]
    for element in ("WallDuration", "TimeDuration", "Charge", "Processors"):
        assert texts(document, element) == []


def test_cpu_time_covers_the_same_runs_as_wall_time(write, schema):
    last = {"RemoteUserCpu": 50.0, "RemoteSysCpu": 5.0}
    all_runs = {"CumulativeRemoteUserCpu": 80.0, "CumulativeRemoteSysCpu": 8.0}
    ads = [
        job(1, **last, JobUniverse=11, MaxHosts=4),
        job(2, **last, **all_runs, NumJobStarts=2),
        job(3, **last, NumJobStarts=2),
    ]
    document = records(write(history(ads)))
    schema.assertValid(document)
    assert texts(document, "WallDuration") == ["PT100S"] * 3
    assert texts(document, "CpuDuration") == ["PT50S", "PT5S", "PT80S", "PT8S"]
    assert texts(document, "NodeCount") == ["4"]
