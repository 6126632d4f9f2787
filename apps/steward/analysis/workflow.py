"""A graph of tasks as estimation sees it, and what can be worked out from one before it runs.

Tasks are numbered by their place in a list, where each comes after those it waits for.
"""

import heapq
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ..estimation.usage import Usage

# The kind of a node that is no task but a set of files. It takes no time and passes its input
# on, so that n readers of what m tasks make need n + m links, not n * m.
FILES = ""


class Node(NamedTuple):
    """What is known of a task before anything has run.

    `source_bytes` is the size of the inputs that exist already. `parents` pairs each task that
    it waits for with the places, among that task's `outputs` files, of those that it reads.
    """

    kind: str
    source_bytes: float
    parents: tuple[tuple[int, tuple[int, ...]], ...] = ()
    outputs: int = 1


class Estimate(NamedTuple):
    input_bytes: float
    usage: Usage
    output_sizes: Sequence[float]


class Event(NamedTuple):
    time: float
    task: int
    ended: bool


def propagate(
    nodes: Sequence[Node],
    estimate: Callable[[str, float], Usage],
    estimate_outputs: Callable[[str, float, int], Sequence[float]] = lambda *_: (),
) -> list[Estimate]:
    """Estimate each task, with estimated outputs standing in for the files that it reads.

    Where `estimate_outputs` gives nothing, a task's outputs share its bytes written equally.
    """
    estimates: list[Estimate] = []
    for kind, size, parents, outputs in nodes:
        for parent, places in parents:
            size += sum([estimates[parent].output_sizes[place] for place in places])
        usage = Usage(0.0, size) if kind == FILES else estimate(kind, size)
        if sizes := estimate_outputs(kind, size, outputs):
            usage = usage._replace(written=sum(sizes))
        elif outputs:
            sizes = ((usage.written or 0.0) / outputs,) * outputs
        estimates.append(Estimate(size, usage, sizes))
    return estimates


def path_lengths(nodes: Sequence[Node], seconds: Sequence[float]) -> list[float]:
    """For each task, the time from its start to the end of the longest chain that waits for it."""
    lengths = list(seconds)
    for task in reversed(range(len(nodes))):
        for parent, _ in nodes[task].parents:
            lengths[parent] = max(lengths[parent], seconds[parent] + lengths[task])
    return lengths


def simulate(
    nodes: Sequence[Node], seconds: Sequence[float], workers: int, priorities: Sequence[float] = ()
) -> Iterator[Event]:
    """Yield the starts and ends of a run in which a free worker takes a ready task at once.

    It takes the one of highest priority or, without priorities, the one that has waited longest.
    """
    children: dict[int, list[int]] = {}
    for task, node in enumerate(nodes):
        for parent, _ in node.parents:
            children.setdefault(parent, []).append(task)
    unmet = [len(node.parents) for node in nodes]
    now = 0.0
    ready: list[tuple[float, int]] = []
    running: list[tuple[float, int]] = []

    def release(task: int) -> None:
        if nodes[task].kind == FILES:
            heapq.heappush(running, (now, task))
        else:
            heapq.heappush(ready, (-priorities[task] if priorities else now, task))

    for task, count in enumerate(unmet):
        if not count:
            release(task)
    while ready or running:
        # All that ends at this moment ends first, since it may release a more urgent task.
        if ready and len(running) < workers and not (running and running[0][0] <= now):
            _, task = heapq.heappop(ready)
            heapq.heappush(running, (now + seconds[task], task))
            yield Event(now, task, ended=False)
            continue
        now, task = heapq.heappop(running)
        yield Event(now, task, ended=True)
        for child in children.get(task, ()):
            unmet[child] -= 1
            if not unmet[child]:
                release(child)
