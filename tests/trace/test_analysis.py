import numpy as np
import pytest

from pypilot._trace.analyse.findings import analyse, findings
from pypilot._trace.format import Outcome
from pypilot._trace.render.summary import render_summary
from tests.trace import story as stories
from tests.trace.story import MS, Story


@pytest.fixture
def pair(tmp_path):
    return Story(tmp_path, ["MAIN", "W"], {"down": ("MAIN", "W"), "up": ("W", "MAIN")})


@pytest.fixture
def fan(tmp_path):
    channels = {"a": ("A", "MAIN"), "b": ("B", "MAIN")}
    bundles = {"any": ("selector", "MAIN", ["a", "b"]), "all": ("gatherer", "MAIN", ["a", "b"])}
    return Story(tmp_path, ["MAIN", "A", "B"], channels, bundles)


def arrows(analysis):
    """Each message's start of write and end of read, in milliseconds."""
    calls, messages = analysis.trace.calls, analysis.messages
    return [
        (calls.start[write] / MS, calls.end[read] / MS if read >= 0 else None)
        for write, read in zip(messages.write, messages.read, strict=True)
    ]


def stays(analysis):
    path, names = analysis.path, analysis.trace.graph.processes
    rows = zip(path.process, path.start, path.end, strict=True)
    return [(names[process], start / MS, end / MS) for process, start, end in rows]


def waited(analysis):
    return (analysis.waiting.time / MS).tolist()


def test_only_calls_that_moved_a_message_are_matched(pair):
    pair.call("MAIN", "write", "down", 1, 2, outcome=Outcome.FAILED)
    for start in (10, 20, 30):
        pair.call("MAIN", "write", "down", start, start + 1)
    pair.call("W", "read", "down", 0, 5, outcome=Outcome.NOTHING)
    pair.call("W", "has_data", "down", 12, 13)
    pair.call("W", "read", "down", 14, 15, outcome=Outcome.REFUSED)
    pair.call("W", "read", "down", 16, 22)
    analysis = analyse(pair.end(MAIN=40, W=40))
    assert arrows(analysis) == [(10, 15), (20, 22), (30, None)]
    assert findings(analysis)["channels"][0]["unread"] == 1


def test_a_write_that_never_returned_is_a_message_only_if_it_was_read(pair):
    pair.call("MAIN", "write", "down", 1)
    pair.call("W", "read", "down", 0, 2, size=4)
    pair.call("W", "write", "up", 3)
    analysis = analyse(pair.end())
    assert arrows(analysis) == [(1, 2)]
    assert analysis.messages.size.tolist() == [4]


def test_a_gather_has_a_message_of_its_own_size_from_each_writer(fan):
    fan.call("MAIN", "gather", "all", 0, 9, size=1010)
    fan.call("A", "write", "a", 1, 2, size=10)
    fan.call("B", "write", "b", 7, 8, size=1000)
    analysis = analyse(fan.end(MAIN=10, A=2, B=8))
    assert arrows(analysis) == [(1, 9), (7, 9)]
    assert analysis.messages.size.tolist() == [10, 1000]


def test_the_slow_worker_is_the_critical_path(tmp_path):
    analysis = analyse(stories.slow_worker(tmp_path))
    assert stays(analysis) == [("MAIN", 0, 5), ("B", 7, 97), ("MAIN", 98, 100)]
    found = findings(analysis)
    main = found["processes"][0]
    assert (main["busy_seconds"], main["waiting_seconds"]) == (0.007, 0.091)
    assert main["waited_most_for"] == "B"
    assert found["longest_waits"][0]["at"] == "story.py:21"
    stretch = found["critical_path"]["stretches"][0]
    assert (stretch["process"], stretch["seconds"]) == ("B", 0.09)
    assert (stretch["after"], stretch["before"]) == ("story.py:10", "story.py:12")


def test_a_message_that_was_there_already_is_not_on_the_path(pair):
    pair.call("W", "write", "up", 1, 2)
    pair.call("MAIN", "read", "up", 50, 51)
    analysis = analyse(pair.end(MAIN=60, W=2))
    assert stays(analysis) == [("MAIN", 0, 60)]
    assert waited(analysis) == [0, 0]


