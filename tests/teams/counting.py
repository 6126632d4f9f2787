"""Counts what each member sends in each call. Every simulated rank imports this, so it is light.

`python -m tests.teams.counting SIZE...` prints the most that any member sends.
"""

import operator
import sys
import tracemalloc

import pypilot as pi
from pypilot._job import modes
from pypilot._protocol import deadlock_watch
from pypilot._runtime import activity, exit_hooks
from pypilot._transport import link
from tests.traffic import results_of_all, sent_so_far

ITEMS = 2**16


def _counted(calls, only=None):
    counts = {}
    for name in only or calls:
        before = sent_so_far()
        calls[name]()
        counts[name] = sent_so_far().since(before)
    return counts


def _small_calls(team, only):
    me, last = team.index, team.size - 1
    # These are all that the team holds, until a call needs more.
    links = len(exit_hooks.hooks.job.context.node.ends)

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
        },
        only,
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


def _growing_calls(team):
    """Return what is sent, and the bytes of memory at the peak and at the end of each call."""
    # The simulation's own buffer for reading would hide what the calls take.
    link._READ_BYTES = 256
    # So would the reports and searches that start when a busy machine makes a wait long.
    modes.chosen().link.before_pause = lambda: None
    deadlock_watch._PATIENCE = activity._SAMPLE_SECONDS = 3600.0
    me, kept, costs = team.index, [], {}
    calls = {
        "split": lambda: team.split(me % 4),
        "deliver": lambda: team.deliver({(me + step) % team.size: me for step in (-5, -1, 1, 5)}),
    }
    for name, call in calls.items():
        # The first time fills caches.
        kept.append(call())
        before = sent_so_far()
        tracemalloc.start()
        kept.append(call())
        held, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        costs[name] = sent_so_far().since(before).messages, peak, held
    assert kept[0].size == team.size // 4
    assert kept[-1] == {(me + step) % team.size: (me + step) % team.size for step in (-5, -1, 1, 5)}
    return costs


def growing_calls():
    return pi.spmd(_growing_calls)


def most_of_growing_calls(size):
    costs = results_of_all(growing_calls, size=size)
    return {name: [max(cost[name][k] for cost in costs) for k in range(3)] for name in costs[0]}


def small_calls(*only):
    return pi.spmd(_small_calls, only)


def large_calls():
    return pi.spmd(_large_calls)


def bundle_calls():
    """Return what the hub sends in a small broadcast and reduce."""
    pilot = pi.configure()
    rim = [pilot.process(lambda: back.write("%+/d", out.read("%d"))) for _ in range(1, pilot.size)]
    out, back = pilot.broadcaster(pi.MAIN, rim), pilot.reducer(rim, pi.MAIN)
    calls = {"broadcast": lambda: out.broadcast("%d", 1), "reduce": lambda: back.reduce("%+/d")}
    return pilot.run(_counted, calls)


def main():
    for size in map(int, sys.argv[1:]):
        print(size, "in a bundle:", results_of_all(bundle_calls, size=size)[0])
        for name, (messages, peak, held) in most_of_growing_calls(size).items():
            print(f"  {name}: {messages} messages, {peak} bytes at the peak, {held} bytes kept")
        kinds = {"small": [counts for _, counts in results_of_all(small_calls, size=size)]}
        # A thousand copies of NumPy would not fit a small machine's memory.
        if size <= 128:
            kinds["large"] = results_of_all(large_calls, size=size)
        for kind, counts in kinds.items():
            for name in counts[0]:
                messages = max(count[name].messages for count in counts)
                copies = max(count[name].bulk_bytes for count in counts) / (8 * ITEMS)
                print(f"  {kind} {name}: {messages} messages, {copies:.2f} copies of the array")


if __name__ == "__main__":
    main()
