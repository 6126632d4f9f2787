"""Moments and a histogram of one resource's values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

# Over a wider range than this, bins of equal width would put nearly everything in the first.
_WIDEST_LINEAR_RANGE = 100


class Histogram(NamedTuple):
    """`counts[i]` values lie from `edges[i]` up to `edges[i + 1]`; the last bin holds its end."""

    scale: str
    edges: list[float]
    counts: list[int]


class Summary(NamedTuple):
    """Population moments. Kurtosis is the excess; it and skewness need values that differ."""

    records: int
    min: float
    max: float
    mean: float
    deviation: float
    skewness: float | None
    kurtosis: float | None
    histogram: Histogram


def summarise(values: Sequence[float], bins: int) -> Summary:
    data = np.asarray(values, dtype=float)
    low, high = float(data.min()), float(data.max())
    if low == high:
        only_bin = Histogram("linear", [low, high], [data.size])
        return Summary(data.size, low, high, low, 0.0, None, None, only_bin)
    mean, deviation = float(data.mean()), float(data.std())
    scores = (data - mean) / deviation
    skewness, kurtosis = float(np.mean(scores**3)), float(np.mean(scores**4)) - 3
    histogram = _histogram(data, low, high, bins)
    return Summary(data.size, low, high, mean, deviation, skewness, kurtosis, histogram)


def _histogram(data: np.ndarray, low: float, high: float, bins: int) -> Histogram:
    logarithmic = low > 0 and high > low * _WIDEST_LINEAR_RANGE
    spaced = np.geomspace(low, high, bins + 1) if logarithmic else np.linspace(low, high, bins + 1)
    counts, edges = np.histogram(data, np.unique(spaced))
    return Histogram("log" if logarithmic else "linear", edges.tolist(), counts.tolist())
