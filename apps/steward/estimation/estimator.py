"""steward's estimator: it learns from each finished task, at a cost that does not grow."""

from collections.abc import Sequence

from .curve import Curve
from .usage import Usage


class Estimator:
    """Estimates a task's needs from its kind and the size of its inputs."""

    def __init__(self) -> None:
        self._curves: dict[str, tuple[Curve, Curve, Curve]] = {}
        self._output_curves: dict[tuple[str, int], list[Curve]] = {}
        self._timed_tasks = 0
        self._total_seconds = 0.0

    def start_run(self) -> None:
        """Make all records so far history, which counts for less than what is learnt next."""
        for curves in [*self._curves.values(), *self._output_curves.values()]:
            for curve in curves:
                curve.start_run()

    def learn(
        self, kind: str, input_bytes: float, usage: Usage, output_sizes: Sequence[float] = ()
    ) -> None:
        """Record a task that succeeded."""
        curves = self._curves.get(kind)
        if curves is None:
            curves = self._curves[kind] = Curve(), Curve(), Curve()
        for curve, value in zip(curves, usage, strict=True):
            if value is not None:
                curve.learn(input_bytes, value)
        if usage.runtime is not None:
            self._timed_tasks += 1
            self._total_seconds += usage.runtime
        if (count := len(output_sizes)) > 1:
            if (kind, count) not in self._output_curves:
                self._output_curves[kind, count] = [Curve() for _ in output_sizes]
            for curve, size in zip(self._output_curves[kind, count], output_sizes, strict=True):
                curve.learn(input_bytes, size)

    def knows(self, kind: str) -> bool:
        return kind in self._curves

    def estimate(self, kind: str, input_bytes: float) -> Usage:
        """The figures with the least relative error for one task.

        They lie below the mean where records scatter, so add up `expected_seconds` instead.
        """
        curves = self._curves.get(kind, ())
        return Usage(*[curve.typical(input_bytes) if curve.count else None for curve in curves])

    def output_sizes(self, kind: str, input_bytes: float, count: int) -> list[float]:
        """The size of each of a task's `count` outputs, which are told apart by their order.

        The list is empty unless a task of this kind was seen to make that many, and several.
        """
        return [curve.typical(input_bytes) for curve in self._output_curves.get((kind, count), ())]

    def expected_seconds(self, kind: str, input_bytes: float | None = None) -> float | None:
        """The mean runtime, for sums such as the time left or the length of a path.

        Without a size it is the mean of the kind, and for a kind with no record the mean of
        all tasks. It is None until some task has finished.
        """
        curves = self._curves.get(kind)
        if curves is None or not curves[0].count:
            return self._total_seconds / self._timed_tasks if self._timed_tasks else None
        runtime = curves[0]
        return runtime.total / runtime.count if input_bytes is None else runtime.mean(input_bytes)
