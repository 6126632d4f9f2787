"""The path of every call on a team: the caller, its place, the lock and the observers."""

import functools
import operator
import sys
from collections.abc import Callable, Iterable, Mapping
from types import CodeType, FrameType
from typing import Any

from pypilot._api.context import Context
from pypilot._api.graph import BundleSpec, SubteamSpec
from pypilot._api.observer import Call
from pypilot._api.pending import Pending, never_finished
from pypilot._base.compiled import is_compiled
from pypilot._base.errors import FormatError, PilotError
from pypilot._base.place import user_place
from pypilot._base.quoting import shown
from pypilot._format.parcels import is_plain_array, pack, size_of
from pypilot._protocol.envelopes import DECLARED
from pypilot._protocol.team.background import Rounds, Swaps, Task, begin
from pypilot._protocol.team.member import Member
from pypilot._protocol.team.moves import deliver_by_giver
from pypilot._protocol.team.signature import Signature, packed_place
from pypilot._protocol.team.splitting import compact, split
from pypilot._protocol.team.streams import Streams

_frame_above = sys._getframe
# A compiled function has no frame of its own.
_CALLERS_DEPTH = 1 if is_compiled(sys.modules[__name__]) else 2
_LONGEST_NAME = 80
_MOST_SHIFTS = 64
_UNORDERED = (Mapping, set, frozenset)


