"""Teams that appear while the job runs, messages by index, and calls that only begin."""

import io
import json
import shutil
import sys
from pathlib import Path

import pytest

from pypilot._api.graph import SubteamSpec
from pypilot._api.observer import Call
from pypilot._base.subject import COMMUNICATOR
from pypilot._trace.analyse.findings import analyse, findings
from pypilot._trace.format import DETAIL_SITE, RECORD_SIZE, calls_file
from pypilot._trace.read.preview_text import preview_texts
from pypilot._trace.record.call_records import CallRecords
from pypilot._trace.render.perfetto import write_events
from pypilot._trace.render.summary import render_summary
from tests import support
from tests.trace.story import Story

SCRIPT = Path(__file__).with_name("programs") / "by_index.py"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("by_index")
    outcome = support.run([sys.executable, SCRIPT, "-pisvc=cr"], ranks=3, cwd=folder)
    assert (outcome.status, outcome.stderr) == (0, "")
    return folder / "pilot.trace"


def calls_named(trace, name, process):
    lane = trace.lanes[process]
    return [call for call in range(lane.first, lane.stop) if trace.site_of(call).call == name]


def test_the_teams_of_a_loop_share_their_entries(folder):
    analysis = analyse(folder)
    rows = [
        (row["name"], row["members"], row["calls"], row["messages"], row["unread"])
        for row in findings(analysis)["teams"]
    ]
    assert rows == [
        ("all", ["MAIN", "P1", "P2"], 53, 9, 0),
        ("all/0", ["MAIN", "P2"], 0, 100, 0),
        ("all/1", ["P1"], 0, 50, 0),
    ]
    assert len(analysis.trace.sites) < 45 and analysis.trace.warnings == []
    assert "all/0  MAIN and P2" in render_summary(findings(analysis))


def test_each_receive_meets_the_send_with_its_sender_and_tag(folder):
    analysis = analyse(folder)
    trace, messages = analysis.trace, analysis.messages
    (texts, text_of), (addresses, address_of) = preview_texts(trace), trace.addresses
    sender = dict(zip(messages.read.tolist(), messages.write.tolist(), strict=True))
    reads = calls_named(trace, "receive", 0)[100:] + calls_named(trace, "receive_any", 0)
    assert sorted((addresses[address_of[r]], texts[text_of[sender[r]]]) for r in reads) == [
        ("from P1, tag 'a'", "'first of 1'"),
        ("from P1, tag 'b'", "'second of 1'"),
        ("from P2, tag 'a'", "'first of 2'"),
        ("from P2, tag 'b'", "'second of 2'"),
        ("from P2, tag -1", "'polled'"),
    ]
    [delivery] = calls_named(trace, "deliver", 0)
    assert [sender[delivery]] == calls_named(trace, "deliver", 2)
    assert (trace.calls.start[messages.write] <= trace.calls.end[messages.read]).all()


def test_waits_lead_to_the_late_member(folder):
    analysis = analyse(folder)
    trace, cause = analysis.trace, analysis.waiting.cause
    for_total, for_send = calls_named(trace, "result", 1)
    assert [cause[for_total]] == calls_named(trace, "begin_allreduce", 2)
    assert [cause[for_send]] == calls_named(trace, "receive", 2)
    assert cause[calls_named(trace, "has_data", 0)[-1]] == calls_named(trace, "send", 2)[-1]
    path = findings(analysis)["critical_path"]
    assert {row["name"]: row["seconds"] for row in path["processes"]}["P2"] >= 0.3


def test_the_export_the_log_and_a_replay_cover_the_calls(folder):
    file = io.StringIO()
    write_events(analyse(folder), file)
    events = json.loads(file.getvalue())["traceEvents"]
    assert sum(event["ph"] == "s" and event["name"] == "all/0" for event in events) == 100
    assert "to MAIN, tag 'b'" in [event.get("args", {}).get("message") for event in events]
    log = [line.split("\t") for line in folder.with_suffix(".log").read_text().splitlines()[2:]]
    said = {(fields[2], fields[6]) for fields in log}
    assert said >= {
        ("send", "to MAIN, tag 'a'; 'first of 1'"),
        ("receive_any", "from anyone, tag 'a'"),
        ("received", "from P2, tag 'a'"),
        ("done", "True"),
    }
    outcome = support.run([sys.executable, "-m", "pypilot", "replay", folder, "--process", "MAIN"])
    assert outcome.status == 0 and "as recorded" in outcome.stderr, outcome.stderr


