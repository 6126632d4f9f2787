import json
import random
import shutil

import pytest

from pypilot._trace.analyse.findings import analyse, findings
from pypilot._trace.format import HEADER, MANIFEST, PAGE, RECORD_SIZE, TraceError
from pypilot._trace.read.files import RECORD, read_trace
from pypilot._trace.record.writer import WINDOW_SIZE
from pypilot._trace.render.page import render_page
from pypilot._trace.render.summary import render_summary
from tests.trace.story import MS, Story, circle, slow_worker


@pytest.fixture
def folder(tmp_path):
    return slow_worker(tmp_path / "pilot.trace")


def edit_manifest(folder, **changes):
    path = folder / MANIFEST
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_the_layout_is_the_documented_one():
    assert HEADER.size == RECORD.itemsize == RECORD_SIZE == 64
    offsets = {name: field[1] for name, field in RECORD.fields.items()}
    assert offsets == {"start": 0, "preview": 8, "site": 40, "outcome": 44, "size": 48, "end": 56}


def test_calls_run_on_across_windows(tmp_path):
    story = Story(tmp_path, ["MAIN", "W"], {"down": ("MAIN", "W")})
    count = 2 * WINDOW_SIZE // RECORD_SIZE + 3
    for number in range(count):
        story.call("MAIN", "write", "down", number, number + 0.5)
    trace = read_trace(story.end(MAIN=count, W=0))
    assert (trace.calls.start / MS).tolist() == list(range(count))
    assert not trace.warnings
    assert (tmp_path / "rank-0.calls").stat().st_size == HEADER.size + count * RECORD_SIZE


def test_any_file_of_a_trace_stands_for_its_folder(folder):
    assert len(read_trace(folder / "rank-2.calls").calls) == 8


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"version": 4}, "version 4 of the trace format, and this pypilot reads up to version 3"),
        ({"format": "other"}, "is not part of a pypilot trace"),
        ({"graph": {"processes": ["MAIN"]}}, "is damaged: it lacks 'channels'"),
        ({"started": "noon"}, "is damaged"),
    ],
)
def test_a_manifest_that_is_not_ours_is_refused(folder, changes, complaint):
    edit_manifest(folder, **changes)
    with pytest.raises(TraceError, match=complaint):
        read_trace(folder)


def test_other_things_are_not_taken_for_a_trace(tmp_path):
    (tmp_path / "pilot.clog2").write_bytes(b"CLOG-02.44")
    for name, reason in [("pilot.clog2", "a trace is a folder"), (".", "holds no"), ("x", "exist")]:
        with pytest.raises(TraceError, match=f"{reason}.*-pisvc=j"):
            read_trace(tmp_path / name)


@pytest.mark.parametrize(("length", "calls"), [(0, 6), (40, 6), (64, 6), (127, 6), (128, 7)])
def test_a_cut_off_file_is_read_as_far_as_it_goes(folder, length, calls):
    path = folder / "rank-2.calls"
    path.write_bytes(path.read_bytes()[:length])
    found = findings(analyse(folder))
    assert (found["calls"], found["messages"]) == (calls, 6)
    assert found["ending"]["state"] == "incomplete"
    assert found["warnings"] == ["The trace is incomplete for B: files are cut off or damaged."]


def test_missing_and_stale_files_are_named_and_left_out(folder, tmp_path):
    other = Story(tmp_path / "other", ["MAIN", "A"], {"c": ("A", "MAIN")}, run="ff" * 16)
    other.call("A", "write", "c", 1, 2)
    shutil.copy(other.end() / "rank-1.calls", folder)
    (folder / "rank-3.calls").unlink()
    trace = read_trace(folder)
    assert set(trace.calls.process) == {0, 2}
    assert trace.warnings == [
        "The trace is incomplete for A: files are from another run or rank.",
        "The trace is incomplete for C: files are missing.",
    ]


@pytest.mark.parametrize("tell", [slow_worker, circle])
def test_damage_gives_a_page_or_a_clear_error(tmp_path, tell):
    chance = random.Random(1)
    paths = sorted(tell(tmp_path).iterdir())
    opened = 0
    for _ in range(80):
        path = chance.choice(paths)
        whole = path.read_bytes()
        at = chance.randrange(len(whole))
        changed = whole[:at] + chance.choice([b"\xff", b"9", b"\x7f"]) + whole[at + 1 :]
        path.write_bytes(chance.choice([whole[:at], changed]))
        try:
            opened += "</html>" in render_page(tmp_path)
            assert "processes" in render_summary(findings(analyse(tmp_path)))
        except TraceError as error:
            assert path.name in str(error)
        path.write_bytes(whole)
    assert opened > 50


def test_a_new_trace_moves_the_old_one_and_nothing_else(folder):
    mine = {"notes.txt", "rank-1.png", "page.html"}
    for name in mine:
        (folder / name).write_text("mine")
    Story(folder, ["MAIN"], {}).end(MAIN=1)
    assert {p.name for p in folder.iterdir()} == mine | {MANIFEST, "rank-0.calls", "rank-0.jsonl"}


@pytest.mark.parametrize("name", [MANIFEST, "rank-0.calls", "rank-9.jsonl"])
def test_a_file_that_only_has_the_name_of_ours_is_kept(tmp_path, name):
    (tmp_path / name).write_text('{"mine": 1}')
    with pytest.raises(TraceError, match="is in the way"):
        Story(tmp_path, ["MAIN"], {})
    assert (tmp_path / name).read_text() == '{"mine": 1}'


def test_a_new_trace_moves_only_a_page_that_view_wrote(folder):
    for text, is_kept in [(render_page(folder), False), ("<!doctype html>mine", True)]:
        (folder / PAGE).write_text(text, encoding="utf-8")
        Story(folder, ["MAIN"], {}).end(MAIN=1)
        assert (folder / PAGE).exists() == is_kept
