"""Lets the recorder see calls through a method that the program took before the job started.

After `pilot.process(produce, channel.write)`, say, wrapping `channel.write` would come too late.
"""

from collections.abc import Callable
from typing import Any

from pypilot._trace.format import CALLS


def forward_calls(target: object) -> None:
    """Make each call of a new channel or bundle go to whatever has its name when it is made."""
    for call in CALLS:
        if hasattr(target, call):
            setattr(target, call, _forwarder(target, call))


def stop_forwarding(target: object) -> None:
    """Spare later look-ups the detour. Forwarders that the program holds go on working."""
    for call in CALLS:
        if hasattr(target, call):
            setattr(target, call, _current(target, call))


def _current(target: object, call: str) -> Callable[..., Any]:
    method: Callable[..., Any] = getattr(target, call)
    return getattr(method, "__wrapped__", method)


def _forwarder(target: object, call: str) -> Callable[..., Any]:
    def forward(*args: Any, **keywords: Any) -> Any:
        return _current(target, call)(*args, **keywords)

    forward.__wrapped__ = getattr(target, call)  # type: ignore[attr-defined]
    return forward
