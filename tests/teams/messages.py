"""Checks of messages by index, and of calls that do not wait. Every rank runs `check`."""

import time

import numpy as np
import pytest

import pypilot as pi

VALUES = [None, 7, 2.5, "é" * 3000, {"a": [1]}, np.arange(6).reshape(2, 3).T, np.arange(70_000.0)]


def _ring(team):
    return (team.index + 1) % team.size, (team.index - 1) % team.size


def _every_value(team):
    ahead, behind = _ring(team)
    for value in VALUES:
        sending = team.begin_send(value, ahead, "value")
        assert np.array_equal(team.receive(behind, "value"), value)
        assert sending.result() is None and sending.done()


def _tags_and_order(team):
    ahead, behind = _ring(team)
    for number in range(60):
        for tag in (1, "1"):
            team.send((tag, number), ahead, tag)
    for tag in ("1", np.int64(1)):
        assert [team.receive(behind, tag) for _ in range(60)] == [(tag, n) for n in range(60)]
    assert not team.has_data(tag=1) and not team.has_data(behind, "1")
    with pytest.raises(TimeoutError, match="no message with tag 'none' came"):
        team.receive_any("none", timeout=0.001)


def _into_an_array(team):
    ahead, behind = _ring(team)
    for length in (3, 30_000):
        for out in (np.zeros(length), np.zeros(2 * length)[::2]):
            given = np.full(length, team.index + 1.0)
            sending = team.begin_send(given, ahead)
            given[:] = -1
            with pytest.raises(pi.FormatMismatch, match=r"sent an array of float64 .*messages.py"):
                team.receive(behind, out=np.zeros(length, "f4"))
            assert team.receive(behind, out=out) is out and (out == behind + 1).all()
            sending.result()
            sending = team.begin_send(given, ahead)
            assert (team.receive(behind, out=out) == -1).all()
            sending.result()


def _senders_take_turns(team):
    for number in range(3):
        team.send(number, 0, "turns")
    if team.index == 0:
        while not all(team.has_data(source, "all sent") for source in range(1, team.size)):
            pass
        came = [team.receive_any("turns") for _ in range(3 * team.size)]
        assert [number for _, number in came] == sorted([0, 1, 2] * team.size)
        assert sorted(source for source, _ in came) == sorted([*range(team.size)] * 3)
        for source in range(1, team.size):
            team.receive(source, "all sent")
    else:
        team.send(None, 0, "all sent")


def _deliveries(team):
    me = team.index
    assert team.deliver({}) == {}
    came = team.deliver(
        {np.int64(to): np.full(2000 * to, me) for to in range(me % 2, team.size, 2)}
    )
    assert list(came) == list(range(me % 2, team.size, 2))
    assert all(np.array_equal(x, np.full(2000 * me, source)) for source, x in came.items())


def _reductions_under_way(team):
    chance = np.random.default_rng(team.index)
    cases = [(chance.random(), "+"), (team.index, "max"), ([team.index], lambda a, b: a + b)]
    cases += [(chance.random(length), "+") for length in (5, 2000, 40_000)]
    cases += [(np.arange(4, dtype="i4"), "+"), ("a", "+")]
    begun = [team.begin_allreduce(x, op) for x, op in cases]
    expected = [team.allreduce(x, op) for x, op in cases]
    for x, _ in cases[3:7]:
        x[:] = 0
    # Each member finishes them in an order of its own.
    for place in chance.permutation(len(cases)):
        assert np.array_equal(begun[place].result(), expected[place])
    if team.size > 1:
        overflowing = team.begin_allreduce(np.full(2, 100, "i1"))
        for _ in range(2):
            with pytest.raises(pi.FormatError):
                overflowing.result()


def _progress_in_other_calls(team):
    barrier = team.begin_barrier()
    if team.index == 0:
        for source in range(1, team.size):
            team.receive(source, "through")
        assert barrier.result() is None
    else:
        while not barrier.done():
            time.sleep(0.001)
        team.send(None, 0, "through")


def _a_tag_for_each_step(team):
    (ahead, behind), node, most = _ring(team), team._port.context.node, 0
    for step in range(900):
        team.send(step, ahead, step)
        assert team.receive(behind, step) == step
        most = max(most, len(node.ends))
    assert most < 800


def check(team):
    for part in (team, team.split(team.index % 2, -team.index)):
        _every_value(part)
        _tags_and_order(part)
        _into_an_array(part)
        _senders_take_turns(part)
        _deliveries(part)
        _reductions_under_way(part)
        _progress_in_other_calls(part)


def main(with_many_tags=False):
    pi.spmd(check)
    if with_many_tags:
        pi.spmd(_a_tag_for_each_step)
    return "all agree"


if __name__ == "__main__":
    main(with_many_tags=True)
