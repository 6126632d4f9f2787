"""A write that begins on entry to a `with` block, and is complete on exit."""

import sys
from types import TracebackType
from typing import Any, Protocol

from pypilot._api.context import Context
from pypilot._api.graph import BundleSpec, ChannelSpec
from pypilot._api.observer import Call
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


class Overlap:
    def __init__(self, writer: _Writer, call: str, fmt: str, arguments: tuple[Any, ...]) -> None:
        self._writer = writer
        self._call = call
        self._format = fmt
        self._arguments = arguments
        self._mark: int | None = None

    def __enter__(self) -> None:
        writer, self._mark = self._writer, 0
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
            writer._end_write(self._mark or 0, (self._call, writer._spec, self._format))

    def __del__(self) -> None:
        if self._mark is None:
            sys.stderr.write(
                f"pypilot: warning: {self._call}() on {self._writer._spec} at {user_place()} sent "
                f"nothing. Use it as `with channel.{self._call}(...):`.\n"
            )
