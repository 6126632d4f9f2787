import json
import os
import re
import shlex
import shutil
import signal
import sys

import psutil
import pytest

from pypilot.journal import Journal, JournalError, JournalReader, Task
from pypilot_apps.steward.records import Record
from tests import support
from tests.measure.processes import eventually, gone, pids_in
from tests.steward.conftest import PROGRAMS, STEWARD, script

CHAIN = """
    [[task]]
    name = "copy"
    sweep = { x = ["a", "b"] }
    command = ["cp", "in/{x}", "out/{x}"]
    inputs = ["in/{x}"]
    outputs = ["out/{x}"]

    [[task]]
    name = "merge"
    command = ["sh", "-c", "cat out/* >> total"]
    inputs = ["out/*"]
    outputs = ["total"]
"""


@pytest.mark.parametrize("ranks", [pytest.param(None, marks=pytest.mark.long), 3])
def test_the_example_runs_as_the_docs_say(tmp_path, ranks):
    page = (support.ROOT / "docs" / "steward.md").read_text()
    commands = re.findall(r"^\$ (.*steward .*campaign\.toml.*)", page, re.MULTILINE)
    assert commands[:2] == [
        "steward run campaign.toml -j 2",
        "mpiexec -n 3 steward run campaign.toml",
    ]
    here = shutil.copytree(support.ROOT / "examples" / "campaign", tmp_path / "campaign")
    outcome = support.run(shlex.split(commands[bool(ranks)]), cwd=here)
    assert outcome.status == 1
    status = support.run(shlex.split(commands[2]), cwd=here)
    assert status.stdout.startswith("10 done, 1 failed") and status.stdout in page
    assert all(line in outcome.stderr for line in status.stdout.splitlines())
    assert (here / "archive" / "total.txt").read_text() in page


def test_values_reach_the_command_as_one_argument_in_a_logged_run(folder):
    values = ["two words", ' it\'s "quoted" ', "a; touch b", "$HOME `id`", "*", "{v}", "é\nü"]
    folder.write(f"""
        [[task]]
        name = "echo"
        sweep = {{ v = {json.dumps(values)} }}
        command = ["sh", "-c", 'printf "%s:%s" $# "$1"', "sh", "{{v}}"]
        stdout = "out/{{v}}"
    """).run("-pisvc=c", ranks=2)
    assert folder.files() == {f"out/{value}": f"1:{value}" for value in values}
    assert "write" in (folder.path.parent / "pilot.log").read_text()


def test_failures_are_retried_and_listed_and_the_rest_go_on(folder):
    (folder / "stale").write_text("left by an earlier run")
    outcome = folder.write(
        script("flaky", "test -e tried || { touch tried; exit 1; }", "retries = 1")
        + script("bad", "seq 9 >&2; exit 3", 'retries = 2\noutputs = ["x"]')
        + script("child", "touch y", 'inputs = ["x"]\noutputs = ["y"]')
        + script("grandchild", "true", 'inputs = ["y"]')
        + script("lazy", "true", 'outputs = ["stale"]')
        + script("invalid", "touch z", 'outputs = ["z"]\nvalidate = ["test", "-s", "z"]')
        + script("slow", "sleep 99", "limits = { time = 0.1 }")
        + script("large", "seq 9999 > big", 'outputs = ["big"]\nlimits = { disk = "1K" }')
        + '[[task]]\nname = "absent"\ncommand = ["./absent"]'
    ).run("--overwrite", status=1, ranks=3)
    assert (
        "failed: bad: exited with status 3\n    5\n    6\n    7\n    8\n    9\n" in outcome.stderr
    )
    assert folder.outcomes("flaky") == ["failed", "done"]
    assert folder.outcomes("bad") == ["failed"] * 3
    assert folder.outcomes("slow") == ["time"]
    status = json.loads(support.run([STEWARD, "status", folder.plan, "--json"]).stdout)
    assert [status[state] for state in ("done", "failed", "skipped", "waiting")] == [1, 6, 2, 0]
    assert {failure["task"]: failure["error"] for failure in status["failures"]} == {
        "bad": "exited with status 3",
        "lazy": "did not make stale",
        "invalid": "validation exited with status 1",
        "slow": "went over its time limit",
        "large": "went over its disk limit",
        "absent": "./absent: No such file or directory",
    }


