"""Counts what the ranks of a simulated job send."""

from collections.abc import Callable
from typing import Any, NamedTuple

from pypilot._debug.caller import call
from pypilot._debug.rank import Simulated
from pypilot._job import modes
from pypilot._job.settings import Settings
from pypilot._protocol.envelopes import KIND_BITS, MEETING, NOTICE_END, NOTICE_PART


class Traffic(NamedTuple):
    messages: int
    # Credits, closes, go-aheads and the like.
    signals: int
    # What the search for deadlocks sends.
    notices: int
    bulk_bytes: int

    def since(self, earlier: "Traffic") -> "Traffic":
        return Traffic(*(now - then for now, then in zip(self, earlier, strict=True)))


def sent_so_far() -> Traffic:
    """Return what the calling rank has sent since it began."""
    mode = modes.chosen()
    assert isinstance(mode, Simulated)
    messages = signals = notices = 0
    for label, count in mode.link.envelopes_sent.items():
        kind = label % 2**KIND_BITS
        if kind <= MEETING:
            messages += count
        elif kind in (NOTICE_PART, NOTICE_END):
            notices += count
        else:
            signals += count
    return Traffic(messages, signals, notices, mode.link.bulk_bytes_sent)


def results_of_all(function: Callable[..., Any], *args: Any, size: int, seed: int = 0) -> list[Any]:
    """As `pypilot.testing.run`, but return what the function returned on each rank."""
    [answer] = call(function, args, Settings("call", size, seed), wants_all=True)
    if failure := answer.failure():
        raise failure
    return [answer.result(rank) for rank in range(size)]
