"""The path of every message on a channel: the checks, the codec, the lock and the end."""

from collections.abc import Callable, Iterator
from typing import Any, cast

from pypilot._api.context import Context
from pypilot._api.graph import ChannelSpec, Process
from pypilot._api.observer import Call
from pypilot._base.errors import ChannelClosed, FormatMismatch, PilotError
from pypilot._base.mismatch import side_by_side
from pypilot._base.place import user_place
from pypilot._format.codec import Codec
from pypilot._format.function_names import DIGEST_NOTE
from pypilot._format.layout import detached, note_of
from pypilot._format.lookup import codec_to_read, codec_to_write
from pypilot._format.type_lookup import not_the_tuple
from pypilot._protocol.collectives import Members, attend_broadcast, attend_reduce
from pypilot._protocol.ends import Inlet, Outlet
from pypilot._protocol.envelopes import MEETING
from pypilot._protocol.node import CallSite

_MOST_CODECS = 256


class Codecs:
    """Finds the codec for a call. That of a format with no parameters takes one look."""

    def __init__(self, context: Context, reducing: bool) -> None:
        self._context = context
        self._reducing = reducing
        self._known: dict[str, Codec] = {}

    def to_write(self, fmt: str, arguments: tuple[Any, ...]) -> tuple[Codec, tuple[Any, ...]]:
        """Return the codec, and the values that stood among its parameters."""
        codec = self._known.get(fmt) if type(fmt) is str else None
        if codec is not None and codec.count == len(arguments):
            return codec, arguments
        exact = self._context.options.exact_dtypes
        codec, values = codec_to_write(fmt, arguments, self._reducing, exact)
        if len(values) == len(arguments):
            self.keep(fmt, codec)
        return codec, values

    def to_read(self, fmt: str, parameters: tuple[Any, ...]) -> Codec:
        codec = self._known.get(fmt) if type(fmt) is str and not parameters else None
        if codec is None:
            exact = self._context.options.exact_dtypes
            codec = codec_to_read(fmt, parameters, self._reducing, exact)
            if not parameters:
                self.keep(fmt, codec)
        return codec

    def keep(self, fmt: str, codec: Codec) -> None:
        if len(self._known) == _MOST_CODECS:
            self._known.clear()
        self._known[fmt] = codec


