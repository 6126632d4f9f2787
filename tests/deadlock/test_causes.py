import pytest
from hypothesis import given
from hypothesis import strategies as st

from pypilot._deadlock.causes import Wait, able_to_go_on, find_causes


def needs(*peers, finished=()):
    return Wait(peers, finished)


def selects(*peers, finished=()):
    return Wait(peers, finished, any_suffices=True)


IDLE = Wait((0,), is_idle=True)
CASES = {
    "a ring behind a select": ([selects(1, 2), IDLE, needs(3), needs(2)], [(2, 3)], []),
    "a ring that also needs the hub": ([selects(1, 2), IDLE, needs(0, 3), needs(2)], [(2, 3)], []),
    "a deserter behind a select": ([selects(1, 2), IDLE, needs(finished=(9,))], [], [2]),
    "selects behind a select": (
        [selects(1, 2), IDLE, selects(3, 4), needs(2), needs(2)], [(2, 3)], []
    ),
    "all depend on the select": ([selects(1, 2), IDLE, needs(0)], [(0, 2)], []),
    "a queue that is never closed": ([selects(1, 2), IDLE, IDLE], [(0, 1)], []),
    "a select has lost a peer": ([selects(1, finished=(9,)), needs(0)], [(0, 1)], [0]),
    "a gather is stuck twice": ([needs(1, 2), needs(0), needs(3), needs(2)], [(0, 1), (2, 3)], []),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_causes(name):
    waits, cycles, deserted = CASES[name]
    assert find_causes(dict(enumerate(waits))) == (cycles, deserted)


def stuck_by_trial(waits):
    stuck = set(waits)
    for _ in waits:
        for process, wait in waits.items():
            held = [peer in stuck for peer in wait.peers] + [True for _ in wait.finished]
            if not (held and all(held) if wait.any_suffices else any(held)):
                stuck.discard(process)
    return stuck


PEERS = st.lists(st.integers(0, 7), unique=True, max_size=3).map(tuple)
WAITS = st.builds(Wait, PEERS, st.sampled_from([(), (), (), (9,)]), st.booleans(), st.booleans())


@given(st.dictionaries(st.integers(0, 6), WAITS))
def test_mending_the_causes_frees_everybody(waits):
    stuck = {process: waits[process] for process in stuck_by_trial(waits)}
    assert stuck.keys() == waits.keys() - able_to_go_on(waits).keys()
    causes = find_causes(stuck)
    for cycle in causes.cycles:
        assert all(cycle[at] in stuck[cycle[at - 1]].peers for at in range(len(cycle)))
    assert not stuck_by_trial({p: wait for p, wait in stuck.items() if p not in causes.processes})
