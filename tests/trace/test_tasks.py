"""The tasks of farms and of steward, from their recording to the page."""

import io
import json
import re
import signal
import sys
import time
from pathlib import Path

import pytest

from pypilot._api.task_log import TaskAttempt, TaskLog
from pypilot._trace.analyse.findings import analyse, findings
from pypilot._trace.render.perfetto import write_events
from pypilot._trace.render.summary import render_summary
from tests import support
from tests.trace.story import straggler

SWEEP = [sys.executable, Path(__file__).with_name("programs") / "sweep.py", "-pisvc=j"]


def counts(found):
    return [found["tasks"][name] for name in ("count", "done", "failed", "retried", "reused")]


@pytest.mark.parametrize("ranks", [None, 3])
def test_a_farm_records_every_attempt_and_then_every_reuse(tmp_path, ranks):
    assert support.run([*SWEEP, "journal"], ranks=ranks, cwd=tmp_path).stdout == "19\n"
    analysis = analyse(tmp_path / "pilot.trace")
    found = findings(analysis)
    assert counts(found) == [20, 19, 1, 3, 0]
    assert sorted(int(a.input) for a in analysis.tasks.attempts) == sorted([*range(20), 5, 13, 13])
    assert found["ending"]["text"] == "The program finished, but 1 task failed"
    (failure,) = found["tasks"]["failures"]
    assert (failure["input"], failure["attempt"]) == ("13", 3)
    assert failure["error"] == "ValueError: sample 13 is singular"
    assert next(row for row in found["tasks"]["slowest"] if row["input"] == "7")["seconds"] >= 0.6
    assert found["processes"][0]["waiting_seconds"] > 0.3

    assert support.run([*SWEEP, "journal", "raise"], ranks=ranks, cwd=tmp_path).status == 1
    found = findings(analyse(tmp_path / "pilot.trace"))
    assert counts(found) == [20, 0, 1, 2, 19]
    assert found["ending"]["state"] == "failed"
    assert found["ending"]["cause"] == "KeyError: 'in the block'"


@pytest.mark.parametrize(
    ("ranks", "kind", "total", "rest"),
    [(None, "generator", "at least 9", ""), (2, "list", "100", ", 91 not run")],
)
def test_an_early_stop_is_counted(tmp_path, ranks, kind, total, rest):
    command = [sys.executable, SWEEP[1].with_name("stopped_sweep.py"), kind, "-pisvc=j"]
    assert support.run(command, ranks=ranks, cwd=tmp_path).status == 0
    found = findings(analyse(tmp_path / "pilot.trace"))
    assert found["ending"]["text"].endswith(f"; 8 of {total} tasks ran")
    assert found["tasks"]["failures"] == []
    assert f"{total} tasks (8 done, 1 unfinished{rest}" in render_summary(found)
    # The first task may have ended before there was another to compare it with.
    later = [row for row in found["tasks"]["slowest"] if row["index"]]
    assert later and all(f"'key 70': {min(row['index'], 8)}" in row["call"] for row in later)
    assert all(len(row["call"]) < 80 for row in later)


@pytest.mark.long
def test_each_of_many_tiny_tasks_is_recorded_once(tmp_path):
    assert support.run([*SWEEP, "map"], ranks=3, cwd=tmp_path).status == 0
    attempts = analyse(tmp_path / "pilot.trace").tasks.attempts
    assert sorted(int(a.input) for a in attempts if a.function == "abs") == list(range(3000))


@pytest.mark.long
def test_ctrl_c_names_the_task_that_hangs(tmp_path):
    job = support.start([*SWEEP, "hang"], cwd=tmp_path)

    def running():
        return [
            row["text"] for row in findings(analyse(tmp_path / "pilot.trace"))["ending"]["busy"]
        ]

    try:
        assert support.eventually((tmp_path / "hanging").exists, 30)
        assert support.eventually(lambda: "fit(7) for" in "".join(running()), 30)
    finally:
        job.send_signal(signal.SIGINT)
        support.finish(job)
    assert analyse(tmp_path / "pilot.trace").ending.state == "interrupted"
    assert running()[0].startswith("worker 1 has been on fit(7) for ")


