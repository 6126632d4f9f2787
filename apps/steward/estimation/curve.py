"""One quantity of one kind of task, as a function of the input size.

Records are filed by size class and by run. To estimate at a size, the records of the nearest
classes are scaled to it along a power law and then vote: near sizes count for more than far
ones, and the current run for more than earlier ones. Memory and the cost of a fit are bounded
by the number of classes, not of records.
"""

import heapq
import math
import statistics
from collections import deque
from typing import NamedTuple

import numpy as np

_CLASS_WIDTH = math.log(2) / 4
_NEIGHBOURS = 8
_RECORDS_KEPT = 64
_RUNS_KEPT = 8
_CURRENT_RUN_WEIGHT = 4.0
_STEEPEST = 2.0
_REFIT_GROWTH = 16
_LONGEST_REFIT_GAP = 4096


class RefitSchedule:
    """Due after every record at first, then whenever they have grown by a sixteenth.

    So fitting costs little for each record, however many there are.
    """

    def __init__(self) -> None:
        self._records = 0
        self._due = 1

    def count(self) -> bool:
        """Count one more record, and say whether the fit is now out of date."""
        self._records += 1
        if self._records < self._due:
            return False
        self._due += min(1 + self._records // _REFIT_GROWTH, _LONGEST_REFIT_GAP)
        return True


class _Batch:
    """The records of one size class in one run: sums over all of them, and the latest ones."""

    def __init__(self, run: int) -> None:
        self.run = run
        self.count = 0
        self.log_size_sum = 0.0
        self.value_sum = 0.0
        self.latest: deque[tuple[float, float]] = deque(maxlen=_RECORDS_KEPT)


class _Fit(NamedTuple):
    """Values at the centre of a size class."""

    typical: float
    mean: float


class Curve:
    def __init__(self) -> None:
        self.count = 0
        self.total = 0.0
        self._run = 0
        self._classes: dict[int, deque[_Batch]] = {}
        self._schedule = RefitSchedule()
        self._exponent: float | None = None
        self._fits: dict[int, _Fit] = {}

    def start_run(self) -> None:
        self._run += 1
        self._schedule = RefitSchedule()
        self._forget_fits()

    def learn(self, size: float, value: float) -> None:
        log_size = math.log1p(size)
        index = round(log_size / _CLASS_WIDTH)
        batches = self._classes.get(index)
        if batches is None:
            batches = self._classes[index] = deque(maxlen=_RUNS_KEPT)
        if not batches or batches[-1].run != self._run:
            batches.append(_Batch(self._run))
            self._forget_fits()
        batch = batches[-1]
        batch.count += 1
        batch.log_size_sum += log_size
        batch.value_sum += value
        batch.latest.append((log_size, value))
        self.count += 1
        self.total += value
        if self._schedule.count():
            self._forget_fits()

    def typical(self, size: float) -> float:
        """The value with the least relative error."""
        fit, scale = self._fit_near(size)
        return fit.typical * scale

    def mean(self, size: float) -> float:
        """The value that adds up to the right total over many tasks."""
        fit, scale = self._fit_near(size)
        return fit.mean * scale

    def _forget_fits(self) -> None:
        self._exponent = None
        self._fits.clear()

    def _fit_near(self, size: float) -> tuple[_Fit, float]:
        if self._exponent is None:
            self._exponent = self._fit_exponent()
        log_size = math.log1p(size)
        index = round(log_size / _CLASS_WIDTH)
        fit = self._fits.get(index)
        if fit is None:
            fit = self._fits[index] = self._fit(index, self._exponent)
        return fit, math.exp(self._exponent * (log_size - index * _CLASS_WIDTH))

    def _fit_exponent(self) -> float:
        """The slope of a log-log line through the classes' medians."""
        points = []
        for batches in self._classes.values():
            if records := [record for batch in batches for record in batch.latest if record[1]]:
                log_sizes, values = zip(*records, strict=True)
                points.append((statistics.median(log_sizes), math.log(statistics.median(values))))
        if len(points) < 2:
            return 0.0
        x, y = (np.array(points) - np.mean(points, axis=0)).T
        # Sizes that barely differ say nothing of a trend: the added term pulls their slope to 0.
        slope = float(x @ y / (x @ x + _CLASS_WIDTH**2))
        return min(max(slope, 0.0), _STEEPEST)

    def _fit(self, index: int, exponent: float) -> _Fit:
        centre = index * _CLASS_WIDTH
        nearest = heapq.nsmallest(_NEIGHBOURS, self._classes, key=lambda other: abs(other - index))
        records: list[tuple[float, float]] = []
        votes: list[float] = []
        weighted_sum = weighted_count = 0.0
        for other in nearest:
            for batch in self._classes[other]:
                weight = 1 / (1 + abs(other - index))
                if batch.run == self._run:
                    weight *= _CURRENT_RUN_WEIGHT
                records += batch.latest
                votes += [weight / len(batch.latest)] * len(batch.latest)
                scale = math.exp(exponent * (centre - batch.log_size_sum / batch.count))
                weighted_sum += weight * batch.value_sum * scale
                weighted_count += weight * batch.count
        log_sizes, values = np.array(records).T
        scaled = values * np.exp(exponent * (centre - log_sizes))
        return _Fit(_least_relative_error(scaled, np.array(votes)), weighted_sum / weighted_count)


def _least_relative_error(values: np.ndarray, votes: np.ndarray) -> float:
    """The e that minimises the sum of votes * |e - value| / value; 0 if most votes are for 0."""
    positive = values > 0
    if votes[positive].sum() <= votes.sum() / 2:
        return 0.0
    values, votes = values[positive], votes[positive]
    order = np.argsort(values)
    running = np.cumsum((votes / values)[order])
    return float(values[order[np.searchsorted(running, running[-1] / 2)]])
