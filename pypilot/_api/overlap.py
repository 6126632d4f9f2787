"""A write that begins on entry to a `with` block, and is complete on exit."""

from types import TracebackType
from typing import Any, Protocol

from pypilot._api.context import Context
from pypilot._api.graph import BundleSpec, ChannelSpec
from pypilot._api.observer import Call
from pypilot._base.errors import PilotError
from pypilot._base.place import user_place
from pypilot._protocol.node import CallSite


class _Writer(Protocol):
    @property
    def _context(self) -> Context: ...

    @property
    def _spec(self) -> ChannelSpec | BundleSpec: ...

    def _require_writer(self, call: str) -> None: ...

    def _begin_write(self, call: str, fmt: str, arguments: tuple[Any, ...]) -> tuple[int, int]:
        """Send a copy without waiting. Return its size, and a mark for `_end_write`."""

    def _end_write(self, mark: int, site: CallSite) -> None: ...


def never_entered(call: str, subject: object, where: str = "") -> PilotError:
    return PilotError(
        f"{call}() on {subject}{where} sent nothing. Use it as `with channel.{call}(...):`."
    )


class Overlap:
    def __init__(self, writer: _Writer, call: str, fmt: str, arguments: tuple[Any, ...]) -> None:
        self._writer = writer
        self._call = call
        self._format = fmt
        self._arguments = arguments
        self._mark = 0
        self._key = object()
        writer._context.unbegun_writes[self._key] = call, writer._spec

    def __enter__(self) -> None:
        writer = self._writer
        writer._context.unbegun_writes.pop(self._key, None)
        writer._require_writer(self._call)
        observers = writer._context.observers
        with Call(observers, self._call, writer._spec, self._format, self._arguments) as call:
            call.size, self._mark = writer._begin_write(self._call, self._format, self._arguments)

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        # A wait could turn the exception into a deadlock. The copy goes on its way without one.
        if error is not None:
            return
        writer, context = self._writer, self._writer._context
        writer._require_writer(self._call)
        with Call(context.observers, "end_write", writer._spec, self._format, ()), context:
            writer._end_write(self._mark, (self._call, writer._spec, self._format))

    def __del__(self) -> None:
        # Its reader may be waiting, so the job ends now. Inside a call, that is left to its finish.
        context = self._writer._context
        if self._key in context.unbegun_writes and context.is_running and context.unlocked:
            context.lock()
            context.break_off(never_entered(self._call, self._writer._spec, f" at {user_place()}"))