@pytest.mark.parametrize("ranks", [None, 2])
@pytest.mark.long
def test_steward_records_its_tasks(tmp_path, ranks):
    (tmp_path / "plan.toml").write_text(
        """
        [[task]]
        name = "check"
        command = ["test", "{n}", "!=", "2"]
        sweep = {n = [1, 2, 3]}
        retries = 1
        """
    )
    for expected in ([3, 2, 1, 1, 0], [3, 0, 1, 1, 2]):
        command = [support.BIN / "steward", "run", "plan.toml", "-pisvc=j"]
        outcome = support.run(command, ranks=ranks, cwd=tmp_path)
        found = findings(analyse(tmp_path / "pilot.trace"))
        assert counts(found) == expected, outcome.stderr
        (failure,) = found["tasks"]["failures"]
        assert [failure[key] for key in ("function", "input", "worker")] == [
            "check",
            "n=2",
            "worker 1",
        ]


def test_a_campaign_that_stops_early_says_how_far_it_came(tmp_path):
    # The first try fails, and the signal comes before the second has ended.
    (tmp_path / "plan.toml").write_text(
        """
        [[task]]
        name = "t"
        command = ["sh", "-c", "mkdir tried && exit 1; touch again; sleep 60"]
        sweep = {n = [1, 2, 3]}
        retries = 1
        """
    )
    run = support.start([support.BIN / "steward", "run", "plan.toml", "-pisvc=j"], cwd=tmp_path)
    support.eventually((tmp_path / "again").exists)
    run.send_signal(signal.SIGTERM)
    assert support.finish(run).status == 143
    assert counts(findings(analyse(tmp_path / "pilot.trace")))[:3] == [3, 0, 0]


@pytest.mark.parametrize("clock_error", [-3600, 3600])
def test_attempts_lie_between_order_and_answer_whatever_the_workers_clock(clock_error):
    entries = []
    log = TaskLog(lambda _, now, **fields: entries.append({"time": now, **fields}), ["w"])
    log.began("w", 0, "f", "x" * 10**6)
    time.sleep(0.02)
    log.ended(
        "w", [TaskAttempt(n, "f", "", "done", time.time() + clock_error, 0.01) for n in (0, 1)]
    )
    _, began, ended = entries
    times = [
        began["time"],
        *(moment for row in ended["attempts"] for moment in row[3:5]),
        ended["time"],
    ]
    assert times == sorted(times)
    assert times[2] - times[1] == times[4] - times[3] == 10**7
    assert len(began["task"][2]) < 1000


def test_the_summary_and_the_export_have_the_tasks(tmp_path):
    analysis = analyse(straggler(tmp_path))
    text = re.sub(" +", " ", render_summary(findings(analysis)))
    for line in [
        "3 tasks (1 done, 1 failed, 1 reused, 1 retry)",
        "fit(sample=1) 2 worker 1 it went over its time limit",
        "The slowest task, fit(sample=2), takes 80 ms, which is 80% of the run.",
        "MAIN 1 ms 1% 0",
        "worker 1 98 ms 98% 3",
    ]:
        assert line in text
    assert "Time by process" not in text
    assert "Time by process" in render_summary(findings(analysis), with_messages=True)
    write_events(analysis, file := io.StringIO())
    events = json.loads(file.getvalue())["traceEvents"]
    names = [event["name"] for event in events if event.get("cat") == "task"]
    assert names == ["fit (reused)", "fit (retried)", "fit (failed)", "fit"]


def test_the_page_draws_finds_and_follows_attempts(show, tmp_path):
    viewer = show(straggler(tmp_path / "pilot.trace"))
    page = viewer.page
    assert viewer.texts("#labels button") == ["MAIN1% busy", "worker 198% busy"]
    assert [viewer.colour(1, moment) for moment in (5, 15, 90)] == ["#e69f00", "#d1303c", "#8fc4e8"]
    assert viewer.ask("timeline.marks.length") == 3
    assert not page.is_visible("#diagram")

    page.locator("#findings tr[tabindex]").click()
    assert "failed (timeout)" in viewer.text("#details")
    page.keyboard.press("m")
    assert "ValueError: <u id=x>" in viewer.texts("#details code")
    page.locator("#verdict .link").click()
    assert viewer.text("#details-heading h2") == "fit(sample=2)"
    page.keyboard.press("ArrowUp")
    assert "reused from the journal" in viewer.text("#details")
    page.mouse.click(*viewer.point(1, 5))
    assert "1 of 2" in viewer.text("#details")
    for query, matches in [("sample=1", "2 matches"), ("valueerror", "1 match")]:
        page.fill("#search", query)
        assert viewer.text("#matches") == matches

    page.check("[name=calls]")
    assert page.is_visible("#diagram")
    for tab in page.get_by_role("tab").all():
        tab.click()
