"""The bundle whose hub reads from whichever channel is ready."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload

from pypilot._api.bundle import Bundle
from pypilot._api.channel import Channel
from pypilot._api.context import Context
from pypilot._api.graph import BundleSpec
from pypilot._api.selection import Selection
from pypilot._api.typed import TypedChannel
from pypilot._base.errors import FormatError

T = TypeVar("T")
if TYPE_CHECKING:
    import typing_extensions

    # With the default, `Selector` alone is a whole annotation. `typing` has none before 3.13.
    C = typing_extensions.TypeVar("C", covariant=True, default=Channel)
else:
    C = TypeVar("C", covariant=True)


class Selector(Bundle, Generic[C]):
    """Tells which of several channels has a message. `Pilot.selector` makes it.

    In an annotation, one over typed channels is a `Selector[TypedChannel[T]]`.
    """

    _kind = "selector"

    def __init__(self, context: Context, spec: BundleSpec, channels: Sequence[Any]) -> None:
        super().__init__(context, spec, channels)
        self._selection = Selection(context, spec, [channel._inlet for channel in channels])

    if TYPE_CHECKING:

        def __getitem__(self, index: int) -> C: ...  # type: ignore[override]

        def __iter__(self) -> Iterator[C]: ...  # type: ignore[override]

    def select(self, timeout: float | None = None) -> int:
        """Wait for a channel with a message, and return its index. Ready channels take turns.

        Raises `TimeoutError` if none is ready in time, and `ChannelClosed` if none is left open.
        """
        self._require_hub("select")
        return self._selection.select(timeout)

    def try_select(self) -> int | None:
        """Return what `select` would, or None if no channel has a message. Never waits."""
        self._context.begin_poll()
        self._require_hub("try_select")
        with self._observed("try_select", "", ()) as call, self._context:
            self._context.node.catch_up()
            index = self._selection.first_ready()
            call.result = found = None if index < 0 else index
            if found is None:
                self._context.found_nothing("try_select", self._spec)
        return found

    @overload
    def messages(self: "Selector[TypedChannel[T]]") -> Iterator[tuple[int, T]]: ...

    @overload
    def messages(self: "Selector[Channel]", fmt: str, *args: Any) -> Iterator[tuple[int, Any]]: ...

    def messages(self, fmt: str | None = None, *args: Any) -> Iterator[tuple[int, Any]]:
        """At the hub, yield each message as `(index, value)`, until all channels are closed.

        Over typed channels it takes no format. It waits as `select` does, and raises as `read` or
        `receive` does.
        """
        self._require_hub("messages")
        channels: Sequence[Any] = self._channels
        self._check_format(fmt, args)
        if fmt is None:
            return self._selection.messages([channel.receive for channel in channels], ())
        return self._selection.messages([channel.read for channel in channels], (fmt, *args))

    def send(self: "Selector[TypedChannel[T]]", value: T) -> None:
        """On the rim, send on the caller's channel, as `TypedChannel.send` does."""
        channel: Any = self._own_channel("send")
        channel.send(value)

    def sending(self: "Selector[TypedChannel[T]]", value: T) -> AbstractContextManager[None, None]:
        """On the rim, send around a block, as `TypedChannel.sending` does."""
        channel: Any = self._own_channel("sending")
        overlap: AbstractContextManager[None, None] = channel.sending(value)
        return overlap

    def _check_format(self, fmt: str | None, args: tuple[Any, ...]) -> None:
        are_typed = {bool(channel.carries) for channel in self._spec.channels}
        if len(are_typed) > 1:
            problem = "has channels with a type and without. Call select(), and then read that one"
        elif fmt is None and False in are_typed:
            problem = 'has channels without a type. Give their format, as in messages("%d")'
        elif fmt is not None and True in are_typed:
            problem = "has typed channels, and so takes no format. Call messages() with none"
        else:
            if fmt is not None:
                self._codecs.to_read(fmt, args)
            return
        raise FormatError(f"{self._spec} {problem}.")


def select_until(selector: Selector[Any], is_over: Callable[[], bool]) -> int | None:
    """Return what `select` would, or None once another thread or the clock has ended the wait."""
    context, first_ready, index = selector._context, selector._selection.first_ready, -1

    def has_news() -> bool:
        nonlocal index
        index = first_ready() if index < 0 else index
        return index >= 0 or is_over()

    with context:
        context.node.receive()
        if not has_news():
            context.node.serve_until(has_news)
    return None if index < 0 else index
