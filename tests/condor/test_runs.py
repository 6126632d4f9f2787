"""Epoch files, evictions and their plot."""

import itertools

import pytest

from pypilot_apps.common.errors import InputError
from pypilot_apps.condor import plot
from pypilot_apps.condor.accounting import Usage
from pypilot_apps.condor.lengths import ByLength
from tests.condor.made_up import NOON, history, job, lines, read_jobs, total

EVICTIONS = ("runs", "evictions", "lost_seconds", "eviction_rate")


def epoch(run, began, seconds, before, **changes):
    """The ad that a shadow writes when a run ends, with `before` seconds of earlier runs."""
    ad = {
        "ActivationDuration": seconds,
        "CompletionDate": None,
        "EnteredCurrentStatus": began,
        "EpochWriteDate": began + seconds + 1,
        "JobCurrentStartDate": began,
        "JobStatus": 2,
        "NumJobStarts": run,
        "NumShadowStarts": run,
        "RemoteWallClockTime": float(before),
    }
    return f"{lines(job(**ad | changes))}*** EPOCH ClusterId=1 ProcId=0 RunInstanceId={run - 1}\n"


@pytest.mark.parametrize("changes", [{}, {"EpochWriteDate": None}])
def test_epoch_ads_alone_give_every_runs_time(write, changes):
    runs = [(1, NOON - 900, 300, 0), (2, NOON - 500, 200, 300), (3, NOON - 100, 3600, 500)]
    ads = [epoch(*run, **changes) for run in runs]
    assert total(write(ads[0]))["running_seconds"] == 300
    for order in itertools.permutations(ads):
        figures = total(write("".join(order)), processes=2)
        assert (figures["jobs"], figures["running_seconds"], figures["suspect"]) == (1, 4100, 0)
        assert [figures[name] for name in EVICTIONS] == [3, 2, 500, 0.6667]


@pytest.mark.parametrize(
    ("before", "changes", "seconds"),
    [
        (300, {"ActivationDuration": None}, 3901),
        (300, {"EpochWriteDate": NOON + 2}, 302),  # the duration is still the earlier run's
        (300, {"EpochWriteDate": None, "ServerTime": NOON + 2, "QDate": 1}, 300),  # condor_q
        (3900, {}, 3900),  # a total that has this run in it
    ],
)
def test_no_run_counts_twice(write, before, changes, seconds):
    assert total(write(epoch(2, NOON, 3600, before, **changes)))["running_seconds"] == seconds


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, [1, 0, 0, 0]),
        ({"NumJobStarts": 3}, [3, 2, 40, 0.6667]),
        ({"NumJobStarts": None, "NumShadowStarts": 2}, [2, 1, 40, 0.5]),
        ({"NumJobStarts": 2, "CommittedTime": 90}, [2, 1, 10, 0.5]),  # a checkpoint
        ({"NumJobStarts": 2, "NumJobCompletions": 2}, [2, 0, 0, 0]),  # a retry
        ({"NumJobStarts": 2, "JobStatus": 3, "LastRemoteWallClockTime": 30}, [2, 1, 70, 0.5]),
        ({"NumJobStarts": 0, "JobStatus": 3, "RemoteWallClockTime": 0}, [0, 0, 0, 0]),
        ({"NumJobStarts": 2, "RemoteWallClockTime": -1}, [0, 0, 0, 0]),  # a suspect
    ],
)
def test_evictions(write, changes, expected):
    figures = total(write(history([job(**changes)])))
    assert [figures[name] for name in EVICTIONS] == expected


def drawn(path):
    by_length = ByLength("owner")
    for jobs in read_jobs(path)[0]:
        by_length.add(Usage(jobs))
    return plot.draw(by_length, "owner")


def test_the_plot_has_each_groups_losses_by_job_length(write):
    longer = {"Owner": "bob", "JobCurrentStartDate": NOON - 100, "RemoteWallClockTime": 400}
    ads = [job(1, NumJobStarts=2), job(2, RemoteWallClockTime=60), job(3, **longer, NumJobStarts=4)]
    rates, shares = drawn(write(history(ads))).axes
    assert [line.get_label().strip() for line in rates.lines] == ["all jobs", "bob", "ada"]
    assert list(rates.lines[0].get_ydata()) == [1 / 3, 3 / 4]
    assert list(shares.lines[0].get_ydata()) == [40 / 160, 300 / 400]
    assert [label.get_text().split()[-1] for label in shares.get_xticklabels()] == ["2", "1"]


def test_a_plot_that_cannot_be_made_is_explained(write, tmp_path):
    with pytest.raises(InputError, match="nothing to plot"):
        drawn(write(history([job(JobStatus=3)])))
    with pytest.raises(InputError, match="cannot write the plot"):
        plot.save(drawn(write(history([job()]))), str(tmp_path / "absent/plot.svg"))