@pytest.mark.parametrize(("size", "wait"), [(4096, 0), (4097, 49)])
def test_only_a_large_write_waits_for_its_reader(pair, size, wait):
    pair.call("MAIN", "write", "down", 1, 52, size=size)
    pair.call("W", "read", "down", 50, 52, size=size)
    analysis = analyse(pair.end(MAIN=60, W=53))
    assert waited(analysis) == [wait, 0]
    assert ("W" in [name for name, *_ in stays(analysis)]) == bool(wait)


def test_a_write_to_a_full_channel_waits_for_room(pair):
    for number in range(64):
        pair.call("MAIN", "write", "down", number, number + 0.5)
    pair.call("MAIN", "write", "down", 64, 201)
    pair.call("W", "read", "down", 200, 200.5)
    analysis = analyse(pair.end(MAIN=300, W=202))
    assert stays(analysis) == [("W", 0, 200), ("MAIN", 201, 300)]
    assert waited(analysis) == [0] * 64 + [137, 0]


@pytest.mark.parametrize(("size", "wait"), [(5000, 1), (64 * 1024, 39)])
def test_the_rim_of_a_large_reduce_waits_for_its_slowest_member(tmp_path, size, wait):
    channels = {"a": ("A", "MAIN"), "b": ("B", "MAIN")}
    story = Story(tmp_path, ["MAIN", "A", "B"], channels, {"sum": ("reducer", "MAIN", ["a", "b"])})
    story.call("MAIN", "reduce", "sum", 2, 42)
    story.call("A", "write", "a", 1, 41, size=size)
    story.call("B", "write", "b", 40, 41, size=size)
    assert waited(analyse(story.end(MAIN=42, A=50, B=41))) == [38, wait, 0]


def test_a_select_waits_for_the_channel_it_chose(fan):
    fan.call("MAIN", "select", "any", 0, 21, outcome=1)
    fan.call("MAIN", "read", "b", 22, 23)
    fan.call("MAIN", "select", "any", 24, 41, outcome=1)
    fan.call("B", "write", "b", 20, 21)
    fan.call("B", "write", "b", 40, 41)
    analysis = analyse(fan.end(MAIN=50, A=1, B=41))
    assert waited(analysis)[:3] == [20, 0, 16]
    assert stays(analysis) == [("B", 0, 40), ("MAIN", 41, 50)]


@pytest.mark.parametrize("call", ["has_data", "read"])
def test_the_path_follows_a_loop_that_polls_or_times_out(pair, call):
    pair.call("MAIN", call, "up", 1, 2, outcome=Outcome.NOTHING)
    pair.call("MAIN", call, "up", 32, 33)
    pair.call("W", "write", "up", 30, 31)
    assert stays(analyse(pair.end(MAIN=40, W=31))) == [("W", 0, 30), ("MAIN", 33, 40)]


def test_the_end_of_a_stream_waits_for_the_close(pair):
    pair.call("MAIN", "read", "up", 0, 31, outcome=Outcome.CLOSED)
    pair.call("W", "close", "up", 30, 31)
    assert stays(analyse(pair.end(MAIN=40, W=31))) == [("W", 0, 30), ("MAIN", 31, 40)]


@pytest.mark.parametrize("drift", [0, 0.02, -0.02])
@pytest.mark.parametrize("offset", [0, 7, -7])
def test_no_arrow_points_backwards_whatever_the_clocks(pair, offset, drift):
    for start in range(10, 2000, 10):
        pair.skew["W"] = offset + drift * start
        pair.call("MAIN", "write", "down", start, start + 1)
        pair.call("W", "read", "down", start - 1, start + 2)
        pair.call("W", "write", "up", start + 4, start + 5)
        pair.call("MAIN", "read", "up", start + 2, start + 6)
    analysis = analyse(pair.end(MAIN=2000, W=2000))
    assert all(sent <= arrived for sent, arrived in arrows(analysis))
    calls = analysis.trace.calls
    for lane in analysis.trace.lanes:
        times = np.column_stack([calls.start, calls.end])[lane.first : lane.stop].ravel()
        assert (np.diff([lane.start, *times, lane.end]) >= 0).all()
    if not offset and not drift:
        assert arrows(analysis)[-1] == (1994, 1996)