def test_a_damaged_detail_ends_its_lane(folder, tmp_path):
    path = calls_file(shutil.copytree(folder, tmp_path / "copy"), 1)
    data = bytearray(path.read_bytes())
    at = data.rindex(DETAIL_SITE.to_bytes(4, "little") + bytes(4)) // RECORD_SIZE * RECORD_SIZE
    data[at : at + 8] = (10**9).to_bytes(8, "little")
    path.write_bytes(data)
    [warning] = analyse(path.parent).trace.warnings
    assert warning == "The trace is incomplete for P1: files are cut off or damaged."


def test_a_deadlock_names_peers_and_tags(tmp_path):
    outcome = support.run([sys.executable, SCRIPT, "stuck", "-pisvc=j"], ranks=3, cwd=tmp_path)
    assert (
        outcome.status == 24 and "receive(source=1, tag='halo') on team 'all/0'" in outcome.stderr
    )
    ending = findings(analyse(tmp_path / "pilot.trace"))["ending"]
    assert sorted(entry["text"].split(" on ")[0] for entry in ending["blocked"]) == [
        "MAIN waits for P1: receive (from P1, tag 'halo')",
        "P1 waits for MAIN and P2: result",
        "P2 waits for MAIN or P1: receive_any (from anyone, tag 7)",
    ]
    assert ending["advice"] and ending["advice"] in outcome.stderr


class Ranks:
    """Records calls on a communicator of A and B, as the watch of an mpi4py program does."""

    def __init__(self, folder):
        self.story = Story(folder, "AB", {})
        self.observers = {name: CallRecords(self.story.writers[name], 0) for name in "AB"}
        self.world = SubteamSpec(1, "world", range(2), COMMUNICATOR)

    def call(self, process, name, on=None, **fields):
        call = Call([self.observers[process]], name, on or self.world, "", ())
        for field, value in {"is_collective": False, **fields}.items():
            setattr(call, field, value)
        with call:
            return call


@pytest.fixture
def ranks(tmp_path, monkeypatch):
    monkeypatch.setattr(Story, "_zero", lambda story, process: 0)
    return Ranks(tmp_path / "trace")


def test_receives_are_paired_in_the_order_in_which_they_were_begun(ranks):
    twin = SubteamSpec(2, "world", range(2), COMMUNICATOR)
    ranks.call("A", "Send", twin, sends=[(1, 5, 1)])
    for size in (8, 16):
        ranks.call("A", "Send", sends=[(1, 5, size)])
    first, second = (ranks.call("B", "Irecv", expects=(None, None), is_early=True) for _ in "12")
    for request in (second, first):
        request.received = [(0, 5, -1)]
        ranks.call("B", "Wait", completes=[request])
    messages = analyse(ranks.story.end()).messages
    columns = (messages.write, messages.posted, messages.read, messages.size)
    assert sorted(zip(*columns, strict=True)) == [(0, -1, -1, 1), (1, 3, 6, 8), (2, 4, 5, 16)]


def test_a_collective_that_returns_early_moves_no_clock_and_lost_track_draws_nothing(ranks):
    ranks.call("A", "Bcast", is_collective=True)
    ranks.call("A", "Send", sends=[(1, 0, 8)])
    ranks.call("B", "Bcast", is_collective=True)
    ranks.observers["B"].lost_track(ranks.world)
    analysis = analyse(ranks.story.end())
    calls = analysis.trace.calls
    assert calls.end[0] < calls.start[2] and analysis.rounds.of_call.tolist() == [0, -1, 0]
    assert len(analysis.messages) == 0
    assert "No messages are shown on 'world'" in analysis.trace.warnings[0]


def test_the_page_links_a_message_and_an_early_call(folder, show):
    viewer = show(folder)
    assert viewer.texts("#diagram .bundle text")[::2] == ["all", "all/0", "all/1"]
    [early] = calls_named(analyse(folder).trace, "begin_send", 1)
    viewer.ask(f"timeline.state.reveal({{type: 'call', index: {early}}})")
    for words in ("to P2, tag 0x4000000000000000", "P2's receive at", "P1's result at"):
        assert words in viewer.text("#details")


def test_many_teams_share_a_box(ranks, show):
    for number in range(30):
        team = SubteamSpec(number, f"team {number}", range(2))
        ranks.call("A", "barrier", team, is_collective=True)
    viewer = show(ranks.story.end())
    assert len(viewer.texts("#diagram .bundle rect")) == 24
    assert "6 more teams" in viewer.texts("#diagram text")
