"""Counts what each member sends in each call. Every simulated rank imports this, so it is light."""

import operator

import pypilot as pi
from pypilot._debug.traffic import sent_so_far
from pypilot._runtime.exit_hooks import hooks

ITEMS = 2**16


def _counted(calls):
    counts = {}
    for name, call in calls.items():
        before = sent_so_far()
        call()
        counts[name] = sent_so_far().since(before)
    return counts


def _small_calls(team):
    me, last = team.index, team.size - 1
    # These are all that the team holds, until a call needs more.
    links = len(hooks.job.context.node.ends)

    def right(found, expected):
        assert found == expected

    return links, _counted(
        {
            "barrier": team.barrier,
            "broadcast": lambda: right(team.broadcast(me, last), last),
            "allreduce": lambda: right(team.allreduce(me), sum(range(team.size))),
            "reduce": lambda: right(team.reduce(me, "max"), None if me else last),
            "scan": lambda: right(team.scan(1), me + 1),
            "gather": lambda: right(team.gather(me), None if me else list(range(team.size))),
            "scatter": lambda: right(team.scatter(range(team.size)), me),
            "with a function": lambda: right(team.allreduce(1, operator.add), team.size),
            "shift": lambda: right(team.shift(me), (me - 1) % team.size),
        }
    )


def _large_calls(team):
    import numpy as np

    values = np.ones(ITEMS)
    grid = team.grid((256, 256))
    u = np.ones([part.stop + 1 for part in grid.inner])
    return _counted(
        {
            "broadcast": lambda: team.broadcast(values),
            "allreduce": lambda: team.allreduce(values),
            "reduce": lambda: team.reduce(values),
            "alltoall": lambda: team.alltoall(np.array_split(values, team.size)),
            "allgather": lambda: team.allgather(values[:1]),
            "exchange": lambda: grid.exchange(u),
        }
    )


def small_calls():
    return pi.spmd(_small_calls)


def large_calls():
    return pi.spmd(_large_calls)
