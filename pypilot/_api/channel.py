"""A one-way channel between two processes, on which each call gives a format."""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, NoReturn

from pypilot._api.overlap import Overlap
from pypilot._api.port import FormatPort
from pypilot._base.errors import FormatError
from pypilot._format.advice import term_for, type_for


class Channel(FormatPort):
    """Carries messages from one process to another, in order. `Pilot.channel` makes it.

    A call at the wrong end, or while the job is not running, raises `PilotError`.
    """

    def writing(self, fmt: str, *values: Any) -> AbstractContextManager[None, None]:
        """Begin a write on entry to a `with` block, and complete it on exit.

        Entry never waits, and raises as `write` does. Exit waits as `write` would, unless the block
        has raised. The reader gets the values as they were on entry.
        """
        self._require_writer("writing")
        return Overlap(self, "writing", fmt, values)

    # A type checker must not see these, so that it refuses them too.
    if not TYPE_CHECKING:

        def send(self, *values: Any) -> NoReturn:
            """Raise `FormatError`, which says to call `write`."""
            raise self._has_no_type("send()", "write", values)

        def sending(self, *values: Any) -> NoReturn:
            """Raise `FormatError`, which says to call `writing`."""
            raise self._has_no_type("sending()", "writing", values)

        def receive(self, *arguments: Any, **options: Any) -> NoReturn:
            """Raise `FormatError`, which says to call `read`."""
            raise self._has_no_type("receive()", "read", ())

        def __iter__(self) -> NoReturn:
            raise self._has_no_type("a loop over the channel", "messages", ())

    def _has_no_type(self, wrong: str, right: str, values: tuple[Any, ...]) -> FormatError:
        arguments, carries = "fmt" if right in ("read", "messages") else "fmt, ...", "TYPE"
        if len(values) == 1:
            term, dtype = term_for(values[0])
            arguments = ", ".join(filter(None, [f'"{term}"', dtype and "dtype", "value"]))
            carries = type_for(values[0])
        return FormatError(
            f"{self._spec} has no type, so each call on it takes a format. Use "
            f"{right}({arguments}) in place of {wrong}, or declare it with carries={carries}."
        )
