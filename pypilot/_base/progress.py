"""One line on standard error that says how far a job has come."""

import math
import sys
import time
from collections import deque
from collections.abc import Callable
from typing import Self

from pypilot._base import stderr
from pypilot._base.units import format_duration, format_size

_REDRAW_SECONDS = 0.2
_LONGEST_SILENCE_SECONDS = 60.0
_SHORT_LOAD_SECONDS = 2.0
# The rate is taken over this many samples, at least a second apart and each with new work done.
_RATE_SAMPLES = 60


class _Line:
    """Redrawn on a terminal. Under a launcher or in a log, whole lines come ever more rarely."""

    def __init__(self, label: str, quiet_seconds: float | None = None) -> None:
        self._label = label
        self._redraws = sys.stderr is not None and sys.stderr.isatty()
        self.width = 0
        self.due = self._pause(0) if quiet_seconds is None else quiet_seconds

    def show(self, elapsed: float, *parts: str) -> None:
        self.due = elapsed + self._pause(elapsed)
        self._write(parts, "" if self._redraws else "\n")

    def finish(self, elapsed: float, *parts: str) -> None:
        self._write((*parts, f"took {format_duration(elapsed)}"), "\n")

    def abandon(self) -> None:
        """Leave the cursor where an error's message can begin."""
        if self._redraws:
            stderr.write("\n")

    def _pause(self, elapsed: float) -> float:
        if self._redraws:
            return _REDRAW_SECONDS
        return min(max(1.0, elapsed / 2), _LONGEST_SILENCE_SECONDS)

    def _write(self, parts: tuple[str, ...], end: str) -> None:
        text = f"{self._label}: {', '.join(parts)}"
        self.width = max(self.width, len(text))
        stderr.write((f"\r{text:{self.width}}" if self._redraws else text) + end)


class Progress:
    """Shows counts of tasks, their rate and the time left on standard error.

    On a terminal one line is redrawn. Under a launcher or in a batch log, where that would be a
    mess, whole lines are printed: often at first, then once a minute.
    """

    def __init__(self, label: str, *, clock: Callable[[], float] = time.monotonic) -> None:
        self._line = _Line(label)
        self._clock = clock
        self._began = clock()
        self._samples = deque([(self._began, 0)], maxlen=_RATE_SAMPLES)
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
        if now - self._began >= self._line.due:
            self._line.show(now - self._began, *self._counts(), *self._outlook(now))

    def close(self) -> None:
        """Print the final counts."""
        elapsed = self._clock() - self._began
        rate = [_rate(self._worked() / elapsed)] if self._worked() > 0 and elapsed > 0 else []
        self._running = None
        self._line.finish(elapsed, *self._counts(), *rate)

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
        return parts if left is None else [*parts, _time_left(left)]


class LoadProgress:
    """Shows, inside a `with` block, what share of `total` bytes or steps is done.

    It draws the same line as `Progress`. With `show=None`, nothing appears unless the load
    has taken two seconds.
    """

    def __init__(
        self,
        label: str,
        total: int,
        show: bool | None = None,
        *,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._line = _Line(label, _SHORT_LOAD_SECONDS if show is None else 0 if show else math.inf)
        self._clock = clock
        self._began = clock()
        self._done, self._total = 0, total

    def __enter__(self) -> Self:
        self.advance(0)
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if self._line.width:
            if failure is None:
                self._line.finish(self._clock() - self._began, "100%")
            else:
                self._line.abandon()

    def advance(self, amount: int) -> None:
        """Count so much more as done, as often as you like."""
        self._done += amount
        elapsed = self._clock() - self._began
        if elapsed < self._line.due:
            return
        if not self._done:
            self._line.show(elapsed, "0%")
        elif self._done > self._total:  # A pipe, whose size nobody knows.
            self._line.show(elapsed, f"{format_size(self._done)} read")
        elif self._done < self._total:
            left = elapsed * (self._total - self._done) / self._done
            self._line.show(elapsed, f"{100 * self._done // self._total}%", _time_left(left))


def _rate(per_second: float) -> str:
    for unit, seconds in (("s", 1), ("min", 60), ("h", 3600)):
        count = per_second * seconds
        if count >= 1 or unit == "h":
            break
    return f"{count:,.0f}/{unit}" if count >= 100 else f"{count:.3g}/{unit}"


def _time_left(seconds: float) -> str:
    return f"{format_duration(round(seconds, 0))} left"
