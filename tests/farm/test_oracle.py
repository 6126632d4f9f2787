"""After any edit, a resumed farm gives what a plain loop gives, and computes only what it must."""

import json
import random
import shutil
import sys

import pytest

from tests import support
from tests.farm.projects import INPUTS, KINDS, Project

pytestmark = pytest.mark.uses_mpi
LAUNCHES = [(None, {}), (3, {}), (2, {"isolate": True}), (None, {"workers": 2})]


def run(project, options, ranks=None):
    """Return what the script prints, and how often each task was computed."""
    log = project.folder / "computed.log"
    before = len(log.read_text().split()) if log.exists() else 0
    # Python would take an edit of the same length, in the same second, for no edit.
    for cache in project.folder.rglob("__pycache__"):
        shutil.rmtree(cache)
    command = [sys.executable, "script.py", json.dumps(options)]
    outcome = support.run(command, ranks=ranks, cwd=project.folder, env=project.variables())
    assert outcome.status == 0, outcome.stderr
    return outcome, sorted(log.read_text().split()[before:])


@pytest.mark.long
@pytest.mark.parametrize(("seed", "edits"), [(0, 3), (1, 7), (2, 7)])
def test_edits(tmp_path, seed, edits):
    check_edits(tmp_path, seed, edits)


def check_edits(tmp_path, seed, edits):
    chance = random.Random(seed)
    project = Project(seed, tmp_path / "first", chance.sample(sorted(KINDS), len(KINDS)))
    done, reached = ["nothing"], {"task0", "task1", "task2"}
    for step in range(edits + 2):
        if step == edits + 1:
            project.folder = project.folder.rename(tmp_path / "moved")
        elif step:
            for edit, tasks in (project.edit() for _ in range(chance.choice([1, 2]))):
                done.append(edit)
                reached.update(tasks)
        ranks, options = LAUNCHES[(seed + step) % len(LAUNCHES)]
        resumed, computed = run(project, options | {"journal": "j.db"}, ranks)
        story = f"seed {seed}, {ranks} ranks, {options}, edited {done}\n{resumed.stderr}"
        assert resumed.stdout == run(project, "plain")[0].stdout, story
        assert computed == sorted([*reached] * len(INPUTS)), story
        assert resumed.stderr.count("\n") == (len(reached) if step else 0), story
        done, reached = [], set()
