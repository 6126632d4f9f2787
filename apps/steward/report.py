"""How far a campaign has come, as text and as JSON."""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pypilot.progress import printable

from .records import FAILED, STATES

FAILURES_SHOWN = 20
_STDERR_LINES = 5
_JSON_FORMAT = 1


class Failure(NamedTuple):
    task: str
    error: str
    stderr: str


class Summary(NamedTuple):
    counts: Mapping[str, int]
    failures: Sequence[Failure]
    archive_error: str | None = None
    unarchived: int = 0
    signal: int = 0

    def counts_line(self) -> str:
        return ", ".join(f"{self.counts[state]:,} {state}" for state in STATES)

    def failure_lines(self) -> list[str]:
        lines = []
        for failure in self.failures[:FAILURES_SHOWN]:
            lines.append(f"failed: {failure.task}: {failure.error}")
            lines += [
                f"    {line}" for line in failure.stderr.rstrip().splitlines()[-_STDERR_LINES:]
            ]
        if (more := self.counts[FAILED] - FAILURES_SHOWN) > 0:
            lines.append(f"and {more:,} more; `steward status --json` lists them all")
        return [printable(line.expandtabs()) for line in lines]

    def json(self) -> str:
        counts = {state: self.counts[state] for state in STATES}
        failures = [failure._asdict() for failure in self.failures]
        return json.dumps({"format": _JSON_FORMAT, **counts, "failures": failures}, indent=2)
