"""The path of every item on a queue, as `port` is for a channel."""

from collections.abc import Iterator
from typing import Any, cast

from pypilot._api.context import Context
from pypilot._api.graph import Process, QueueSpec
from pypilot._api.observer import Call
from pypilot._api.port import filling_of, until_closed, values_of
from pypilot._base.errors import ChannelClosed, PilotError
from pypilot._base.words import listed
from pypilot._format.codec import Codec
from pypilot._format.layout import Message, detached
from pypilot._protocol.node import CallSite
from pypilot._protocol.queues import QueueReaderEnd, QueueStore, QueueWriterEnd


class QueuePort:
    def __init__(self, context: Context, spec: QueueSpec, codec: Codec) -> None:
        self._context = context
        self._spec = spec
        self._codec = codec
        self._type = spec.carries
        self._send_site = ("send", spec, spec.carries)
        self._receive_site = ("receive", spec, spec.carries)
        self._capacity = spec.capacity or 2**62
        # Only the side that this process holds is set.
        self._store = cast(QueueStore, None)
        self._reader_end = cast(QueueReaderEnd, None)
        if spec.writer.rank == context.rank:
            self._store = QueueStore(
                context.node, ("finish", spec, None), context.options.recording
            )
        for channel, reader in zip(spec.links, spec.readers, strict=True):
            if self._store is not None:
                QueueWriterEnd(self._store, channel, reader.rank)
            elif reader.rank == context.rank:
                self._reader_end = QueueReaderEnd(context.node, channel, spec.writer.rank)

    @property
    def name(self) -> str:
        """Its name in errors, reports and traces."""
        return self._spec.name

    @property
    def writer(self) -> Process:
        """The process that may send and close."""
        return self._spec.writer

    @property
    def readers(self) -> tuple[Process, ...]:
        """The processes that may receive."""
        return tuple(self._spec.readers)

    def __repr__(self) -> str:
        return f"<{self._spec} of {self._type}>"

    def send(self, value: Any) -> None:
        """Add a copy of the value. This waits only while the queue holds `capacity` items.

        Raises `FormatError` if the value is not of the type, and `ChannelClosed` after `close`.
        """
        require_writer(self, "send")
        if not self._context.observers:
            self._send(value)
            return
        with Call(self._context.observers, "send", self._spec, self._type, (value,)) as call:
            call.size = self._send(value)

    def receive(self, timeout: float | None = None, *, out: Any = None) -> Any:
        """Wait for an item, and return it. An array is put into `out`, if that is given.

        Raises `TimeoutError` if none is offered within `timeout` seconds, `FormatMismatch` if it
        has not the shape of `out`, and `ChannelClosed` when the queue is closed and empty. None
        loses an item. The writer gets a quarter of a second to answer, whatever the timeout.
        """
        require_reader(self, "receive")
        if not self._context.observers:
            return self._receive(timeout, out, None)
        with Call(self._context.observers, "receive", self._spec, self._type, ()) as call:
            call.result = self._receive(timeout, out, call)
        return call.result

    def __iter__(self) -> Iterator[Any]:
        require_reader(self, "receive")
        return until_closed(self.receive, ())

    def has_data(self) -> bool:
        """Return whether an item is free, which another reader may still take first.

        It waits for no item, but up to a quarter of a second for the writer's answer.
        """
        require_reader(self, "has_data")
        return self._look("has_data")[0]

    def is_closed(self) -> bool:
        """Return whether the queue is closed, and for a reader also empty.

        For a reader it waits as `has_data` does.
        """
        if self._store is not None:
            require_writer(self, "is_closed")
            return self._store.closed
        require_reader(self, "is_closed")
        return self._look("is_closed")[1]

    def _look(self, name: str) -> tuple[bool, bool]:
        """Return whether an item is free, and whether none ever will be."""
        context, inlet = self._context, self._reader_end.inlet
        context.begin_poll()
        with Call(context.observers, "has_data", self._spec, "", ()) as call, context:
            call.result = found = self._reader_end.sees_an_item((name, self._spec, None))
            is_over = not found and inlet.closed and not inlet.queue
            if not found:
                context.found_nothing(name, self._spec)
        return found, is_over

    def close(self) -> None:
        """End each reader's loop, once all items are taken. Never waits, and may be repeated."""
        require_writer(self, "close")
        with Call(self._context.observers, "close", self._spec, "", ()), self._context:
            self._store.close()

    def discard(self) -> int:
        """Drop the items that no reader has taken, and return their number. Never waits.

        Without this call, an item that is left when the readers have finished fails the job.
        It does not close the queue.
        """
        require_writer(self, "discard")
        context = self._context
        with Call(context.observers, "discard", self._spec, "", ()), context:
            context.node.catch_up()
            count = self._store.discard()
        return count

    # `_send` and `_receive` spell out `with context`, as those of a channel do.

    def _send(self, value: Any) -> int:
        message = self._item("send", values_of(self._codec, value))
        context = self._context
        context.lock()
        try:
            self._store.await_space(self._capacity - 1, self._send_site)
            self._store.add(message)
            if not context.is_tended:
                context.settle(None)
        except BaseException as error:
            context.settle(error)
            raise
        finally:
            context.unlocked[None] = None
        return message[2]

    def _item(self, call: str, values: tuple[Any, ...]) -> Message:
        if self._store.closed:
            raise ChannelClosed(f"{self._spec} is closed. Call close() after the last {call}().")
        message = self._codec.encode(values)
        return detached(message) if message[1] else message

    def _receive(self, timeout: float | None, out: Any, call: Call | None) -> Any:
        context, inlet = self._context, self._reader_end.inlet
        deadline = None if timeout is None else context.deadline_after(timeout)
        codec = self._codec
        filling: Any = None
        if out is not None and not codec.is_plain_out(out):
            filling = filling_of(codec, out, self._spec)
        context.lock()
        try:
            if not self._reader_end.await_item(self._receive_site, deadline):
                context.found_nothing("receive", self._spec)
                raise TimeoutError(f"no item came on {self._spec} within {timeout} s.")
            if not inlet.queue:
                raise ChannelClosed(f"{self._spec} is closed, and all its items have been taken.")
            content = inlet.queue[0][1]
            buffers = None if out is None or filling is not None else codec.fill(content, out)
            if out is not None and buffers is None:
                filling = filling or filling_of(codec, out, self._spec)
                buffers = filling.buffers(content)
            separate = inlet.take() if buffers is None else inlet.take_into(buffers)
            if not context.is_tended:
                context.settle(None)
        except BaseException as error:
            context.settle(error)
            raise
        finally:
            context.unlocked[None] = None
        if call is not None:
            call.size, call.item = codec.size_of(content), self._reader_end.item
        if filling is not None:
            return filling.finish(content, separate)
        return codec.decode(content, separate) if out is None else out

    def _require_writer(self, call: str) -> None:
        require_writer(self, call)

    def _begin_write(self, call: str, fmt: str, arguments: tuple[Any, ...]) -> tuple[int, int]:
        message = self._item(call, arguments)
        with self._context:
            self._store.add(message)
        return message[2], self._capacity

    def _end_write(self, mark: int, site: CallSite) -> None:
        self._store.await_space(mark, site)


def require_writer(port: QueuePort, call: str) -> None:
    if port._store is None or not port._context.is_running:
        raise port._context.wrong_caller(call, port._spec, "its writer", port._spec.writer)


def require_reader(port: QueuePort, call: str) -> None:
    context = port._context
    if port._reader_end is None or not context.is_running:
        context.require_running(f"{call}() on {port._spec}")
        readers = listed([reader.name for reader in port._spec.readers])
        raise PilotError(
            f"{context.graph.name_of(context.rank)} called {call}() on {port._spec}, but only its "
            f"readers may: {readers}. Check which end each process holds: writers come first."
        )
