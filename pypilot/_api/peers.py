"""A team's calls that concern only two members: the checks, the lock and the observers."""

import operator
import sys
from collections.abc import Mapping
from typing import Any

from pypilot._api.observer import Call
from pypilot._api.pending import Pending
from pypilot._api.team_port import TeamPort
from pypilot._base.compiled import is_compiled
from pypilot._base.errors import FormatError, FormatMismatch, PilotError
from pypilot._base.mismatch import members_disagree
from pypilot._base.place import user_place
from pypilot._base.quoting import shown
from pypilot._format.out_arrays import fill, require_array
from pypilot._format.parcels import Parcel, pack, size_of, unpack
from pypilot._protocol.team.member import Member
from pypilot._protocol.team.signature import unpacked_place
from pypilot._protocol.team.streams import ANYONE, IN_PLACE, Source, Tag

_frame_above = sys._getframe
# A compiled function has no frame of its own.
_CALLERS_DEPTH = 0 if is_compiled(sys.modules[__name__]) else 1
_LONGEST_TAG = 200


class Peers:
    """The part of `Team` that is compiled."""

    def __init__(self, port: TeamPort) -> None:
        self._port = port

    def send(self, x: Any, to: int, tag: int | str = 0) -> None:
        """Send `x` to the member with the index `to`. Those with one tag arrive in order.

        Up to 4 KiB of data, this returns at once unless 64 messages with that tag are unreceived.
        Above that, it waits until the message has been received. A member may send to itself, and
        that never waits.
        """
        place = self._port.place_of(_frame_above(_CALLERS_DEPTH))
        self._send("send", x, to, tag, place)

    def begin_send(self, x: Any, to: int, tag: int | str = 0) -> Pending:
        """Send a copy of `x` without waiting. `result()` waits as `send` would have."""
        self._port.require_none_abandoned()
        place = self._port.place_of(_frame_above(_CALLERS_DEPTH))
        pending: Pending = self._send("begin_send", x, to, tag, place)
        return pending

    def receive(
        self, source: int, tag: int | str = 0, timeout: float | None = None, *, out: Any = None
    ) -> Any:
        """Wait for the next message with this tag from the member `source`, and return its value.

        `out` is an array to fill and return. Raises `TimeoutError` if no message begins within
        `timeout` seconds, and `FormatMismatch` if it has not the shape and dtype of `out`. Neither
        loses a message.
        """
        member = self._port.member_for("receive")
        rank = rank_at(member, source, "source=")
        return self._receive("receive", member, rank, checked_tag(tag), timeout, out)[1]

    def receive_any(self, tag: int | str = 0, timeout: float | None = None) -> tuple[int, Any]:
        """Wait for a message with this tag from any member, and return `(source, value)`.

        Senders take turns. Raises `TimeoutError` if none begins within `timeout` seconds.
        """
        member = self._port.member_for("receive_any")
        rank, value = self._receive("receive_any", member, ANYONE, checked_tag(tag), timeout, None)
        return member.ranks.index(rank), value

    def has_data(self, source: int | None = None, tag: int | str = 0) -> bool:
        """Return whether a message with this tag is there, from `source` or anyone. Never waits."""
        port = self._port
        member, context = port.member_for("has_data"), port.context
        rank = ANYONE if source is None else rank_at(member, source, "source=")
        tag = checked_tag(tag)
        context.begin_poll()
        if not context.observers:
            return self._look((member.number, tag), rank)
        call = self._call("has_data", (), rank, tag)
        call.is_poll = True
        with call:
            call.result = self._look((member.number, tag), rank)
        return bool(call.result)

    def _look(self, key: tuple[int, Tag], rank: int) -> bool:
        context, streams = self._port.context, self._port.streams
        with context:
            if streams.ready(key, rank) is None:
                context.node.catch_up()
            if streams.ready(key, rank) is not None:
                return True
            self._found_nothing("has_data", rank)
        return False

    def _found_nothing(self, name: str, rank: int) -> None:
        context = self._port.context
        if context.polls_to_time:
            context.on_poll(name, self._port.spec, None if rank == ANYONE else rank)

    def _call(self, name: str, arguments: tuple[Any, ...], sender: int | None, tag: Tag) -> Call:
        call = Call(self._port.context.observers, name, self._port.spec, "", arguments)
        call.is_collective = False
        if sender is not None:
            call.expects = None if sender == ANYONE else sender, tag
        return call

    def _send(self, name: str, x: Any, to: Any, tag: Any, place: bytes) -> Any:
        port = self._port
        member = port.member_for(name)
        rank, tag, parcel = rank_at(member, to, "to="), checked_tag(tag), pack(x)
        if not port.context.observers:
            return self._post(name, member, rank, tag, parcel, place, None)
        call = self._call(name, (x,), None, tag)
        size = size_of(parcel)
        call.sends, call.is_early, call.place = ((rank, tag, size),), name != "send", place
        with call:
            pending = self._post(name, member, rank, tag, parcel, call.place, call)
            call.size = size
        return pending

    def _post(
        self,
        name: str,
        member: Member,
        rank: int,
        tag: Tag,
        parcel: Parcel,
        place: bytes,
        call: Call | None,
    ) -> Pending | None:
        port = self._port
        context, pending = port.context, None
        context.lock()
        try:
            member.place = place
            if name == "send":
                port.streams.send(member, rank, tag, parcel)
            else:
                operation, terms = port.streams.begin_send(member, rank, tag, parcel)
                origin = name, terms, port.spec, place
                pending = Pending(context, operation, origin, None, call, port)
            if not context.is_tended:
                context.settle(None)
        except BaseException as error:
            context.settle(error)
            raise
        finally:
            context.unlocked[None] = None
        return pending

    def _receive(
        self, name: str, member: Member, rank: int, tag: Tag, timeout: Any, out: Any
    ) -> tuple[int, Any]:
        """Return the sender's rank, and the value."""
        if not self._port.context.observers:
            return self._take(name, member, rank, tag, timeout, out, None)
        with self._call(name, (), rank, tag) as call:
            taken = self._take(name, member, rank, tag, timeout, out, call)
            call.result = taken[1]
        return taken

    def _take(
        self,
        name: str,
        member: Member,
        rank: int,
        tag: Tag,
        timeout: Any,
        out: Any,
        call: Call | None,
    ) -> tuple[int, Any]:
        context, streams = self._port.context, self._port.streams
        deadline = None if timeout is None else context.deadline_after(timeout)
        buffer = None if out is None else require_array(out, "out=", True)
        context.lock()
        try:
            source = streams.look_for((member.number, tag), rank)
            if source is None:
                source = streams.wait_for(member, name, rank, tag, deadline)
            if source is None:
                self._found_nothing(name, rank)
                raise _timed_out(member, rank, tag, timeout)
            if rank == ANYONE:
                streams.send_to_the_back(source)
            parcel, place = streams.take(source, buffer if buffer is out else None)
            if out is not None and parcel is not IN_PLACE and not fill(out, unpack(parcel)):
                streams.put_back(source, parcel, place)
                raise _misfit(member, source, unpack(parcel), place, out)
            if not context.is_tended:
                context.settle(None)
        except BaseException as error:
            context.settle(error)
            raise
        finally:
            context.unlocked[None] = None
        if call is not None:
            call.size = size_of(parcel) if buffer is None else buffer.nbytes
            call.received = ((source.rank, tag, call.size),)
        return source.rank, unpack(parcel) if out is None else out