def test_a_deadlock_blames_the_cycle_and_not_those_behind_it(tmp_path):
    ending = findings(analyse(stories.circle(tmp_path)))["ending"]
    assert ending["state"] == "deadlock"
    assert ending["cycle"] == ending["culprits"] == ["A", "B", "C"]
    assert ending["blocked"][0]["text"] == "A waits for B: read on 'ba' at story.py:11"
    assert ending["blocked"][3]["process"] == "MAIN"


def test_a_deadlock_without_a_cycle_blames_who_left(pair):
    pair.call("MAIN", "read", "up", 1)
    pair.deadlock(500, {"MAIN": ["W"]})
    ending = findings(analyse(pair.end(W=5)))["ending"]
    assert ending["text"] == "Deadlock: W finished, but MAIN still waits"
    assert (ending["culprits"], ending["cycle"]) == (["W"], [])


def test_an_open_gather_waits_only_for_those_who_have_not_written(fan):
    fan.call("MAIN", "gather", "all", 0)
    fan.call("A", "write", "a", 1, 2)
    running = analyse(fan.folder).ending
    killed = analyse(fan.end(A=3)).ending
    assert (running.state, killed.state) == ("running", "killed")
    assert running.blocked[0].peers == killed.blocked[0].peers == (2,)


def test_a_cycle_through_a_select_is_not_blamed_in_a_trace_that_lists_only_peers(tmp_path):
    channels = {"w": ("W", "MAIN"), "a": ("A", "MAIN"), "job": ("MAIN", "W")}
    channels |= {"ab": ("A", "B"), "ba": ("B", "A")}
    story = Story(tmp_path, ["MAIN", "W", "A", "B"], channels, {"s": ("selector", "MAIN", "wa")})
    story.call("MAIN", "select", "s", 1)
    for reader, channel in ("W", "job"), ("A", "ba"), ("B", "ab"):
        story.call(reader, "read", channel, 1)
    story.deadlock(500, {"MAIN": ["W", "A"], "W": ["MAIN"], "A": ["B"], "B": ["A"]})
    ending = findings(analyse(story.end()))["ending"]
    assert ending["text"] == "Deadlock: A and B wait for each other"
    assert [row["process"] for row in ending["blocked"]] == ["A", "B", "MAIN", "W"]


def test_passing_a_message_that_was_there_already_is_not_the_readers_work(pair):
    pair.call("W", "write", "up", 1, 2)
    pair.call("MAIN", "read", "up", 10, 90)
    path = findings(analyse(pair.end(MAIN=100, W=2)))["critical_path"]
    assert (path["message_seconds"], path["processes"][0]["seconds"]) == (0.08, 0.02)


def test_a_call_left_by_ctrl_c_waited_until_the_next(pair):
    pair.call("MAIN", "read", "up", 1)
    pair.call("MAIN", "close", "down", 50, 51)
    assert waited(analyse(pair.end(MAIN=60, W=2))) == [49, 0]


def test_each_reader_of_a_queue_has_its_items_and_a_slow_one_is_named(tmp_path):
    found = findings(analyse(stories.queue_readers(tmp_path / "slow")))
    [queue] = found["queues"]
    rows = [(row["name"], row["items"], row["seconds_each"]) for row in queue["by_reader"]]
    assert rows == [("A", 8, 0.02), ("B", 2, 0.08), ("C", 8, 0.02), ("D", 0, None)]
    assert "B is 4 times slower than the other readers of 'jobs'" in render_summary(found)
    alike = findings(analyse(stories.queue_readers(tmp_path / "alike", (20, 30, 20))))
    assert alike["queues"][0]["slow_reader"] is None


def test_waiting_for_another_process_is_no_part_of_an_items_time(tmp_path):
    story = Story(tmp_path, ["MAIN", "A"], {"c": ("MAIN", "A")}, {"jobs": ("queue", "MAIN", "A")})
    story.call("MAIN", "send", "jobs", 0, 1)
    story.call("MAIN", "write", "c", 90, 90)
    story.call("A", "receive", "jobs", 1, 2, value="\1")
    story.call("A", "read", "c", 10, 90, line=11)
    found = findings(analyse(story.end(MAIN=91, A=92)))
    assert found["queues"][0]["by_reader"][0]["seconds_each"] == 0.01
    assert found["longest_waits"][0]["waited_for"] == ["MAIN"]
