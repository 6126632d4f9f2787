"""Reports, warnings and traces of typed channels and queues, on real ranks."""

import sys
from collections import Counter
from pathlib import Path

import pytest

from pypilot._trace.format import ITEM, Outcome
from pypilot._trace.read.files import read_trace
from tests import support

PROGRAM = Path(__file__).parent / "programs" / "endings.py"
ENDINGS = {
    "both_send_first": (
        24,
        "MAIN in send(np.ndarray) on channel 'there' (MAIN -> P1), at ",
        "with outgoing.sending(value):\n      arrived = incoming.receive()",
    ),
    "never_closed": (
        24,
        "3 processes wait",
        "P1 in receive(int) on queue 'tasks', at ",
        "waits for MAIN to write\n",
        "queue 'tasks' is empty and still open, so close() it",
    ),
    "full": (
        24,
        "MAIN in send(int) on queue 'bounded'",
        "waits for P1 or P2 to read\n",
        "give it a larger capacity",
    ),
    "unread": (
        1,
        "4 items on queue 'tasks' went unread",
        "let MAIN call discard()",
        "1 message on channel 'there' (MAIN -> P1) went unread; it carries np.ndarray.",
    ),
    "never_entered": (1, "sent nothing. Use it as `with channel.sending(...):`."),
}
LONG_ENDINGS = {
    "kept_but_never_entered": (1, "sending() on queue 'tasks' sent nothing."),
    "read_after_the_block": (24, "P1 in sending(np.ndarray)", "move each read into its `with`"),
    "returns_without_closing": (24, "in receive(int) on queue 'tasks'", "but MAIN has finished"),
    "held_at_the_end": (24, "MAIN in finish() on queue 'tasks'", "cannot finish until the items"),
    "shapes_differ": (32, "P1 wrote  (3,)\n  P2 wrote  (100000,)\n"),
}


def run(*words, **options):
    return support.run([sys.executable, PROGRAM, *words], ranks=3, **options)


@pytest.mark.parametrize(
    "name", [*ENDINGS, *(pytest.param(name, marks=pytest.mark.long) for name in LONG_ENDINGS)]
)
def test_ending(name):
    status, *phrases = (ENDINGS | LONG_ENDINGS)[name]
    outcome = run(name)
    assert outcome.status == status, outcome.stderr
    assert [phrase for phrase in phrases if phrase not in outcome.stderr] == [], outcome.stderr


@pytest.mark.long
@pytest.mark.parametrize(
    "words", ["slow_but_sound", "many 100000", "many 100000 -pisvc=d"], ids=str
)
def test_a_sound_program_ends_in_silence(words):
    outcome = run(*words.split(), deadline=200)
    assert (outcome.status, outcome.stderr) == (0, "")


@pytest.mark.long
def test_a_queue_needs_no_helper_thread():
    outcome = run("many", 500, env={"MPI4PY_RC_THREAD_LEVEL": "single"})
    assert (outcome.status, outcome.stderr) == (0, "")


def test_a_discard_ends_the_readers_loops_and_is_replayed(tmp_path):
    outcome = run("first_find_ends_the_search", "-pisvc=r", cwd=tmp_path)
    assert outcome.status == 0, outcome.stderr
    trace = read_trace(tmp_path / "pilot.trace")
    assert [trace.site_of(at).call for at in range(len(trace.calls))].count("discard") == 1
    command = [sys.executable, "-m", "pypilot", "replay", "pilot.trace", "--process", "MAIN"]
    outcome = support.run(command, cwd=tmp_path)
    assert outcome.status == 0, outcome.stderr


def opened(folder):
    for words in (["summary"], ["view", "-o", "page.html"], ["export", "-o", "events.json"]):
        command = [sys.executable, "-m", "pypilot", *words, "pilot.trace"]
        outcome = support.run(command, cwd=folder)
        assert outcome.status == 0, outcome.stderr


def test_a_trace_has_the_calls_and_says_who_took_each_item(tmp_path):
    assert run("many", 40, "-pisvc=jc", cwd=tmp_path).status == 0
    trace = read_trace(tmp_path / "pilot.trace")
    queue = trace.graph.bundles[1]
    assert (queue.kind, queue.hub, queue.members, queue.capacity) == ("queue", 0, (1, 2), 2)
    done = [at for at in range(len(trace.calls)) if trace.calls.outcome[at] == Outcome.DONE]
    sites = {at: trace.site_of(at) for at in done}
    taken = [at for at, site in sites.items() if (site.call, site.bundle) == ("receive", 0)]
    items = [ITEM.unpack_from(trace.calls.preview[at].tobytes())[0] for at in taken]
    assert sorted(items) == list(range(1, 41)) and not trace.warnings
    calls = Counter((site.call, site.format) for site in sites.values())
    assert calls["send", "int"] == calls["receive", "int"] == 80
    assert calls["sending", "np.ndarray"] == calls["end_write", "np.ndarray"] == 2
    assert "\tsend\ttasks\tendings.py:" in (tmp_path / "pilot.log").read_text()


@pytest.mark.long
@pytest.mark.parametrize(
    "words", ["many 40", "never_closed", "held_at_the_end", "first_find_ends_the_search"]
)
def test_the_trace_commands_open_a_trace_with_a_queue(tmp_path, words):
    run(*words.split(), "-pisvc=j", cwd=tmp_path)
    opened(tmp_path)
