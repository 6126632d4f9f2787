"""A one-way channel between two processes."""

from __future__ import annotations

import functools
import numbers
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, cast

from pypilot._core import wire
from pypilot._core.ends import Inlet, Outlet, await_readers
from pypilot._core.errors import ChannelClosed, FormatError, FormatMismatch, PilotError
from pypilot._core.place import user_place
from pypilot._core.plan import Encoded, Plan, Signature, one_or_tuple, plan_to_read, plan_to_write
from pypilot._core.shortcuts import DECLINED, Packer, Unpacker, first_item, packer_for, unpacker_for

if TYPE_CHECKING:
    from pypilot._core.bundle import Bundle
    from pypilot._core.fitting import Array
    from pypilot._core.graph import Process
    from pypilot._core.job import Job

_SMALL = wire.SMALL
# A peer that answers a large message needs longer, since the copy has emptied its caches.
_ARRAY_SPINS = 4
_NO_PACKER: Any = (None, None)
_NO_UNPACKER: Any = (b"", None, None, None)


def deadline_after(timeout: float | None) -> float | None:
    if timeout is None:
        return None
    if not isinstance(timeout, numbers.Real) or not timeout >= 0:
        raise PilotError(f"a timeout is a number of seconds, 0 or more, or None; not {timeout!r}.")
    return None if timeout == float("inf") else time.monotonic() + float(timeout)