class TeamPort:
    """A rank's access to a team, which `Team` and its grids share."""

    def __init__(self, context: Context, spec: BundleSpec) -> None:
        self.spec = spec
        self.context = context
        if isinstance(spec, SubteamSpec):
            number, self.ranks = spec.number, spec.ranks
        else:
            number = (spec.number + 1) * DECLARED
            self.ranks = compact([process.rank for process in spec.members])
        self._size = len(self.ranks)
        self._shifts: dict[int, tuple[Signature, int]] = {}
        self._member: Member | None = None
        if context.rank in self.ranks:
            self._member = Member(context.node, number, self.ranks, spec, context.graph.name_of)
        if context.node.streams is None:
            context.node.streams = Streams(context.node)
        self.streams: Streams = context.node.streams
        # For each offset in the bytecode, the code that last called from there, and its place.
        self._places: dict[int, tuple[CodeType, bytes]] = {}

    def __del__(self) -> None:
        if self._member is not None and isinstance(self.spec, SubteamSpec):
            self.context.node.releases.append(self._member.release)

    def part(self, member: Member, signature: Signature, color: Any, key: Any) -> "TeamPort | None":
        """The work of a split. Return the port of the caller's new team."""
        number, ranks = split(member, signature, color, key)
        if color is None:
            return None
        name = f"{self.spec.name}/{color}"
        if len(name) > _LONGEST_NAME:
            name = f"{name[: _LONGEST_NAME // 2]}...{name[3 - _LONGEST_NAME // 2 :]}"
        port = TeamPort(self.context, SubteamSpec(number, name, ranks))
        port._places = self._places
        return port

    def index(self, use: str) -> int:
        if self._member is None:
            raise self._outsider(use)
        return self._member.index

    def root(self, root: Any) -> int:
        index = whole_number(root, "root")
        if not 0 <= index < self._size:
            raise PilotError(
                f"the root is a member's index, from 0 to {self._size - 1} in {self.spec}, "
                f"not {shown(root)}."
            )
        return index

    def one_share_each(self, shares: Any, call: str) -> list[Any]:
        kind: type = type(shares)
        given = None
        if kind is not list and is_plain_array(shares) and shares.ndim:
            # A loop over an array ends in an exception, which costs more than a small call.
            given = [shares[index] for index in range(len(shares))]
        elif kind is list or (_is_ordered(kind) and getattr(shares, "shape", None) != ()):
            given = list(shares)
        if given is None or len(given) != self._size:
            found = shown(shares) if given is None else f"{len(given)} shares"
            raise FormatError(
                f"{call}() on {self.spec} takes a sequence of {self._size} shares, one for "
                f"each member; not {found}. np.array_split(x, team.size) makes one of an array."
            )
        return given

    def shift_by(self, given: Any) -> tuple[Signature, int]:
        """Return a shift's signature, and its distance as an int."""
        by = whole_number(given, "by")
        known = self._shifts.get(by)
        if known is None:
            index, ranks = self.index("called shift() on"), self.ranks
            neighbours = {ranks[(index + step) % len(ranks)] for step in (by, -by)} - {ranks[index]}
            known = Signature("shift", f"by={by}", "", tuple(sorted(neighbours))), by
            if len(self._shifts) == _MOST_SHIFTS:
                self._shifts.clear()
            self._shifts[by] = known
        return known

    def call(self, work: Callable[..., Any], *arguments: Any) -> Any:
        """Return `work(member, *arguments)`. Only a public method may call this.

        The first argument is the call's signature, and the next the value that a trace shows.
        """
        member = self._member
        if member is None or not self.context.is_running:
            member = self.member_for(arguments[0].name)
        place = self.place_of(_frame_above(_CALLERS_DEPTH))
        if not self.context.observers:
            return self._attend(member, place, work, arguments, None)
        with self._call_of(arguments[0], arguments[1:2], place) as call:
            call.result = self._attend(member, call.place, work, arguments, call)
        return call.result

    def deliver(self, signature: Signature, values: dict[int, Any]) -> Any:
        """As `call`, but a trace shows each message."""
        member, arguments = self.member_for(signature.name), (signature, values)
        place = self.place_of(_frame_above(_CALLERS_DEPTH))
        if not self.context.observers:
            return self._attend(member, place, deliver_by_giver, arguments, None)
        call = self._call_of(signature, (values,), place)
        call.sends = [(self.ranks[to], None, size_of(pack(x))) for to, x in values.items()]
        with call:
            call.result = self._attend(member, call.place, deliver_by_giver, arguments, call)
            call.received = [(self.ranks[giver], None, -1) for giver in call.result]
        return call.result

    def begin(
        self,
        signature: Signature,
        rounds: Rounds | Task,
        finish: Callable[[Any], Any] | None,
        shown_value: Any = None,
        size: int = 0,
    ) -> Pending:
        """Begin a call that goes on in the background. Only a public method may call this.

        `finish` turns what `rounds` returns into the result. A trace shows the last two.
        """
        task = rounds if isinstance(rounds, Task) else Swaps(rounds)
        member, arguments, call = self.member_for(signature.name), (signature, task, size), None
        self.require_none_abandoned()
        place = self.place_of(_frame_above(_CALLERS_DEPTH))
        if self.context.observers:
            call = self._call_of(signature, () if shown_value is None else (shown_value,), place)
            call.is_early = True
            with call:
                self._attend(member, call.place, begin, arguments, call)
        else:
            self._attend(member, place, begin, arguments, None)
        origin = signature.name, signature.terms, self.spec, place
        return Pending(self.context, task, origin, finish, call, self)

    def require_none_abandoned(self) -> None:
        """A loop that drops each `Pending` should not run to its end before it fails."""
        if self.context.abandoned is not None:
            raise never_finished(self.context.abandoned)

    def member_for(self, call: str) -> Member:
        if self._member is None or not self.context.is_running:
            self.context.require_running(f"{call}() on {self.spec}")
            raise self._outsider(f"called {call}() on")
        return self._member

    def place_of(self, frame: FrameType) -> bytes:
        place = self._places.get(frame.f_lasti)
        if place is None or place[0] is not frame.f_code:
            place = self._places[frame.f_lasti] = frame.f_code, packed_place(user_place(frame))
        return place[1]

    def _call_of(self, signature: Signature, values: tuple[Any, ...], place: bytes) -> Call:
        call = Call(self.context.observers, signature.name, self.spec, signature.terms, values)
        call.neighbours, call.place = signature.neighbours, place
        return call

    def _attend(
        self,
        member: Member,
        place: bytes,
        work: Callable[..., Any],
        arguments: tuple[Any, ...],
        call: Call | None,
    ) -> Any:
        context = self.context
        context.lock()
        calls_before = member.calls
        try:
            member.place = place
            result = work(member, *arguments)
            if not context.is_tended:
                context.settle(None)
        except BaseException as error:
            context.settle(error)
            raise
        finally:
            context.unlocked[None] = None
            if call is not None and member.calls != calls_before:
                call.size = member.given
        return result

    def _outsider(self, use: str) -> PilotError:
        caller = self.context.graph.name_of(self.context.rank)
        return PilotError(
            f"{caller} {use} {self.spec}, but is no member of it. Add it to the list in "
            "pilot.team(), or leave the team to its members."
        )


def whole_number(value: Any, role: str) -> int:
    if type(value) is int:
        return value
    try:
        return int(operator.index(value))
    except TypeError:
        raise PilotError(
            f"{role}= counts members, so it takes an integer, not {shown(value)}."
        ) from None


@functools.lru_cache(maxsize=64)
def _is_ordered(kind: type) -> bool:
    return issubclass(kind, Iterable) and not issubclass(kind, _UNORDERED)