def checked_receivers(member: Member, values: Any) -> dict[int, Any]:
    if type(values) is not dict and not isinstance(values, Mapping):
        raise FormatError(
            f"deliver() takes a dict from members' indices to values, not {shown(values)}."
        )
    return {checked_index(member, to, "a key of deliver()"): x for to, x in values.items()}


def rank_at(member: Member, index: Any, role: str) -> int:
    return member.ranks[checked_index(member, index, role)]


def checked_index(member: Member, index: Any, role: str) -> int:
    if type(index) is not int or not 0 <= index < member.size:
        whole = operator.index(index) if hasattr(type(index), "__index__") else -1
        if not 0 <= whole < member.size:
            raise PilotError(
                f"{role} is a member's index, from 0 to {member.size - 1} in {member.subject}, "
                f"not {shown(index)}."
            )
        return int(whole)
    return index


def checked_tag(tag: Any) -> Tag:
    if type(tag) is not int and type(tag) is not str:
        if isinstance(tag, str):
            # `str` would give the name of an enum's member.
            tag = "".join(tag)
        elif hasattr(type(tag), "__index__"):
            tag = int(operator.index(tag))
    if type(tag) is int and -(2**63) <= tag < 2**63:
        return tag
    if type(tag) is str and len(tag) <= _LONGEST_TAG:
        return tag
    raise PilotError(
        f"a tag is an integer of up to 64 bits or a string of up to {_LONGEST_TAG} characters, "
        f"not {shown(tag)}."
    )


def _timed_out(member: Member, rank: int, tag: Tag, timeout: float) -> TimeoutError:
    sender = "" if rank == ANYONE else f" from {member.name_of(rank)}"
    return TimeoutError(
        f"no message with tag {shown(tag)} came{sender} on {member.subject} within {timeout} s."
    )


def _misfit(member: Member, source: Source, value: Any, place: bytes, out: Any) -> FormatMismatch:
    sides = [
        (member.name_of(source.rank), f"sent {shown(value)}, at {unpacked_place(place)}"),
        (member.name_at(member.index), f"has out= {shown(out)}, at {user_place()}"),
    ]
    advice = (
        "Give out= an array of the message's shape and dtype, or leave it out to get a new one."
    )
    return FormatMismatch(members_disagree(member.subject, sides, advice))