class Channel:
    """Carries messages from one process to another, in order. `Pilot.channel` makes it."""

    def __init__(self, job: Job, number: int, writer: Process, reader: Process, name: str) -> None:
        self._job = job
        self._number = number
        self._writer = writer
        self._reader = reader
        self._name = name
        self._bundle: Bundle | None = None
        # Only the end that this process holds is set, and only while the job runs.
        self._outlet = cast(Outlet, None)
        self._inlet = cast(Inlet, None)
        # A shortcut exists only while its call is known to be allowed, so it checks no more.
        self._packers: dict[str, tuple[Packer, Callable[[bytes], None]]] = {}
        self._unpackers: dict[str, Unpacker] = {}
        # The bytes of data in the last message, for the trace. Numeric shortcuts leave it alone.
        self._last_bytes = 0
        job.prepare_to_record(self)

    @property
    def name(self) -> str:
        return self._name

    @property
    def writer(self) -> Process:
        return self._writer

    @property
    def reader(self) -> Process:
        return self._reader

    def __repr__(self) -> str:
        return f"<{self._label}>"

    def write(self, fmt: str, *values: Any) -> None:
        """Send one message. Over 4 KiB, or with 64 unread, this waits for the reader."""
        # This and `read` are the hot path, so they spell out what `with node` and others do.
        try:
            pack, send = self._packers.get(fmt, _NO_PACKER)
            envelope = pack(*values) if pack else None
        except FormatError:
            raise
        except DECLINED:
            envelope = None
        if type(envelope) is not bytes:
            self._write(fmt, values, envelope if isinstance(envelope, Encoded) else None)
            return
        outlet = self._outlet
        node = outlet.node
        try:
            del node.turn
        except AttributeError:
            node.take_turn_from_courier()
        try:
            if outlet.sent >= outlet.window_end and envelope[0] == _SMALL:
                outlet.await_room(("write", self._label, fmt))
            try:
                send(envelope)
                outlet.sent += 1
                if envelope[0] != _SMALL:
                    self._finish_array(fmt, values[-1])
            except BaseException as error:
                self._job.unbreakable.break_off(error)
        finally:
            node.turn = True

    def read(self, fmt: str, *args: Any, timeout: float | None = None) -> Any:
        """Return the next message's value, or a tuple if the format has several terms.

        Raises `TimeoutError` if no message begins in time, and `ChannelClosed` after the last.
        """
        deadline = None if timeout is None else deadline_after(timeout)
        try:
            prefix, known_args, unpack, finish = self._unpackers.get(fmt, _NO_UNPACKER)
            usable = args == known_args
        except DECLINED:
            usable = False
        if not usable:
            return self._read(fmt, args, timeout, deadline)
        inlet = self._inlet
        node = inlet.node
        try:
            del node.turn
        except AttributeError:
            node.take_turn_from_courier()
        try:
            content = None
            if prefix[0] != _SMALL:
                content = self._take_array(fmt, prefix, unpack(prefix), deadline)
            else:
                inbox = node.link.inbox
                buffer = inbox.buffer
                while not inlet.queue and inbox.spin():
                    if buffer.startswith(prefix) and (content := unpack(buffer)) is not None:
                        inbox.is_emptied = True
                        inlet.taken += 1
                        if inlet.taken >= inlet.mind_credit_at:
                            with self._job.unbreakable:
                                inlet.mind_credit()
                        # For a lone number, even the call of `finish` would show.
                        if finish is first_item:
                            return content[0]
                        break
                    is_credit = buffer[0] == wire.CREDIT
                    node.sort_arrival()
                    if not is_credit:
                        break
                if content is None:
                    content = self._take_queued(fmt, prefix, unpack, deadline)
        finally:
            node.turn = True
        if content is None:
            return self._read(fmt, args, timeout, deadline)
        return finish(content) if finish else content

    def has_data(self) -> bool:
        """Return whether a message is there to be read. Never waits."""
        inlet = self._reading_end("has_data")
        if not inlet.queue:
            with inlet.node:
                inlet.node.catch_up()
        return bool(inlet.queue)

    def close(self) -> None:
        """Tell the reader that no more messages will come. Closing again does nothing."""
        outlet = self._writing_end("close")
        with outlet.node:
            self._packers.clear()
            outlet.close()

    def messages(self, fmt: str, *args: Any) -> Iterator[Any]:
        """Yield each message's value, as `read` would return it, until the writer closes."""
        self._reading_end("messages")
        self._plan_to_read(fmt, args)
        return self._messages(fmt, args)

    def _messages(self, fmt: str, args: tuple[Any, ...]) -> Iterator[Any]:
        while True:
            try:
                value = self.read(fmt, *args)
            except ChannelClosed:
                return
            yield value

    @functools.cached_property
    def _label(self) -> str:
        return f"channel {self._name!r} ({self._writer.name} -> {self._reader.name})"

    def _connect(self) -> None:
        node, rank = self._job.node, self._job.rank
        assert node
        if self._writer.rank == rank:
            self._outlet = node.outlets[self._number] = Outlet(
                node, self._number, self._reader.rank
            )
        if self._reader.rank == rank:
            self._inlet = node.inlets[self._number] = Inlet(node, self._number, self._writer.rank)

    def _forget_shortcuts(self) -> None:
        self._packers.clear()
        self._unpackers.clear()

    def _write(self, fmt: str, arguments: tuple[Any, ...], encoded: Encoded | None) -> None:
        outlet = self._open_outlet("write")
        bundle, options = self._bundle, self._job.options
        if bundle is not None:
            bundle._check_channel_call("write")
        reducing = bundle is not None and bundle._reduces
        plan, values = plan_to_write(fmt, arguments, reducing, options.exact_dtypes)
        parts, self._last_bytes = encoded or plan.encode(values)
        kind = self._job.kind_of_message(self._last_bytes, may_meet=reducing and plan.is_numeric)
        envelope, separate = wire.seal(kind, self._number, plan.packed_signature, parts)
        call = ("write", self._label, fmt)
        with outlet.node:
            if kind == wire.SMALL and outlet.sent >= outlet.window_end:
                outlet.await_room(call)
            with self._job.unbreakable:
                outlet.send(envelope, separate, call)
                if kind == wire.MEETING and bundle is not None:
                    outlet.await_go_ahead(call)
                    bundle._contribute(plan, parts)
                elif kind == wire.LARGE:
                    await_readers([outlet], call)
            if kind != wire.MEETING and self._job.may_shortcut(len(self._packers)):
                previous, _ = self._packers.get(fmt, _NO_PACKER)
                if found := packer_for(plan, envelope, arguments, self, previous):
                    packer, length = found
                    self._packers[fmt] = packer, outlet.node.link.sender(outlet.peer, length)

    def _read(
        self, fmt: str, args: tuple[Any, ...], timeout: float | None, deadline: float | None
    ) -> Any:
        inlet = self._reading_end("read")
        plan = self._plan_to_read(fmt, args)
        call = ("read", self._label, fmt)
        with inlet.node:
            if not inlet.await_news(call, deadline):
                raise TimeoutError(f"no message came on {self._label} within {timeout} s.")
            envelope = self._next_envelope(plan)
            with self._job.unbreakable:
                if envelope[0] == wire.MEETING and self._bundle is not None:
                    parts = self._bundle._attend(inlet, call)
                else:
                    parts = inlet.take()
        self._last_bytes = sum(map(len, parts))
        values = plan.decode(parts)
        if envelope[0] != wire.MEETING and self._job.may_shortcut(len(self._unpackers)):
            _, _, previous, _ = self._unpackers.get(fmt, _NO_UNPACKER)
            if unpacker := unpacker_for(plan, envelope, args, values, self, previous):
                self._unpackers[fmt] = unpacker
        return one_or_tuple(values)

    def _finish_array(self, fmt: str, array: Array) -> None:
        """Send the items of an array whose envelope has gone, and wait for the reader."""
        self._outlet.send_separately([array.data.cast("B")])
        self._last_bytes = array.nbytes
        await_readers([self._outlet], ("write", self._label, fmt))

    def _take_queued(
        self, fmt: str, prefix: bytes, unpack: Callable[[bytes], Any], deadline: float | None
    ) -> Any:
        """Wait for a message, and take its content. None leaves the rest to the general path."""
        inlet = self._inlet
        if not inlet.queue:
            inlet.await_news(("read", self._label, fmt), deadline)
        if not inlet.queue or not inlet.queue[0].startswith(prefix):
            return None
        if (content := unpack(inlet.queue[0])) is not None:
            with self._job.unbreakable:
                inlet.take_envelope()
        return content

    def _take_array(
        self, fmt: str, envelope: bytes, array: Array, deadline: float | None
    ) -> Array | None:
        """Fill and return `array`, if the next message has this envelope."""
        inlet = self._inlet
        buffers = [array.data.cast("B")]
        inlet.spin(_ARRAY_SPINS)
        if not inlet.queue:
            inlet.await_news(("read", self._label, fmt), deadline)
        if not inlet.queue or inlet.queue[0] != envelope:
            return None
        self._last_bytes = array.nbytes
        with self._job.unbreakable:
            inlet.take_into(buffers)
        return array

    def _plan_to_read(self, fmt: str, args: tuple[Any, ...]) -> Plan:
        if self._bundle is not None:
            self._bundle._check_channel_call("read")
        return plan_to_read(fmt, args, False, self._job.options.exact_dtypes)

    def _next_envelope(self, plan: Plan) -> bytes:
        """Return the first envelope of an inlet that has news, if its format is the plan's."""
        if not self._inlet.queue:
            raise ChannelClosed(f"{self._label} is closed, and all its messages have been read.")
        envelope = self._inlet.queue[0]
        self._check_format(envelope, plan)
        return envelope

    def _check_format(self, envelope: bytes, plan: Plan) -> None:
        written = wire.signature_of(envelope)
        if plan.accepts(written):
            return
        theirs, ours = Signature.unpack(written), plan.signature
        who = f"{self._writer.name} wrote", f"{self._reader.name} reads"
        texts = f'"{theirs.text}"', f'"{ours.text}"'
        left, middle = max(map(len, who)), max(map(len, texts))
        raise FormatMismatch(
            f"format mismatch on {self._label}\n"
            f"  {who[0]:{left}}  {texts[0]:{middle}}  {theirs.description}\n"
            f"  {who[1]:{left}}  {texts[1]:{middle}}  {ours.description}, at {user_place()}\n"
            "Use the same format at both ends."
        )

    def _open_outlet(self, call: str) -> Outlet:
        outlet = self._writing_end(call)
        if outlet.closed:
            raise ChannelClosed(f"{self._label} is closed. Call close() after the last {call}().")
        return outlet

    def _writing_end(self, call: str) -> Outlet:
        if not self._job.is_running or self._outlet is None:
            raise self._job.wrong_caller(call, self._label, "its writer", self._writer)
        return self._outlet

    def _reading_end(self, call: str) -> Inlet:
        if not self._job.is_running or self._inlet is None:
            raise self._job.wrong_caller(call, self._label, "its reader", self._reader)
        return self._inlet
