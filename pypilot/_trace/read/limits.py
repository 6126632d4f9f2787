"""How large a trace may be. Each limit is checked before the memory or the time is spent."""

from dataclasses import dataclass, fields

from pypilot._trace.format import TraceError


@dataclass(frozen=True)
class Limits:
    processes: int = 20_000
    channels: int = 100_000
    calls: int = 5_000_000
    messages: int = 5_000_000
    bytes_of_graph: int = 32_000_000
    bytes_of_entries: int = 100_000_000

    def check(self, what: str, count: int) -> None:
        """Raise TraceError if `count` is over the limit of that name."""
        if count > (most := getattr(self, what)):
            raise TraceError(
                f"the trace is too large to open: it has at least {count:,} "
                f"{what.replace('_', ' ')}, and the limit is {most:,}. Trace a smaller run, or add "
                "--no-limits if this machine has the memory."
            )


LIMITS = Limits()
NO_LIMITS = Limits(*(2**63 for _ in fields(Limits)))
