"""Progress of a long load, on stderr."""

import contextlib
import sys
import time
from typing import Self

_QUIET_SECONDS = 2.0
_TERMINAL_INTERVAL = 0.2
_LOG_INTERVAL = 2.0


def tell(text: str) -> None:
    """Write to stderr in one piece. A closed stderr is no reason to lose the answer."""
    if sys.stderr is not None:
        with contextlib.suppress(OSError):
            sys.stderr.write(text)
            sys.stderr.flush()


class Progress:
    """Counts up to `total`; use it in a `with` block.

    Shares are balanced, so MAIN shows its own as the job's and no message is spent on it.
    With `show=None` nothing appears unless the load turns out long.
    """

    def __init__(self, label: str, total: int, show: bool | None = None) -> None:
        self._label = label
        self._total = total
        self._show = show
        self._done = 0
        self._began = time.monotonic()
        self._due = self._began + (0 if show else _QUIET_SECONDS)
        self._last = ""
        self._terminal = sys.stderr is not None and sys.stderr.isatty()

    def __enter__(self) -> Self:
        self.advance(0)
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if not self._last:
            return
        if failure is None:
            self._print(f"100% in {time.monotonic() - self._began:.1f} s")
        if self._terminal:
            tell("\n")

    def advance(self, amount: int) -> None:
        self._done += amount
        now = time.monotonic()
        if self._show is False or now < self._due:
            return
        elapsed = now - self._began
        # Lines in a log come ever more rarely, so that an hour's load does not fill it.
        self._due = now + (
            _TERMINAL_INTERVAL if self._terminal else max(_LOG_INTERVAL, elapsed / 10)
        )
        if not self._done:
            self._print("0%")
        elif self._done > self._total:  # a pipe, whose size nobody knows
            self._print(f"{self._done / 1e6:.0f} MB read")
        elif self._done < self._total:
            left = elapsed * (self._total - self._done) / self._done
            self._print(f"{100 * self._done // self._total}%, about {left:.0f} s left")

    def _print(self, state: str) -> None:
        text = f"{self._label}: {state}"
        tell(f"\r{text:{len(self._last)}}" if self._terminal else f"{text}\n")
        self._last = text
