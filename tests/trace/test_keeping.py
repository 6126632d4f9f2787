"""Which traces outlast a new one, and who can read them."""

import shutil
import sys

import pytest
from click.testing import CliRunner

from pypilot._cli.trace_commands import export, view
from pypilot._trace import folder as folders
from pypilot._trace.analyse.findings import analyse, findings
from pypilot._trace.read.files import read_trace
from pypilot._trace.render.summary import render_summary
from tests import support
from tests.trace.story import Story


@pytest.fixture
def record(tmp_path, monkeypatch):
    """Record one attempt of a program, with a job for each name."""

    def record(*names, restart=0):
        monkeypatch.setattr(folders, "_begun", {})
        monkeypatch.setenv("PYPILOT_RESTART", str(restart))
        for name in names:
            Story(tmp_path / "pilot.trace", [name], {}, run=name.encode().hex().zfill(32)).end(
                **{name: 1}
            )

    return record


def kept(parent):
    return {read_trace(folder).graph.processes[0] for folder in parent.iterdir()}


def test_every_job_and_restart_of_this_run_and_the_last_is_kept(record, tmp_path):
    record("a1", "a2")
    record("a3", restart=1)
    record("b1", "b2")
    assert kept(tmp_path) == {"a1", "a2", "a3", "b1", "b2"}
    found = findings(analyse(tmp_path / "pilot.trace"))
    assert [row["boundary"] for row in found["earlier"]] == ["job", "run", "restart", "job"]
    assert "pilot.trace.2  the attempt before a restart" in render_summary(found)
    record("c")
    assert kept(tmp_path) == {"b1", "b2", "c"}
    record("d")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["pilot.trace", "pilot.trace.1"]
    assert kept(tmp_path) == {"c", "d"}


def test_a_users_own_copy_and_files_are_never_removed(record, tmp_path):
    record("a")
    shutil.copytree(tmp_path / "pilot.trace", tmp_path / "pilot.trace.1")
    record("b")
    (tmp_path / "pilot.trace.2/notes.txt").write_text("mine")
    record("c")
    assert read_trace(tmp_path / "pilot.trace.1").graph.processes == ("a",)
    assert [path.name for path in (tmp_path / "pilot.trace.2").iterdir()] == ["notes.txt"]


@pytest.mark.uses_mpi
def test_a_real_programs_jobs_are_all_kept_and_are_its_owners_alone(tmp_path):
    code = "import os, pypilot as pi; os.umask(0)\nfor n in 1, 2: pi.spmd(lambda t: t.allreduce(n))"
    (tmp_path / "jobs.py").write_text(code)
    outcome = support.run([sys.executable, "jobs.py", "-pisvc=rc"], ranks=2, cwd=tmp_path)
    assert (outcome.status, outcome.stderr) == (0, "")
    for name in ("pilot.trace", "pilot.trace.1"):
        found = findings(analyse(tmp_path / name))
        assert (found["calls"], found["ending"]["state"]) == (2, "finished")
    assert (tmp_path / "pilot.log").read_text().count("allreduce") == 4
    for command in (view, export):
        words = [f"{tmp_path}/pilot.trace", "-o", f"{tmp_path}/pilot.{command.name}"]
        assert CliRunner().invoke(command, words).exit_code == 0
    paths = [*tmp_path.glob("pilot.*"), *tmp_path.glob("pilot.trace*/*")]
    assert len(paths) > 20 and not [path for path in paths if path.stat().st_mode & 0o077]
