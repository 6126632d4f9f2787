"""The dV/dt estimator (Ferreira da Silva et al., 2013), which steward's is judged against."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..estimation.usage import Usage

_CORRELATED = 0.8


class _Line(NamedTuple):
    constant: float = 0.0
    per_byte: float = 0.0


class Baseline:
    """A ratio to the input size where the two correlate, else the mean. It is fitted once."""

    def __init__(self, records: Iterable[tuple[str, float, Usage]]) -> None:
        by_kind = defaultdict(list)
        for kind, input_bytes, usage in records:
            by_kind[kind].append((input_bytes, *usage))
        self._lines = {}
        for kind, rows in by_kind.items():
            sizes, *quantities = zip(*rows, strict=True)
            self._lines[kind] = [_fit(sizes, values) for values in quantities]

    def estimate(self, kind: str, input_bytes: float) -> Usage:
        lines = self._lines.get(kind, [])
        return Usage(
            *[line.constant + line.per_byte * input_bytes if line else None for line in lines]
        )


def _fit(sizes: Sequence[float], values: Sequence[float | None]) -> _Line | None:
    known = [(size, value) for size, value in zip(sizes, values, strict=True) if value is not None]
    if not known:
        return None
    x, y = zip(*known, strict=True)
    varied = len(set(x)) > 1 and len(set(y)) > 1
    if varied and statistics.correlation(x, y) > _CORRELATED:
        return _Line(per_byte=statistics.fmean(value / size for size, value in known if size))
    return _Line(constant=statistics.fmean(y))
