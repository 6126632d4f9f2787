"""Checks of teams that are made while the job runs. Every rank runs `check`."""

import shutil
import tempfile

import numpy as np
import pytest

import pypilot as pi


def _by_color(team):
    me, size = team.index, team.size
    for colors in (1, 2, 3):
        part = team.split(me % colors, key=-me)
        fellows = [index for index in reversed(range(size)) if index % colors == me % colors]
        assert (part.size, part.index) == (len(fellows), fellows.index(me))
        assert part.name == f"{team.name}/{me % colors}"
        assert part.allgather(me) == fellows
        assert part.allreduce(np.full(20_000, me))[-1] == sum(fellows)
        assert part.shift(me) == fellows[part.index - 1]
        inner = part.split(("half", np.int64(part.index // 2)))
        assert inner.allgather(me) == fellows[part.index // 2 * 2 :][:2]
        assert team.allreduce(1) == size


def _with_none(team):
    part = team.split(None if team.index == 0 else "rest", key=0.5)
    assert part is None if team.index == 0 else part.allgather(team.index)[0] == 1
    # Some now have had more teams than others.
    if part is not None:
        part.split(0).barrier()
    assert team.split_by_host().allgather(team.index) == list(range(team.size))


def _in_a_loop(team):
    node, held = team._port.context.node, []
    for step in range(30):
        team.split((team.index + step) // 2).barrier()
        held.append(len(node.ends) + len(node.link_makers))
    assert max(held[10:]) <= max(held[:10]) + team.size


def _with_one_checkpoint(team):
    path = team.broadcast(None if team.index else tempfile.mkdtemp())
    alone = team.split(team.index)
    if team.index == 0:
        alone.save(path, "first")
    team.barrier()
    if team.index == 1:
        for call in (alone.load, alone.save):
            with pytest.raises(pi.PilotError, match="another team has saved it"):
                call(path, "second")
    again = team.split(-team.index)
    if team.index == 0:
        assert again.load(path) == "first"
        shutil.rmtree(path)


def check(team):
    _with_one_checkpoint(team)
    _by_color(team)
    _with_none(team)
    _in_a_loop(team)


def main():
    pi.spmd(check)
    return "all agree"


if __name__ == "__main__":
    main()
