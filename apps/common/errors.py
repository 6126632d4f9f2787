"""The one error for bad input, and its way from any process to MAIN."""

from collections.abc import Sequence

import pypilot as pi
from pypilot.progress import printable
from pypilot_apps.common.sources import Source


class InputError(Exception):
    """A fault in a user's file. It prints as `FILE, line N, column C: problem`."""

    def __init__(
        self,
        problem: str,
        source: Source | str | None = None,
        line: int | None = None,
        column: int | str | None = None,
    ) -> None:
        super().__init__(problem, source, line, column)
        self.problem = problem
        self.source = source
        self.line = line
        self.column = column

    def __str__(self) -> str:
        labelled = (("", self.source), ("line ", self.line), ("column ", self.column))
        place = ", ".join(f"{label}{value}" for label, value in labelled if value is not None)
        return f"{printable(place)}: {self.problem}" if place else self.problem

    @property
    def position(self) -> tuple[int, int]:
        """Orders errors as one process, reading everything in turn, would meet them."""
        if self.source is None or isinstance(self.source, str):
            return -1, self.line or 0
        return self.source.number, self.line or 0


def shown(value: str, limit: int = 40) -> str:
    """Quote a user's value for a message: short, and with no control characters."""
    return repr(value) if len(value) <= limit else f"{value[:limit]!r}..."


class ErrorRelay:
    """Brings the earliest input error to MAIN, so that the message is the same for every P.

    Make it while configuring. Each worker calls `report` whenever MAIN calls `earliest`.
    MAIN raises the result after it has left `pilot.start()`, so the job ends in good order.
    """

    def __init__(self, pilot: pi.Pilot, workers: Sequence[pi.Process]) -> None:
        self._errors = pilot.gatherer(workers, pi.MAIN, name="input errors")

    def report(self, error: InputError | None) -> None:
        self._errors.write("%o", error)

    def earliest(self, own: InputError | None) -> InputError | None:
        errors = [error for error in (own, *self._errors.gather("%o")) if error is not None]
        return min(errors, key=lambda error: error.position, default=None)
