import fcntl
import json
import os
import pickle
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import pypilot as pi
from pypilot import testing
from tests import support


def saved(path, state):
    return pi.spmd(lambda team: team.save(path, state))


def loaded(path):
    return pi.spmd(lambda team: team.load(path, "nothing"))


def test_the_last_state_comes_back(tmp_path):
    path, table = tmp_path / "new" / "run", np.arange(1e5).reshape(2, -1).T
    assert loaded(path) == "nothing" and not path.parent.exists()
    for state in (1, None, {"table": table}):
        saved(path, state)
        np.testing.assert_equal(loaded(f"{path}/"), state)
    assert loaded(path)["table"].flags.writeable and loaded(path)["table"].flags.f_contiguous
    assert [file.name for file in path.glob("*.pickle")] == ["member-0.a.pickle"]


def test_format_1_opens(tmp_path):
    (tmp_path / "member-0.b.pickle").write_bytes(b"\x80\x05K\x07.")
    index = {
        "kind": "pypilot checkpoint",
        "format": 1,
        "slot": "b",
        "digests": ["ac8e06ece91685fcb5347ca084cedaf1"],
    }
    (tmp_path / "checkpoint.json").write_text(json.dumps(index))
    assert loaded(tmp_path) == 7


@pytest.mark.parametrize(
    ("name", "spoil", "words"),
    [
        ("member-0.a.pickle", lambda _: pickle.dumps(8), "member-0.a.pickle is damaged"),
        ("checkpoint.json", lambda text: text[:-9], "checkpoint.json is damaged"),
        ("checkpoint.json", lambda text: text.replace(b": 1,", b": 2,"), "has format 2"),
    ],
)
def test_damage_is_refused(tmp_path, name, spoil, words):
    saved(tmp_path, 7)
    (tmp_path / name).write_bytes(spoil((tmp_path / name).read_bytes()))
    with pytest.raises(pi.PilotError, match=words):
        loaded(tmp_path)


def test_what_belongs_to_another_is_left_alone(tmp_path):
    for name in ("notes", "checkpoint.json"):
        (tmp_path / name).write_text("{}")
    for path, words in [
        (tmp_path / "notes", "a file is in its place"),
        (tmp_path, "not pypilot's"),
    ]:
        with pytest.raises(pi.PilotError, match=words):
            saved(path, 1)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["{}"] * 2
    saved(tmp_path / "run", 1)
    with open(tmp_path / "run" / "checkpoint.lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(pi.PilotError, match="another team is saving there"):
            saved(tmp_path / "run", 2)
    assert loaded(tmp_path / "run") == 1


def fail_together(team, path):
    team.save(path, team.index)
    with pytest.raises(pi.FormatError, match=r"was not saved: on P2, .* cannot be pickled"):
        team.save(path, (lambda: 0) if team.index == 2 else "new")
    with pytest.raises(pi.FormatMismatch, match="elsewhere"):
        team.save(f"{path}/elsewhere" if team.index else path, "new")
    assert team.load(path) == team.index
    if pair := team.split(None if team.index == 2 else 0):
        with pytest.raises(pi.PilotError, match=r"states of 3 members, and team .* has 2"):
            pair.load(path)
    team.barrier()
    if team.index == 1:
        os.remove(f"{path}/member-1.a.pickle")
    with pytest.raises(pi.PilotError, match=r"was not loaded: on P1, .*No such file"):
        team.load(path)
    return team.allreduce(1)


def test_one_members_failure_is_raised_on_all(tmp_path):
    assert testing.run(pi.spmd, fail_together, str(tmp_path), size=3) == 3


@pytest.mark.long
@pytest.mark.uses_mpi
@pytest.mark.parametrize("kills", [1, 20])
def test_a_solver_that_is_killed_ends_with_the_same_bits(tmp_path, kills):
    run = [sys.executable, "-m", "pypilot", "run", "-n", 3, "--restarts", kills]
    solver = Path(__file__).with_name("resuming.py")
    calm, killed = (
        support.run([*run, solver, tmp_path / str(count), 5 * kills, count], deadline=240)
        for count in (0, kills)
    )
    assert (calm.status, killed.status) == (0, 0), killed.stderr
    assert killed.stderr.count("starting the program again") == kills
    assert int(re.search(r"resumed at step (\d+)", killed.stderr)[1]) >= kills
    digest = calm.stdout.strip()
    assert len(digest) == 64 and digest in killed.stdout
