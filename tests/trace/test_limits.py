"""A trace that is too large is refused before its memory is spent."""

import json
import os
import tracemalloc

import pytest
from click.testing import CliRunner

from pypilot._cli.trace_commands import summary
from pypilot._trace.analyse.findings import analyse
from pypilot._trace.format import MANIFEST, TraceError
from pypilot._trace.read.limits import Limits
from tests.trace.story import slow_worker


@pytest.fixture
def folder(tmp_path):
    tracemalloc.start()
    yield slow_worker(tmp_path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6


def test_gigabytes_of_unused_records_are_not_read(folder):
    os.truncate(folder / "rank-1.calls", 8 * 10**9)
    assert len(analyse(folder).trace.calls) == 8


@pytest.mark.parametrize(("name", "what"), [(MANIFEST, "graph"), ("rank-1.jsonl", "entries")])
def test_gigabytes_of_text_are_refused(folder, name, what):
    os.truncate(folder / name, 8 * 10**9)
    with pytest.raises(TraceError, match=f"too large to open: .* bytes of {what}"):
        analyse(folder)


def test_a_claim_of_100000_processes_is_refused(folder):
    manifest = json.loads((folder / MANIFEST).read_text())
    manifest["graph"]["processes"] += ["P"] * 99_996
    (folder / MANIFEST).write_text(json.dumps(manifest))
    assert "at least 100,000 processes" in CliRunner().invoke(summary, [str(folder)]).stderr


@pytest.mark.parametrize(("what", "count"), [("calls", 8), ("messages", 6), ("channels", 8)])
def test_each_limit_is_exact(folder, what, count):
    assert analyse(folder, Limits(**{what: count})).ending.state == "finished"
    with pytest.raises(TraceError, match=f"at least {count} {what}"):
        analyse(folder, Limits(**{what: count - 1}))
