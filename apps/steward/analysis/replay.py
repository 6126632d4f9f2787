"""Scores estimators on recorded runs, each estimated from all the others.

Offline, a run is estimated before it starts. Online, each task is estimated as it starts, from
its real input size and the tasks that have ended by then. Neither sees the task's own record.
"""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..estimation.estimator import Estimator
from ..estimation.usage import Usage, mean_of_known
from .baseline import Baseline
from .workflow import Event, Node, propagate, simulate


@dataclass(frozen=True)
class Run:
    """A recorded run. Its sequences have an item for each task; the last two may be unknown."""

    nodes: Sequence[Node]
    input_bytes: Sequence[float]
    usages: Sequence[Usage]
    workers: int = 1
    starts: Sequence[float] | None = None
    output_sizes: Sequence[Sequence[float]] = ()

    def records(self) -> Iterator[tuple[str, float, Usage]]:
        return zip((node.kind for node in self.nodes), self.input_bytes, self.usages, strict=True)

    def teach(self, estimator: Estimator) -> None:
        for task, record in enumerate(self.records()):
            estimator.learn(*record, self.output_sizes[task] if self.output_sizes else ())

    def events(self, workers: int | None = None) -> Iterator[Event]:
        """The recorded order if there is one and no `workers`, else a simulated one."""
        seconds = [usage.runtime or 0.0 for usage in self.usages]
        if workers or self.starts is None:
            return simulate(self.nodes, seconds, workers or self.workers)
        # On a tie a task's start sorts before its own end, so it is never told its own result.
        begun = [Event(start, task, False) for task, start in enumerate(self.starts)]
        ended = [Event(start + seconds[task], task, True) for start, task, _ in begun]
        return iter(sorted(begun + ended))


class Score:
    """Mean relative errors in percent: within a kind and run, then over runs, then over kinds."""

    def __init__(self) -> None:
        self.unestimated = 0
        self._errors: dict[str, dict[str, list[float]]] = {}

    def add(self, run: Run, estimates: Sequence[Usage]) -> None:
        errors = defaultdict(list)
        for (kind, _, truths), guesses in zip(run.records(), estimates, strict=True):
            self.unestimated += guesses.runtime is None
            for quantity, truth, guess in zip(Usage._fields, truths, guesses, strict=True):
                if truth and guess is not None:
                    errors[kind, quantity].append(100 * abs(guess - truth) / truth)
        for (kind, quantity), values in errors.items():
            of_kind = self._errors.setdefault(kind, {})
            of_kind.setdefault(quantity, []).append(statistics.fmean(values))

    def by_kind(self) -> dict[str, Usage]:
        return {
            kind: Usage(*[mean_of_known(errors.get(quantity, [])) for quantity in Usage._fields])
            for kind, errors in self._errors.items()
        }

    def overall(self) -> Usage:
        return Usage(*map(mean_of_known, zip(*self.by_kind().values(), strict=True)))


class Scores(NamedTuple):
    offline: Score
    online: Score


def leave_one_out(runs: Sequence[Run], workers: int | None = None) -> tuple[Scores, Scores]:
    """Return the scores of steward's estimator and of the baseline."""
    ours, theirs = Scores(Score(), Score()), Scores(Score(), Score())
    for index, run in enumerate(runs):
        others = [*runs[:index], *runs[index + 1 :]]
        baseline = Baseline(record for other in others for record in other.records())
        theirs.offline.add(run, [e.usage for e in propagate(run.nodes, baseline.estimate)])
        theirs.online.add(run, [baseline.estimate(kind, size) for kind, size, _ in run.records()])
        estimator = trained_on(others)
        estimates = propagate(run.nodes, estimator.estimate, estimator.output_sizes)
        ours.offline.add(run, [estimate.usage for estimate in estimates])
        ours.online.add(run, estimate_online(run, estimator, workers))
    return ours, theirs


def trained_on(runs: Sequence[Run]) -> Estimator:
    estimator = Estimator()
    for run in runs:
        run.teach(estimator)
        estimator.start_run()
    return estimator


def estimate_online(run: Run, estimator: Estimator, workers: int | None = None) -> list[Usage]:
    estimates = [Usage()] * len(run.nodes)
    for _, task, ended in run.events(workers):
        kind, size = run.nodes[task].kind, run.input_bytes[task]
        if ended:
            estimator.learn(kind, size, run.usages[task])
        else:
            estimates[task] = estimator.estimate(kind, size)
    return estimates
