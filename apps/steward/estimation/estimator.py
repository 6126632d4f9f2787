"""steward's estimator: it learns from each finished task, at a cost that does not grow."""

from .curve import Curve
from .usage import Usage


class Estimator:
    """Estimates a task's needs from its kind and the size of its inputs."""

    def __init__(self) -> None:
        self._curves: dict[str, tuple[Curve, Curve, Curve]] = {}
        self._timed_tasks = 0
        self._total_seconds = 0.0

    def start_run(self) -> None:
        """Make all records so far history, which counts for less than what is learnt next."""
        for curves in self._curves.values():
            for curve in curves:
                curve.start_run()

    def learn(self, kind: str, input_bytes: float, usage: Usage) -> None:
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

    def estimate(self, kind: str, input_bytes: float) -> Usage:
        """The figures with the least relative error for one task.

        They lie below the mean where records scatter, so add up `expected_seconds` instead.
        """
        curves = self._curves.get(kind, ())
        return Usage(*[curve.typical(input_bytes) if curve.count else None for curve in curves])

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
