import itertools

import pytest

from pypilot_apps.condor import ledger
from tests.condor.made_up import FORMS, NOON, counts_and_seconds, history, job, summarise, total


@pytest.mark.parametrize(
    ("changes", "seconds"),
    [
        ({}, [100, 100, 60]),
        ({"CumulativeSuspensionTime": 9}, [91, 91, 60]),
        ({"RequestCpus": 2}, [100, 200, 60]),
        ({"RequestCpus": 2, "CpusProvisioned": 4}, [100, 400, 60]),
        ({"RequestCpus": 8, "JobUniverse": 11, "MaxHosts": 4}, [100, 3200, 60]),
        ({"RequestCpus": 8, "JobUniverse": 5, "MaxHosts": 4}, [100, 800, 60]),
        ({"RequestCpus": None}, [100, 100, 60]),
        ({"RemoteWallClockTime": 70.25}, [70.25, 70.25, 60]),
        ({"RemoteWallClockTime": 1000.0}, [1000, 1000, 60]),
        ({"CompletionDate": 0}, [100, 100, 60]),
        ({"JobCurrentStartDate": None}, [100, 100, None]),
        ({"RemoteWallClockTime": None, "CumulativeSuspensionTime": 9}, [None, None, 60]),
        ({"RemoteWallClockTime": None, "NumJobStarts": 0, "JobStatus": 3}, [0, 0, 0]),
        ({"JobStatus": None}, [100, 100, None]),
        ({"CompletionDate": None, "EnteredCurrentStatus": None}, [100, 100, None]),
        ({"JobLastStartDate": NOON - 500}, [100, 100, 60]),
        ({"JobStatus": 3, "CompletionDate": 0}, [100, 100, 0]),
        ({"JobStatus": 3, "CompletionDate": None}, [100, 100, 0]),
        ({"JobStatus": 3, "QDate": NOON - 90, "JobFinishedHookDone": NOON + 10}, [100, 100, 0]),
    ],
)
def test_seconds(write, changes, seconds):
    *figures, suspect = counts_and_seconds(total(write(history([job(**changes)]))))
    assert (figures[3:], suspect) == (seconds, 0)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"RemoteWallClockTime": -5.0}, "RemoteWallClockTime is negative (-5)"),
        ({"CumulativeSuspensionTime": 101}, "negative running time"),
        ({"JobCurrentStartDate": NOON + 1}, "negative charged time"),
        ({"QDate": NOON + 1}, "negative lifetime"),
        (
            {"RemoteWallClockTime": 1001.0},
            "RemoteWallClockTime of 1001 s is longer than the 1000 s",
        ),
        ({"JobCurrentStartDate": NOON - 2000}, "charged time of 2000 s is longer"),
        ({"JobStatus": 3, "CompletionDate": 0, "QDate": NOON - 9}, "longer than the 9 s"),
        ({"CompletionDate": 10**30}, "CompletionDate is impossibly large"),
        ({"QDate": "yesterday"}, "QDate is not a plain number"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_suspect_is_explained_and_adds_no_time(write, changes, reason):
    summary, _ = summarise(write(history([job(1), job(2, **changes)])), by="day")
    assert reason in summary.suspects[job(2)["GlobalJobId"]]
    figures = counts_and_seconds(summary.total())
    assert (figures[0], figures[3:]) == (2, [100, 100, 60, 1])


@pytest.mark.parametrize(
    ("by", "groups"),
    [
        ("owner", {"ada": 2, "bob": 1}),
        ("day", {"2026-02-28": 1, "2026-03-01": 2}),
        ("month", {"2026-02": 1, "2026-03": 2}),
        ("schedd", {"s@other.example.org": 1, "submit.example.org": 2}),
        ("host", {"(unknown)": 1, "node7.example.org": 2}),
    ],
)
def test_groups(write, by, groups):
    midnight = NOON - 43200
    ads = [
        job(1, GlobalJobId="s@other.example.org#1.0#5", LastRemoteHost="s@g@node7.example.org"),
        job(1, Owner=None, User="bob@example.org", CompletionDate=midnight),
        job(
            2, JobStatus=3, CompletionDate=0, EnteredCurrentStatus=midnight - 1, LastRemoteHost=None
        ),
    ]
    summary, _ = summarise(write(history(ads)), by=by)
    assert {name: figures["jobs"] for name, figures in summary.groups().items()} == groups


@pytest.mark.parametrize("rows_in_memory", [0, 1000])
def test_the_latest_ad_wins_in_any_order(write, monkeypatch, rows_in_memory):
    monkeypatch.setattr(ledger, "ROWS_IN_MEMORY", rows_in_memory)
    ads = [
        job(JobStatus=5, EnteredCurrentStatus=NOON + 5, RemoteWallClockTime=500.0),
        job(EnteredCurrentStatus=NOON - 5, RemoteWallClockTime=400.0),
        job(RequestCpus=None),
        job(RequestCpus=2),
    ]
    paths = [write(history([ad]), str(number)) for number, ad in enumerate(ads)]
    for order in itertools.permutations(paths):
        assert counts_and_seconds(total(*order, processes=4)) == [1, 0, 0, 100, 200, 60, 0]


@pytest.mark.parametrize(
    ("changes", "restarted"),
    [
        ({}, None),
        ({"NumShadowStarts": 2}, None),
        ({"NumShadowStarts": 1}, 0),
        ({"RemoteWallClockTime": 61}, 0),
    ],
)
def test_restarts_without_their_count(write, changes, restarted):
    assert total(write(history([job(NumJobStarts=None, **changes)])))["restarted"] == restarted


def routed_pair(original=1, copy=2, schedd="ce", copys_schedd="ce", queued=NOON - 990, **changes):
    """The copy has two cores, which tells it from the original."""
    return [
        job(original, GlobalJobId=f"{schedd}#{original}.0#1", RoutedToJobId=f"{copy}.0"),
        job(
            copy,
            GlobalJobId=f"{copys_schedd}#{copy}.0#2",
            RoutedFromJobId=f"{original}.0",
            **{"QDate": queued, "RequestCpus": 2} | changes,
        ),
    ]


LATER = {"CompletionDate": NOON + 9000, "JobCurrentStartDate": NOON + 8900}


@pytest.mark.parametrize(
    ("ads", "jobs", "core_seconds"),
    [
        (routed_pair(), 1, 200),
        (routed_pair(copys_schedd="batch"), 1, 200),
        (routed_pair(copy=1, copys_schedd="batch"), 1, 200),
        (routed_pair()[:1], 1, 100),
        (routed_pair()[1:], 1, 200),
        (routed_pair(JobStatus=2), 1, 100),
        ([*routed_pair(RoutedToJobId="3.0"), routed_pair(2, 3, RequestCpus=4)[1]], 1, 400),
        ([*routed_pair(), *routed_pair(schedd="far", copys_schedd="far")], 2, 400),
        ([*routed_pair(), routed_pair(schedd="far")[0]], 2, 300),
        ([job(1), routed_pair()[1]], 2, 300),
        (routed_pair(copys_schedd="far", Owner="bob"), 2, 300),
        (routed_pair(copys_schedd="far", queued=NOON + 8000, **LATER), 2, 300),
    ],
)
@pytest.mark.parametrize("rows_in_memory", [0, 1000])
def test_a_routed_job_counts_once(write, monkeypatch, rows_in_memory, ads, jobs, core_seconds):
    monkeypatch.setattr(ledger, "ROWS_IN_MEMORY", rows_in_memory)
    figures = total(write(history(ads[::-1])), write(FORMS["json"](ads), "again"), processes=3)
    assert (figures["jobs"], figures["core_seconds"]) == (jobs, core_seconds)
