"""`steward estimate`: what a plan's tasks will need, and how long the whole run will take."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pypilot_apps.common.errors import InputError

from ..estimation.estimator import Estimator
from ..graph import Graph
from ..plan import Plan
from ..records import Record, check_format
from ..states import TaskStates
from . import history, monitor_records
from .replay import trained_on
from .workflow import FILES, Estimate, Node, path_lengths, propagate, simulate


class TaskForecast(NamedTuple):
    task: str
    name: str
    done: bool
    input_bytes: float
    runtime: float | None
    written: float | None
    memory: float | None


class RunForecast(NamedTuple):
    """Seconds for all tasks, and for those not yet done. None while one of them has no record."""

    processes: int
    seconds: float | None
    seconds_left: float | None


class Forecast:
    """Learns from the runs in the files `earlier`, and then from the plan's own journal.

    With `assume_mean`, a task whose name has no record counts as the mean of all tasks.
    """

    def __init__(self, plan: Plan, earlier: Sequence[str], assume_mean: bool = False) -> None:
        self._plan = plan
        graph = Graph(plan)
        states = TaskStates(graph)
        runs, monitored = history.read_history(earlier)
        estimator = trained_on(runs)
        try:
            measured = _read_own_journal(states, estimator) if plan.journal.exists() else {}
        except OSError as error:
            raise InputError(str(error)) from error
        if records := monitor_records.in_order(itertools.chain(*monitored)):
            # They have no input sizes, so they would bend what was learnt from those.
            named = monitor_records.named_as_in(plan, records)
            history.run_of([one for one in named if not estimator.knows(one.name)]).teach(estimator)
        self._places = [0] * graph.size
        for place, node in enumerate(graph.order):
            self._places[node] = place
        self._nodes = [self._node(states, node) for node in graph.order]
        self._done = [bool(states.done[node]) for node in graph.order]
        kinds = dict.fromkeys(node.kind for node in self._nodes if node.kind != FILES)
        self.unknown = [kind for kind in kinds if not estimator.knows(kind)]
        self._is_timed = assume_mean or not self.unknown
        self._estimates = propagate(self._nodes, estimator.estimate, estimator.output_sizes)
        self._seconds = [
            0.0 if node.kind == FILES else estimator.expected_seconds(node.kind, size) or 0.0
            for node, (size, _, _) in zip(self._nodes, self._estimates, strict=True)
        ]
        for task, estimate in measured.items():
            self._estimates[self._places[task]] = estimate
            self._seconds[self._places[task]] = estimate.usage.runtime or 0.0

    def tasks(self) -> Iterator[TaskForecast]:
        """In the plan's order."""
        for key, place in zip(self._plan.keys(), self._places, strict=False):
            size, (runtime, written, memory), _ = self._estimates[place]
            name, done = self._nodes[place].kind, self._done[place]
            yield TaskForecast(
                key, name, done, round(size), runtime, _whole(written), _whole(memory)
            )

    def outputs(self, task: int) -> dict[str, int | None]:
        """The size of each of a task's outputs, by its path."""
        _, usage, sizes = self._estimates[self._places[task]]
        files = zip(self._plan.task(task).outputs, sizes, strict=True)
        return {path: None if usage.written is None else round(size) for path, size in files}

    def run(self, processes: int) -> RunForecast:
        if not (self._is_timed and any(self._seconds)):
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

    def _node(self, states: TaskStates, node: int) -> Node:
        """A task starts from the files that exist; its inputs add those that are yet to come."""
        graph = states.graph
        if node < len(self._plan):
            inputs = tuple((self._places[needed], (0,)) for needed in graph.before(node))
            outputs = graph.first_slot[node + 1] - graph.first_slot[node]
            return Node(self._plan.rule(node).name, states.input_bytes(node), inputs, outputs)
        reads: dict[int, list[int]] = {maker: [] for maker in graph.before(node)}
        for maker, output in graph.made(node):
            if not states.done[maker]:
                reads[maker].append(output)
        return Node(FILES, 0, tuple((self._places[m], tuple(read)) for m, read in reads.items()))


def _read_own_journal(states: TaskStates, estimator: Estimator) -> dict[int, Estimate]:
    """Bring the states and the estimator up to date, and return what the done tasks used."""
    measured = {}

    def visit(task: int, _row: object, record: Record, reason_to_run: str) -> None:
        if not reason_to_run:
            sizes = [output.size for output in record.outputs]
            measured[task] = Estimate(states.input_bytes(task), record.usage, sizes)

    with history.open_journal(states.plan.journal) as journal:
        check_format(journal)
        states.assess(journal, visit)
        history.read_journal(journal).teach(estimator)
    return measured


def _whole(amount: float | None) -> int | None:
    return None if amount is None else round(amount)