def test_running_again_does_only_what_changed(folder):
    (folder / "in").mkdir()
    for name in "abc":
        (folder / f"in/{name}").write_text(name)
    assert folder.write(CHAIN).status()["waiting"] == 3
    folder.run_here()
    copy = next(attempt for attempt in folder.attempts() if attempt.name == "copy")
    assert (copy.extra["input_bytes"], copy.extra["output_bytes"]) == (1, 1)
    assert copy.host and copy.wall_seconds > 0 and copy.peak_memory_bytes > 0
    assert folder.run_here() == []
    (folder / "in/a").write_text("A")
    assert folder.status()["waiting"] == 2
    assert folder.run_here() == ["copy[x=a]", "merge"]
    (folder / "out/b").write_text("")
    folder.write(CHAIN.replace('["a", "b"]', '["c", "b", "a"]'))
    assert folder.run_here() == ["copy[x=b]", "copy[x=c]", "merge"]
    assert (folder / "total").read_text() == "Abc"
    folder.write(CHAIN.replace('["a", "b"]', '["c", "b", "a"]').replace("cat ", "cat -u "))
    assert folder.run_here() == ["merge"]


def test_a_checkpoint_uses_no_retry_and_keeps_the_output(folder):
    text = "trap ': > big; exit 85' TERM; touch big; echo step >> out; case $(wc -l < out) in "
    text += "1) exit 85;; 2) seq 9999 > big; sleep 99 & wait;; esac"
    folder.write(script("long", text, 'outputs = ["out", "big"]\nlimits.disk = "20K"')).run_here()
    assert folder.outcomes("long") == ["checkpointed", "checkpointed", "done"]
    assert (folder / "out").read_text() == "step\n" * 3


def test_what_fails_validation_is_not_continued(folder):
    text = "test -e out || { echo first > out; exit 85; }; echo second >> out"
    check = 'validate = ["sh", "-c", "test -e seen || { touch seen; exit 1; }"]'
    folder.write(script("a", text, f'outputs = ["out"]\nretries = 1\n{check}')).run_here()
    assert folder.outcomes("a") == ["checkpointed", "failed", "checkpointed", "done"]
    assert (folder / "out").read_text() == "first\nsecond\n"


@pytest.mark.long
def test_max_time_stops_cleanly_and_the_next_run_goes_on(folder):
    text = "trap 'exit 85' TERM; echo step >> out; test -e go || { sleep 99 & wait; }"
    folder.write(
        script("saves", text, 'outputs = ["out"]')
        + script("deaf", "trap '' TERM; test -e go || sleep 99")
        + script("after", "true", 'inputs = ["out"]')
    ).run("--max-time", "8s", status=85, ranks=3)
    assert sorted(a.outcome for a in folder.attempts()) == ["checkpointed", "interrupted"]
    assert folder.status()["waiting"] == 3
    (folder / "go").touch()
    assert folder.run_here() == ["after", "deaf", "saves"]
    assert (folder / "out").read_text() == "step\n" * 2


