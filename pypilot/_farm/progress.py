"""One line that says how far a job has come."""

import contextlib
import sys
import time
from collections import deque
from collections.abc import Callable

_REDRAW_SECONDS = 0.2
_LONGEST_SILENCE_SECONDS = 60.0
# The rate is taken over this many samples, at least a second apart and each with new work done.
_RATE_SAMPLES = 60


class Progress:
    """Shows counts, rate and time left on standard error.

    On a terminal one line is redrawn. Under a launcher or in a batch log, where that would be a
    mess, whole lines are printed: often at first, then once a minute.
    """

    def __init__(self, label: str, *, clock: Callable[[], float] = time.monotonic) -> None:
        self._label = label
        self._clock = clock
        self._redraws = sys.stderr is not None and sys.stderr.isatty()
        self._began = clock()
        self._next_line = self._began + (_REDRAW_SECONDS if self._redraws else 1.0)
        self._samples = deque([(self._began, 0)], maxlen=_RATE_SAMPLES)
        self._width = 0
        self.update(0)

    def update(
        self,
        done: int,
        *,
        failed: int = 0,
        total: int | None = None,
        running: int | None = None,
        reused: int = 0,
        seconds_left: float | None = None,
    ) -> None:
        """Give the counts so far, as often as you like.

        `reused` is the part of `done` that an earlier run did, which does not count toward the
        rate. Without `seconds_left`, the time left follows from the rate and `total`.
        """
        self._done, self._failed, self._total = done, failed, total
        self._running, self._reused, self._seconds_left = running, reused, seconds_left
        now = self._clock()
        then, worked_then = self._samples[-1]
        if now - then >= 1.0 and self._worked() > worked_then:
            self._samples.append((now, self._worked()))
        if now >= self._next_line:
            pause = min(max(1.0, (now - self._began) / 2), _LONGEST_SILENCE_SECONDS)
            self._next_line = now + (_REDRAW_SECONDS if self._redraws else pause)
            self._show(self._counts() + self._outlook(now), last=False)

    def close(self) -> None:
        """Print the final counts."""
        elapsed = self._clock() - self._began
        rate = [_rate(self._worked() / elapsed)] if self._worked() > 0 and elapsed > 0 else []
        self._running = None
        self._show([*self._counts(), *rate, f"took {_duration(elapsed)}"], last=True)

    def _worked(self) -> int:
        return self._done + self._failed - self._reused

    def _counts(self) -> list[str]:
        total = "" if self._total is None else f" of {self._total:,}"
        reused = f" ({self._reused:,} from the journal)" if self._reused else ""
        running = [] if self._running is None else [f"{self._running:,} running"]
        return [f"{self._done:,}{total} done{reused}", f"{self._failed:,} failed", *running]

    def _outlook(self, now: float) -> list[str]:
        then, worked_then = self._samples[0]
        rate = (self._worked() - worked_then) / (now - then)
        left = self._seconds_left
        if left is None and self._total is not None and rate > 0:
            left = max(0, self._total - self._done - self._failed) / rate
        parts = [_rate(rate)] if rate > 0 else []
        return parts if left is None else [*parts, f"{_duration(left)} left"]

    def _show(self, parts: list[str], *, last: bool) -> None:
        line = f"{self._label}: {', '.join(parts)}"
        if self._redraws:
            self._width = max(self._width, len(line))
            line = "\r" + line.ljust(self._width)
        # A closed terminal is no reason to lose the job.
        with contextlib.suppress(OSError, ValueError, AttributeError):
            sys.stderr.write(line if self._redraws and not last else line + "\n")
            sys.stderr.flush()


def _rate(per_second: float) -> str:
    for unit, seconds in (("s", 1), ("min", 60), ("h", 3600)):
        count = per_second * seconds
        if count >= 1 or unit == "h":
            break
    return f"{count:,.0f}/{unit}" if count >= 100 else f"{count:.3g}/{unit}"


def _duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"