class Port:
    """A rank's access to a channel. A type's name stands where a format would."""

    def __init__(self, context: Context, spec: ChannelSpec) -> None:
        self._context = context
        self._spec = spec
        self._codecs = Codecs(context, False)
        # Only the end that this process holds is set.
        self._outlet = cast(Outlet, None)
        self._inlet = cast(Inlet, None)
        if spec.writer.rank == context.rank:
            self._outlet = Outlet(context.node, spec.number, spec.reader.rank)
        elif spec.reader.rank == context.rank:
            self._inlet = Inlet(context.node, spec.number, spec.writer.rank)
        # In any bundle but a selector: who meets, and whether only the bundle may use this end.
        self._members = cast(Members, None)
        self._is_hubs = False
        self._reduces = False

    def _join(self, members: Members, reduces: bool) -> None:
        self._members = members
        self._is_hubs = members.ranks[0] == self._context.rank
        self._reduces = reduces
        self._codecs = Codecs(self._context, reduces)

    @property
    def name(self) -> str:
        """Its name in errors, reports and traces."""
        return self._spec.name

    @property
    def writer(self) -> Process:
        """The process that may write and close."""
        return self._spec.writer

    @property
    def reader(self) -> Process:
        """The process that may read."""
        return self._spec.reader

    def __repr__(self) -> str:
        return f"<{self._spec}{self._spec.carries and ' of '}{self._spec.carries}>"

    def has_data(self) -> bool:
        """Return whether a message is there to be read. Never waits."""
        require_reader(self, "has_data")
        return self._look("has_data")[0]

    def is_closed(self) -> bool:
        """Return whether the channel is closed, and for its reader also empty. Never waits."""
        if self._outlet is not None:
            require_writer(self, "is_closed")
            return self._outlet.closed
        require_reader(self, "is_closed")
        return self._look("is_closed")[1]

    def _look(self, name: str) -> tuple[bool, bool]:
        """Return whether a message is there, and whether none ever will be."""
        context, inlet = self._context, self._inlet
        context.begin_poll()
        with Call(context.observers, "has_data", self._spec, "", ()) as call:
            found, is_over = bool(inlet.queue), False
            if not found:
                with context:
                    context.node.catch_up()
                    found = bool(inlet.queue)
                    if not found:
                        is_over = inlet.closed
                        context.found_nothing(name, self._spec)
            call.result = found
        return found, is_over

    def close(self) -> None:
        """Tell the reader that no more messages will come. Never waits, and may be repeated."""
        require_writer(self, "close")
        with Call(self._context.observers, "close", self._spec, "", ()), self._context:
            self._outlet.close()

    # These two spell out `with context`, which costs more than the rest of a small message.

    def _write(self, name: str, fmt: str, arguments: tuple[Any, ...]) -> int:
        context, outlet = self._context, self._outlet
        if outlet.closed:
            raise self._closed_to(name)
        if self._is_hubs:
            raise self._kept_for_the_bundle("write")
        codec, values = self._codecs.to_write(fmt, arguments)
        message = codec.encode(values)
        site = (name, self._spec, fmt)
        context.lock()
        try:
            if self._reduces and self._meets(codec, message[2]):
                attend_reduce(outlet, codec, message, self._members, site)
            else:
                outlet.write(message, site)
            if not context.is_tended:
                context.settle(None)
        except BaseException as error:
            context.settle(error)
            raise
        finally:
            context.unlocked[None] = None
        return message[2]

    def _read(
        self,
        name: str,
        fmt: str,
        args: tuple[Any, ...],
        timeout: float | None,
        out: Any,
        call: Call | None,
    ) -> Any:
        context, inlet = self._context, self._inlet
        if self._is_hubs:
            raise self._kept_for_the_bundle("read")
        deadline = None if timeout is None else context.deadline_after(timeout)
        codec = self._codecs.to_read(fmt, args)
        filling: Any = None
        if out is not None and not codec.is_plain_out(out):
            filling = filling_of(codec, out, self._spec)
        site = (name, self._spec, fmt)
        context.lock()
        try:
            if not inlet.await_news(site, deadline):
                context.found_nothing(name, self._spec)
                raise TimeoutError(f"no message came on {self._spec} within {timeout} s.")
            kind, content = next_message(self, codec)
            buffers = None if out is None or filling is not None else codec.fill(content, out)
            if out is not None and buffers is None:
                filling = filling or filling_of(codec, out, self._spec)
                buffers = filling.buffers(content)
            if kind == MEETING:
                separate = attend_broadcast(inlet, self._members, site, buffers)
            else:
                separate = inlet.take() if buffers is None else inlet.take_into(buffers)
            if not context.is_tended:
                context.settle(None)
        except BaseException as error:
            context.settle(error)
            raise
        finally:
            context.unlocked[None] = None
        if call is not None:
            call.size = codec.size_of(content)
        if filling is not None:
            return filling.finish(content, separate)
        return codec.decode(content, separate) if out is None else out

    def _require_writer(self, call: str) -> None:
        require_writer(self, call)
        if self._is_hubs:
            raise self._kept_for_the_bundle("write")
        if self._reduces:
            raise PilotError(
                f"{call}() cannot be used on {self._spec.bundle}, since its members help to "
                "combine large values. Call write()."
            )

    def _begin_write(self, call: str, fmt: str, arguments: tuple[Any, ...]) -> tuple[int, int]:
        if self._outlet.closed:
            raise self._closed_to(call)
        codec, values = self._codecs.to_write(fmt, arguments)
        message = detached(codec.encode(values))
        with self._context:
            mark = self._outlet.begin(message)
            self._context.node.is_committed = False
        return message[2], mark

    def _end_write(self, mark: int, site: CallSite) -> None:
        self._outlet.await_taken(mark, site)
        self._context.node.complete()

    def _meets(self, codec: Codec, size: int) -> bool:
        if self._context.node.kind_of_message(size, True) != MEETING:
            return False
        # Only arrays can be combined on the way to the hub.
        return "object" not in [field.form for field in codec.fields]

    def _closed_to(self, call: str) -> ChannelClosed:
        return ChannelClosed(f"{self._spec} is closed. Call close() after the last {call}().")

    def _kept_for_the_bundle(self, call: str) -> PilotError:
        bundle = self._spec.bundle
        assert bundle
        return PilotError(
            f"the hub cannot {call} one channel of {bundle}. Call {bundle.hub_call}(), "
            "or make a plain channel."
        )

    def _mismatch(self, content: bytes, codec: Codec) -> FormatMismatch:
        theirs, ours = note_of(content), codec.note
        here = f"{ours.description}, at {user_place()}"
        sides = [
            (f"{self._spec.writer.name} wrote", f'"{theirs.text}"', theirs.description),
            (f"{self._spec.reader.name} reads", f'"{ours.text}"', here),
        ]
        advice = "Use the same format at both ends."
        if any(field.function for field in codec.fields):
            advice = "Use the same format and the same function at both ends."
            advice += f" {DIGEST_NOTE}" * ("#" in theirs.description + ours.description)
        return FormatMismatch(side_by_side(f"format mismatch on {self._spec}", sides, advice))