@pytest.mark.parametrize(
    ("ranks", "number"), [(None, signal.SIGINT), (None, signal.SIGTERM), (3, signal.SIGTERM)]
)
def test_a_signal_lets_tasks_checkpoint_and_passes_nothing_half_done(folder, ranks, number):
    text = "trap 'exit {}' TERM; echo step >> {}; "
    text += "test -e go || {{ sleep 99 & echo $! >> pids; wait; }}"
    folder.write(
        script("saves", text.format(85, "saved"), 'outputs = ["saved"]')
        + script("gives up", text.format(0, "half"), 'outputs = ["half"]')
    )
    job = folder.start(ranks=ranks, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    pids = pids_in(folder / "pids", 2 if ranks else 1)
    # Commands are children of a keeper, and that of a rank.
    for rank in [psutil.Process(pid).parent().parent().parent() for pid in pids]:
        rank.send_signal(number)
    outcome = support.finish(job)
    assert outcome.status == 128 + number and f"stopped for {number.name}" in outcome.stderr
    assert gone(pids) and folder.status()["waiting"] == 2
    (folder / "go").touch()
    folder.run_here()
    assert [(folder / name).read_text() for name in ("saved", "half")] == ["step\n" * 2, "step\n"]


def test_endless_checkpoints_end_or_are_reported(folder, capsys):
    # A try that began over its limit could be stopped before it had set its trap.
    large = "trap ': > big; exit 85' TERM; seq 999 > big; while :; do sleep 0.01; done"
    folder.write(
        script("large", large, 'outputs = ["big"]\nlimits = { disk = "1K" }')
        + script("many", "echo >> count; test $(wc -l < count) -gt 100 || exit 85")
    ).run_here(status=1, jobs=2)
    stderr = capsys.readouterr().err
    assert folder.outcomes("large") == ["checkpointed"] * 9 + ["disk"]
    assert "large: went over its disk limit 10 times in a row" in stderr
    assert "many has exited with status 85 100 times" in stderr
    assert folder.status()["done"] == 1


def test_an_output_that_a_background_process_did_not_finish_fails(folder, capsys):
    text = "exec > out; echo half; sleep 99 &"
    folder.write(script("a", text, 'outputs = ["out"]\nlimits = { grace = 0.05 }'))
    folder.run_here(status=1)
    assert "was still writing out" in capsys.readouterr().err


def test_auto_memory_starts_small_and_retries_at_the_limit(folder):
    # A second try uses nothing, so only the first can teach what the task may need.
    program = PROGRAMS / "use_memory.py"
    folder.write(f"""
        [limits]
        memory = "400M"
        [[task]]
        name = "grow"
        sweep = {{ size = [20, 1, 2, 80] }}
        command = ["{sys.executable}", "-S", "{program}", "{{size}}", "used-{{size}}"]
        validate = ["{sys.executable}", "-S", "{program}", "40", "checked-{{size}}"]
        limits = {{ memory = "auto" }}
    """).run_here()
    tries = [(a.outcome, a.extra["limits"]["memory"]) for a in folder.attempts()]
    first = folder.attempts()[0].peak_memory_bytes
    assert tries[:2] == [("done", 400 * 2**20), ("done", first)]
    assert tries[-2][0] == "memory" and tries[-2][1] <= first
    assert tries[-1] == ("done", 400 * 2**20)
    with JournalReader(folder / "plan.db") as reader:
        learnt = Record.of(reader.find(["grow[size=80]"])["grow[size=80]"]).peak_memory_bytes
    assert learnt == folder.attempts()[-2].peak_memory_bytes > first


@pytest.mark.long
def test_while_it_runs_and_after_kill_9(folder, capsys):
    text = "echo half > out; test -e go || { sleep 99 & echo $! >> pids; echo $$ >> pids; wait; }"
    folder.write(
        script(
            "hangs", f"{text}; echo ${{PMI_RANK}}${{PMIX_RANK}}whole >> out", 'outputs = ["out"]'
        )
        + script("quick", "true")
        + script("after", "true", 'inputs = ["out"]')
    )
    job = folder.start(ranks=3)
    try:
        pids = pids_in(folder / "pids", 2)
        expected = {"done": 1, "running": 1, "waiting": 1}
        eventually(lambda: expected.items() <= folder.status().items())
        folder.run_here(status=1)
        assert "in use by another job" in capsys.readouterr().err
    finally:
        job.kill()
        support.finish(job)
    eventually(lambda: gone(pids) and folder.status()["waiting"] == 2)
    (folder / "go").touch()
    assert folder.rerun(ranks=2) == ["after", "hangs"]
    assert (folder / "out").read_text() == "half\nwhole\n"


def test_a_bad_plan_is_reported_once_and_nothing_runs(folder):
    plan = script("a", "touch ran") + script("b", "true", 'inputs = ["nothing"]')
    assert folder.write(plan).run(status=1, ranks=3).stderr.count("plan.toml, line 8") == 1
    assert os.listdir(folder.path) == ["plan.toml"]


@pytest.mark.parametrize("message", ["journal of a farm", "format 3"])
def test_a_foreign_or_newer_journal_is_refused(folder, capsys, message):
    with Journal(folder / "plan.db") as journal:
        journal.put(Task("key", "name", "done"))
        if message == "format 3":
            journal.set_note("steward format", 3)
    folder.write(script("a", "true")).run_here(status=1)
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    "result",
    [b"[" * 200_000, b'[1, 1, false, [["a", 1]]]', b'[1, 1, false, [], 0, "x"]'],
    ids=["deep", "size", "seconds"],
)
def test_a_damaged_record_is_named(result):
    with pytest.raises(JournalError, match="record of walk is damaged"):
        Record.of(Task("walk", "walk", "done", result=result))
