"""The first memory allocation that wastes least (Tovar et al., 2018).

A task first gets `a` bytes and, if it outgrows them, runs again with the limit M. At worst it
fails at its very end, so tasks hold a * T + M * T(a) byte-seconds, where T is the time of all
tasks and T(a) the time of those with a peak above `a`. Between two observed peaks that only
rises, so the best `a` is one of them.
"""

from .curve import RefitSchedule

# Peaks that agree in this many leading bits (within 0.8%) count as the largest of them.
_PEAK_BITS = 8


class MemoryAllocator:
    """Chooses the first allocation for one kind of task. `limit` is what a second try gets."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._classes: dict[int, tuple[int, float]] = {}
        self._schedule = RefitSchedule()
        self._best: int | None = limit

    def learn(self, peak_bytes: int, seconds: float) -> None:
        """Record a task that ran to its end. One that was cut short never showed its peak."""
        if peak_bytes <= 0:
            return
        peak = min(peak_bytes, self._limit)
        key = peak - peak % (1 << max(peak.bit_length() - _PEAK_BITS, 0))
        largest, total = self._classes.get(key, (0, 0.0))
        self._classes[key] = max(largest, peak), total + seconds
        if self._schedule.count():
            self._best = None

    def allocation(self) -> int:
        """Bytes for a task's first try: the limit itself until there is a record."""
        if self._best is None:
            self._best = self._least_waste()
        return self._best

    def _least_waste(self) -> int:
        total = sum(seconds for _, seconds in self._classes.values())
        above = 0.0
        costs = {}
        # Largest first, so that a tie goes to the allocation with fewer second tries.
        for peak, seconds in sorted(self._classes.values(), reverse=True):
            costs[peak] = peak * total + self._limit * above
            above += seconds
        return min(costs, key=costs.__getitem__)