class FormatPort(Port):
    def write(self, fmt: str, *values: Any) -> None:
        """Send one message, which holds a value for each term of the format.

        Up to 4 KiB of data, this returns at once unless 64 messages are unread. Above that, it
        waits until the message has been read. Raises `FormatError` if a value does not fit, and
        `ChannelClosed` after `close`.
        """
        require_writer(self, "write")
        if not self._context.observers:
            self._write("write", fmt, values)
            return
        with Call(self._context.observers, "write", self._spec, fmt, values) as call:
            call.size = self._write("write", fmt, values)

    def read(self, fmt: str, *args: Any, timeout: float | None = None, out: Any = None) -> Any:
        """Wait for the next message, and return its value, or a tuple for several terms.

        A lone array is put into `out`, if that is given, and `out` is returned. Raises
        `TimeoutError` if no message begins within `timeout` seconds, `FormatMismatch` if it was
        written with another format or has not the shape of `out`, and `ChannelClosed` after the
        last. None loses a message.
        """
        require_reader(self, "read")
        if not self._context.observers:
            return self._read("read", fmt, args, timeout, out, None)
        with Call(self._context.observers, "read", self._spec, fmt, args) as call:
            call.result = self._read("read", fmt, args, timeout, out, call)
        return call.result

    def messages(self, fmt: str, *args: Any) -> Iterator[Any]:
        """Yield each message's value, as `read` would return it, until the writer closes."""
        require_reader(self, "messages")
        if self._is_hubs:
            raise self._kept_for_the_bundle("read")
        self._codecs.to_read(fmt, args)
        return until_closed(self.read, (fmt, *args))


class TypedPort(Port):
    def __init__(self, context: Context, spec: ChannelSpec, codec: Codec) -> None:
        Port.__init__(self, context, spec)
        self._codec = codec
        self._type = codec.note.text
        self._codecs.keep(self._type, codec)

    def send(self, value: Any) -> None:
        """Send one value. It waits as `Channel.write` does.

        Raises `FormatError` if the value is not of the type, and `ChannelClosed` after `close`.
        """
        require_writer(self, "send")
        if not self._context.observers:
            self._write("send", self._type, values_of(self._codec, value))
            return
        with Call(self._context.observers, "send", self._spec, self._type, (value,)) as call:
            call.size = self._write("send", self._type, values_of(self._codec, value))

    def receive(self, timeout: float | None = None, *, out: Any = None) -> Any:
        """Wait for the next value, and return it. An array is put into `out`, if that is given.

        Raises `TimeoutError` if no message begins within `timeout` seconds, `FormatMismatch` if it
        has not the shape of `out`, and `ChannelClosed` after the last. None loses a value.
        """
        require_reader(self, "receive")
        if not self._context.observers:
            return self._read("receive", self._type, (), timeout, out, None)
        with Call(self._context.observers, "receive", self._spec, self._type, ()) as call:
            call.result = self._read("receive", self._type, (), timeout, out, call)
        return call.result

    def __iter__(self) -> Iterator[Any]:
        require_reader(self, "receive")
        return until_closed(self.receive, ())


def until_closed(read: Callable[..., Any], arguments: tuple[Any, ...]) -> Iterator[Any]:
    while True:
        try:
            value = read(*arguments)
        except ChannelClosed:
            return
        yield value


def values_of(codec: Codec, value: Any) -> tuple[Any, ...]:
    """Return what a type's codec encodes: the value, or the items of a tuple of several."""
    if codec.count == 1:
        return (value,)
    if not isinstance(value, tuple) or len(value) != codec.count:
        raise not_the_tuple(codec, value)
    return tuple(value)


def filling_of(codec: Codec, out: Any, source: object) -> Any:
    # This loads NumPy.
    from pypilot._format import filling

    return filling.Filling(codec, out, source)


# As methods, these would be looked up on each call, in case a subclass had its own.


def next_message(port: Port, codec: Codec) -> tuple[int, bytes]:
    """Return the first message of an inlet that has news, if the codec accepts it."""
    if not port._inlet.queue:
        raise ChannelClosed(f"{port._spec} is closed, and all its messages have been read.")
    message = port._inlet.queue[0]
    if not codec.accepts(message[1]):
        raise port._mismatch(message[1], codec)
    return message


def require_writer(port: Port, call: str) -> None:
    if port._outlet is None or not port._context.is_running:
        raise port._context.wrong_caller(call, port._spec, "its writer", port._spec.writer)


def require_reader(port: Port, call: str) -> None:
    if port._inlet is None or not port._context.is_running:
        raise port._context.wrong_caller(call, port._spec, "its reader", port._spec.reader)
