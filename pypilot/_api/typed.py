"""Channels and queues that carry values of one Python type."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Generic, NoReturn, TypeVar

from pypilot._api.overlap import Overlap
from pypilot._api.port import TypedPort, values_of
from pypilot._api.queue_port import QueuePort
from pypilot._base.errors import FormatError

T = TypeVar("T")


class _Typed(Generic[T]):
    """The types of the calls that the ports define, and the answers to a format's calls."""

    if TYPE_CHECKING:

        def send(self, value: T) -> None: ...

        def receive(self, timeout: float | None = None, *, out: T | None = None) -> T: ...

        def __iter__(self) -> Iterator[T]: ...

    else:
        # A type checker must not see these, so that it refuses them too.

        def write(self, *arguments: Any) -> NoReturn:
            """Raise `FormatError`, which says to call `send`."""
            raise self._takes_no_format("write()", "send(value)")

        def writing(self, *arguments: Any) -> NoReturn:
            """Raise `FormatError`, which says to call `sending`."""
            raise self._takes_no_format("writing()", "sending(value)")

        def read(self, *arguments: Any, **options: Any) -> NoReturn:
            """Raise `FormatError`, which says to call `receive`."""
            raise self._takes_no_format("read()", "receive()")

        def messages(self, *arguments: Any) -> NoReturn:
            """Raise `FormatError`, which says to loop over the channel."""
            raise self._takes_no_format("messages()", "`for value in channel:`")

    def sending(self, value: T) -> AbstractContextManager[None, None]:
        """Begin to send a value on entry to a `with` block, and complete the send on exit.

        Entry never waits, and raises as `send` does. Exit waits as `send` would, unless the block
        has raised. The reader gets the value as it was on entry.
        """
        port: Any = self
        port._require_writer("sending")
        return Overlap(port, "sending", port._type, values_of(port._codec, value))

    def _takes_no_format(self: Any, wrong: str, right: str) -> FormatError:
        return FormatError(
            f"{self._spec} carries {self._type}, and so takes no format. Use {right} in place of "
            f"{wrong}."
        )


class TypedChannel(_Typed[T], TypedPort):
    """Carries values of one type from one process to another, in order.

    `Pilot.channel` makes it, when given `carries=`. A loop over it receives until the close. A call
    at the wrong end, or while the job is not running, raises `PilotError`.
    """


class Queue(_Typed[T], QueuePort):
    """Gives each of its writer's items to one of its readers: the next that asks.

    `Pilot.queue` makes it. A reader's loop over it ends when it is closed and empty. A call at the
    wrong end, or while the job is not running, raises `PilotError`.
    """
