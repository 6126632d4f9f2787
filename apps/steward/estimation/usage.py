"""The quantities that are measured and estimated."""

from typing import NamedTuple


class Usage(NamedTuple):
    """Seconds of wall time, bytes written and peak bytes of memory; None where unknown."""

    runtime: float | None = None
    written: float | None = None
    memory: float | None = None
