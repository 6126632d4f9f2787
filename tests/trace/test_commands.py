import json
import re

import pytest
from click.testing import CliRunner

from pypilot._cli.trace_commands import export, summary, view
from pypilot._trace.format import MANIFEST, PAGE
from tests.trace.story import Story, circle, slow_worker


@pytest.fixture
def folder(tmp_path):
    return slow_worker(tmp_path / "pilot.trace")


def invoke(command, *words, **options):
    return CliRunner().invoke(command, [str(word) for word in words], **options)


def test_the_summary_has_every_finding(folder):
    text = re.sub(" +", " ", invoke(summary, folder).output)
    for line in [
        "4 processes, 100 ms, 8 calls, 6 messages, 24 B, started 2",
        "The program finished normally.",
        "MAIN 7 ms 7% 91 ms 91% 2 ms 2% B",
        "from_B B -> MAIN 1 4 B",
        '91 ms 1 MAIN story.py:21 results.gather("%d") B',
        "B takes 90% of the critical path; it computes for 90 ms from story.py:10 to story.py:12.",
        "50 ms B half way",
    ]:
        assert line in text


def test_the_json_summary_says_how_the_run_ended(tmp_path):
    found = json.loads(invoke(summary, circle(tmp_path), "--json").output)
    assert found["version"] == 1
    assert found["ending"]["blocked"][1] == {
        "process": "B",
        "waits_for": ["C"],
        "call": "read",
        "on": "cb",
        "at": "story.py:12",
        "text": "B waits for C: read on 'cb' at story.py:12",
    }


def test_the_programs_text_cannot_steer_the_terminal(tmp_path):
    story = Story(tmp_path, ["MAIN", "\x1b]0;x\x07"], {})
    story.remark("note", "MAIN", 1, "two\nlines \udcff")
    text = invoke(summary, story.end(MAIN=2), color=True).output
    assert "\x1b" not in text
    assert r"\x1b]0;x\x07" in text
    assert r"two\nlines \udcff" in text


def test_the_summarys_columns_hold_wide_names_and_long_notes(tmp_path):
    story = Story(tmp_path, ["MAIN", "名前"], {})
    story.remark("note", "MAIN", 1, "x" * 5000)
    story.remark("note", "名前", 2, "short")
    last = invoke(summary, story.end(MAIN=3)).output.splitlines()[-2:]
    assert last == [f"  1 ms  MAIN     {'x' * 197}...", "  2 ms  名前     short"]


def test_every_flow_in_the_export_joins_a_write_to_its_read(folder, tmp_path):
    assert invoke(export, folder, "-o", tmp_path / "out.json").exit_code == 0
    events = json.loads((tmp_path / "out.json").read_text())["traceEvents"]
    names = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    calls = [event for event in events if event.get("cat") == "call"]

    def holding(flow, slices):
        return [
            c for c in slices if c["tid"] == flow["tid"] and 0 <= flow["ts"] - c["ts"] < c["dur"]
        ]

    def bound(flow):
        (call,) = holding(flow, calls)
        return f"{names[call['tid']]} {call['name']}"

    starts = {event["id"]: event for event in events if event["ph"] == "s"}
    ends = [event for event in events if event["ph"] == "f" and event["bp"] == "e"]
    assert [(bound(starts[end["id"]]), bound(end)) for end in ends] == [
        *(("MAIN broadcast jobs", f"{w} read to_{w}") for w in "ABC"),
        *((f"{w} write from_{w}", "MAIN gather results") for w in "ABC"),
    ]
    # Perfetto binds a flow to the innermost slices, and points it from the one that began first.
    slices = [event for event in events if event["ph"] == "X"]
    for end in ends:
        source, target = (
            max(s["ts"] for s in holding(e, slices)) for e in (starts[end["id"]], end)
        )
        assert source < target
    assert (calls[0]["ts"], calls[0]["dur"], calls[0]["args"]["value"]) == (5000, 1000, "'go'")
    assert [event["name"] for event in events if event["ph"] == "i"] == ["half way"]


def test_view_opens_the_page_unless_told_where_to_write_it(folder, tmp_path, monkeypatch):
    opened = []
    monkeypatch.setattr("webbrowser.open", lambda address: not opened.append(address))
    monkeypatch.setenv("DISPLAY", ":0")
    assert invoke(view, folder, "-o", tmp_path / "page.html").exit_code == 0
    assert not opened
    monkeypatch.chdir(tmp_path)
    assert invoke(view).exit_code == 0
    assert opened == [(folder / PAGE).as_uri()]
    assert (folder / PAGE).read_text() == (tmp_path / "page.html").read_text()

    (folder / PAGE).write_text("mine")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert invoke(view).exit_code == 0
    assert (folder / PAGE).read_text() == "mine"
    assert opened[1:] == [path.as_uri() for path in tmp_path.glob(f"pypilot-*/{PAGE}")]


@pytest.mark.parametrize("command", [view, export])
def test_a_bad_output_is_a_clear_error(command, folder):
    assert "cannot write" in invoke(command, folder, "-o", folder / "no" / "such").stderr
    assert "is part of a trace" in invoke(command, folder, "-o", folder / MANIFEST).stderr
    assert invoke(summary, folder).exit_code == 0


@pytest.mark.parametrize("command", [view, export])
def test_a_foreign_trace_leaves_the_output_alone(command, tmp_path):
    (tmp_path / "out").write_text("kept")
    result = invoke(command, tmp_path, "-o", tmp_path / "out")
    assert (result.exit_code, (tmp_path / "out").read_text()) == (1, "kept")
    assert "is not a pypilot trace" in result.stderr
