"""The quantities that are measured and estimated."""

import statistics
from collections.abc import Iterable
from typing import NamedTuple


class Usage(NamedTuple):
    """Seconds of wall time, bytes written and peak bytes of memory; None where unknown."""

    runtime: float | None = None
    written: float | None = None
    memory: float | None = None


def mean_of_known(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.fmean(known) if known else None
