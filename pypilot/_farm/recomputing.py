"""Tells the user why stored results are computed again."""

import contextlib
import os
import re
from collections import Counter, defaultdict
from pathlib import Path

from pypilot._base.errors import PilotError
from pypilot._base.stderr import say
from pypilot._base.words import counted, listed
from pypilot._os.invitation import RESTART

_COUNTS_OF_RESTARTS = (RESTART, "PYPILOT_AGAIN", "SLURM_RESTART_COUNT")


class Reasons:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._causes: dict[str, set[str]] = defaultdict(set)
        self._told: dict[str, int] = {}

    def add(self, function: str, causes: list[str]) -> None:
        self._counts[function] += 1
        self._causes[function].update(causes)

    def tell(self, *, is_final: bool) -> None:
        """Print a line for each function. At the end, print again those whose count has grown."""
        for function, count in self._counts.items():
            if function not in self._told or (is_final and count > self._told[function]):
                self._told[function] = count
                results = (
                    f"{counted(count, 'result')} of {function} {'is' if count == 1 else 'are'}"
                )
                say(f"{results} computed again, since {_changed(self._causes[function])}")


def refusal_to_begin_afresh(function: str, causes: list[str]) -> PilotError:
    return PilotError(
        f"this restart would compute the results of {function} afresh, since "
        f"{_changed(set(causes))}\nIf that does not affect the results, name it in "
        f"Farm(ignore=[...]). If it does, start the job again yourself."
    )


def is_restart() -> bool:
    """Say whether `pypilot run` or a scheduler has started this job again by itself."""
    if any(os.environ.get(name, "0") not in ("", "0") for name in _COUNTS_OF_RESTARTS):
        return True
    with contextlib.suppress(KeyError, OSError):
        ad = Path(os.environ["_CONDOR_JOB_AD"]).read_text(errors="replace")
        counts = dict(re.findall(r"^Num(Job|Shadow)Starts = (\d+)$", ad, re.MULTILINE))
        return int(counts["Job"]) > 0 and int(counts["Shadow"]) > 1
    return False


def _changed(causes: set[str]) -> str:
    return f"{listed(sorted(causes))} {'has' if len(causes) == 1 else 'have'} changed"
