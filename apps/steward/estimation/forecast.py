"""`steward estimate`: what a plan's tasks will need, and how long the whole run will take."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pypilot_apps.common.errors import InputError

from ..graph import Graph
from ..ledger import Ledger
from ..plan import Plan
from ..records import DONE, Record, check_format
from . import history
from .estimator import Estimator
from .replay import trained_on
from .usage import Usage
from .workflow import FILES, Node, path_lengths, propagate, simulate


class TaskForecast(NamedTuple):
    task: str
    name: str
    done: bool
    input_bytes: float
    runtime: float | None
    written: float | None
    memory: float | None


class RunForecast(NamedTuple):
    """Seconds for all tasks, and for those not yet done. None until some task has a record."""

    processes: int
    seconds: float | None
    seconds_left: float | None


class Forecast:
    """Learns from the runs in the files `earlier`, and then from the plan's own journal."""

    def __init__(self, plan: Plan, earlier: Sequence[str]) -> None:
        self._plan = plan
        graph = Graph(plan)
        ledger = Ledger(graph)
        estimator = trained_on(history.read_runs(earlier))
        try:
            measured = _read_own_journal(ledger, estimator) if plan.journal.exists() else {}
        except OSError as error:
            raise InputError(str(error)) from error
        self._places = [0] * graph.size
        for place, node in enumerate(graph.order):
            self._places[node] = place
        self._nodes = [self._node(ledger, node) for node in graph.order]
        self._done = [bool(ledger.done[node]) for node in graph.order]
        self._estimates = list(propagate(self._nodes, estimator.estimate))
        self._seconds = [
            0.0 if node.kind == FILES else estimator.expected_seconds(node.kind, size) or 0.0
            for node, (size, _) in zip(self._nodes, self._estimates, strict=True)
        ]
        for task, usage in measured.items():
            place = self._places[task]
            self._estimates[place] = self._estimates[place][0], usage
            self._seconds[place] = usage.runtime or 0.0

    def tasks(self) -> Iterator[TaskForecast]:
        """In the plan's order."""
        for key, place in zip(self._plan.keys(), self._places, strict=False):
            size, (runtime, written, memory) = self._estimates[place]
            name, done = self._nodes[place].kind, self._done[place]
            yield TaskForecast(
                key, name, done, round(size), runtime, _whole(written), _whole(memory)
            )

    def run(self, processes: int) -> RunForecast:
        if not any(self._seconds):
            return RunForecast(processes, None, None)
        # With more than one process, MAIN only hands out the work.
        workers = max(processes - 1, 1)
        whole = self._duration(self._seconds, workers)
        left = [0.0 if done else s for s, done in zip(self._seconds, self._done, strict=True)]
        if left == self._seconds:
            return RunForecast(processes, whole, whole)
        return RunForecast(processes, whole, self._duration(left, workers))

    def _duration(self, seconds: Sequence[float], workers: int) -> float:
        if workers == 1 or not any(seconds):
            return math.fsum(seconds)
        events = simulate(self._nodes, seconds, workers, path_lengths(self._nodes, seconds))
        return max(event.time for event in events)

    def _node(self, ledger: Ledger, node: int) -> Node:
        """A task starts from the files that exist; its inputs add those that are yet to come."""
        graph = ledger.graph
        if node < len(self._plan):
            inputs = tuple((self._places[needed], 1.0) for needed in graph.before(node))
            return Node(self._plan.rule(node).name, ledger.inputs(node)[1], inputs)
        shares: dict[int, float] = {}
        for maker, _ in graph.made(node):
            outputs = graph.first_slot[maker + 1] - graph.first_slot[maker]
            place = self._places[maker]
            shares[place] = shares.get(place, 0.0) + (0.0 if ledger.done[maker] else 1 / outputs)
        return Node(FILES, 0, tuple(shares.items()))


def _read_own_journal(ledger: Ledger, estimator: Estimator) -> dict[int, Usage]:
    """Bring the ledger and the estimator up to date, and return what the done tasks used."""
    measured = {}

    def visit(task: int, _row: object, record: Record, state: str) -> None:
        if state == DONE:
            measured[task] = record.usage

    with history.open_journal(ledger.plan.journal) as journal:
        check_format(journal)
        ledger.survey(journal, visit)
        for record in history.run_of(journal.attempts()).records():
            estimator.learn(*record)
    return measured


def _whole(amount: float | None) -> int | None:
    return None if amount is None else round(amount)
