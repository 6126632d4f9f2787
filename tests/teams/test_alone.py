"""What needs no second rank: misuse, the cutting of grids, and the reuse of memory."""

import numpy as np
import pytest

import pypilot as pi
from pypilot._format import reused
from pypilot._protocol.team.blocks import best_cuts
from tests.teams.nests import Tensor

ENDLESS = [1]
ENDLESS.append(ENDLESS)
READ_ONLY = np.broadcast_to(1.0, 6)
MISUSES = [
    (lambda team: team.broadcast(1, root=1), "from 0 to 0 in team 'all', not 1"),
    (lambda team: team.gather(1, root=pi.MAIN), "takes an integer, not <process 'MAIN'"),
    (lambda team: team.shift(1, by=0.5), "by= counts members"),
    (lambda team: team.scatter([1, 2]), "1 shares, one for each member; not 2 shares"),
    (lambda team: team.alltoall({1}), "one for each member; not {1}"),
    (lambda team: team.allgather(lambda: 0), "cannot be pickled"),
    (lambda team: team.allreduce(1, "sum"), "there is no operator 'sum'. Choose from"),
    (lambda team: team.allreduce(1.5, "&"), "& works on integers, not on 1.5"),
    (lambda team: team.allreduce(1j, "max"), "max works on real numbers"),
    (lambda team: team.allreduce(np.ones(2, bool)), "astype(int) to count"),
    (lambda team: team.allreduce(np.ma.ones(2, bool)), "not on a MaskedArray of bool"),
    (lambda team: team.allreduce([np.ones(2), np.ones(1)]), "Pass each=True to combine each"),
    (lambda team: team.scan((1, [{"a": Tensor(np.ones(2))}]), "max"), "or use allgather()"),
    (lambda team: team.reduce({"loss": 0.5}), "does not combine a dict item by item"),
    (lambda team: team.allreduce(ENDLESS, each=True), "more than 100 deep, or holds itself"),
    (lambda team: team.allreduce([Tensor(np.ones(2), 2)], each=True), "is on a GPU"),
    (lambda team: team.scan(Tensor(np.ones(2), 2), max), "is on a GPU"),
    (lambda team: team.allreduce([READ_ONLY], out=[], each=True), "the lists and keys that"),
    (lambda team: team.broadcast(READ_ONLY, out=Tensor(READ_ONLY)), "filled in place, but"),
    (lambda team: team.allreduce(np.ones(2), out=np.ones(3)), "Give them one shape and dtype"),
    (lambda team: team.allreduce(1.0, out=np.ones(1)), "must be a plain NumPy array"),
    (lambda team: team.broadcast(READ_ONLY, out=READ_ONLY), "is read-only"),
    (lambda team: team.grid((2, 2, 2, 2)), "1 to 3 dimensions"),
    (lambda team: team.grid(4, halo=-1), "0 or more, or one for each of the grid's 1 axes"),
    (lambda team: team.grid((4, 4), halo=(1, 2, 3)), "grid's 2 axes; not (1, 2, 3)"),
    (lambda team: team.grid((4, 4), parts=(0, None)), "1 or more, or None"),
    (lambda team: team.grid((4, 4), parts=(2, None)), "Give numbers whose product is 1"),
    (lambda team: team.grid((4, 4)).along(2), "the axes 0 to 1, and no axis 2"),
    (lambda team: team.grid(4).begin_exchange(np.ones((2, 6))), "with its halo, (6,)"),
    (lambda team: team.save(None, 1), "names a folder, which None does not"),
    (lambda team: team.grid((4, 4), periodic=[True]), "each of the grid's 2 axes"),
    (lambda team: team.grid((9, 2), halo=3), "2 wide, which is thinner than the halo of 3"),
    (lambda team: team.grid(4).scatter(np.ones(5)), "shape (5,), but needs the grid's, (4,)"),
    (lambda team: team.grid(4).exchange(np.ones(4)), "block with its halo, (6,)"),
    (lambda team: team.grid(4).exchange(READ_ONLY), "is read-only"),
    (lambda team: team.grid(4).gather(np.ma.ones(6)), "(a MaskedArray)"),
]


@pytest.mark.parametrize(("misuse", "words"), MISUSES, ids=[words for _, words in MISUSES])
def test_misuse_is_named_and_leaves_the_team_working(misuse, words):
    def work(team):
        with pytest.raises(pi.PilotError) as raised:
            misuse(team)
        assert words in str(raised.value)
        return team.allgather("still here")

    assert pi.spmd(work) == ["still here"]


def test_declarations_and_phases():
    pilot = pi.configure([])
    for members, words in [
        ([], "has no members"),
        ([pi.MAIN, pi.MAIN], "MAIN is in team 'T1' twice"),
        ([0], "must be pi.MAIN or come from pilot.process"),
        (pi.MAIN, "takes a list of processes"),
    ]:
        with pytest.raises(pi.PilotError, match=words):
            pilot.team(members)
    team = pilot.team([pi.MAIN])
    assert (repr(team), team.name, team.index, team.size) == ("<team 'T1' of 1>", "T1", 0, 1)
    with pytest.raises(pi.PilotError, match=r"barrier\(\) on team 'T1' .* has not started"):
        team.barrier()
    assert pilot.run(team.allreduce, 3) == 3
    with pytest.raises(pi.PilotError, match="has finished"):
        team.barrier()
    with pytest.raises(pi.PilotError, match=r"pi.spmd\(\) takes a function"):
        pi.spmd(3)
    with pytest.raises(ZeroDivisionError):
        pi.spmd(lambda team, by: 1 / by, 0)


@pytest.mark.parametrize(
    ("shape", "size", "halo", "cuts"),
    [
        ((100, 100), 2, 1, (2, 1)),
        ((100, 100), 6, 1, (3, 2)),
        ((10, 1000), 4, 1, (1, 4)),
        ((8, 8, 8), 8, 1, (2, 2, 2)),
        ((8, 19), 4, 4, (1, 4)),
        ((7, 15), 4, 3, (1, 4)),
        ((6, 11), 4, 3, (2, 2)),
    ],
)
def test_a_grid_is_cut_where_the_least_is_cut_and_no_block_is_too_thin(shape, size, halo, cuts):
    assert best_cuts(shape, size, (halo,) * len(shape), (None,) * len(shape)) == cuts


def test_a_buffer_is_used_again_only_when_nothing_lies_in_it():
    first = reused.reused_buffer(2**20)
    address, view = first.ctypes.data, memoryview(first.view("f8")[5:].reshape(-1, 1).T)
    del first
    second = reused.reused_buffer(2**20)
    assert second.ctypes.data != address
    del view
    assert reused.reused_buffer(2**20 - 1).ctypes.data == address
    [reused.reused_buffer(reused.MOST_KEPT // 4) for _ in range(9)]
    assert sum(map(len, reused._Lease.idle.values())) == reused.MOST_KEPT
