"""The path of every call on a team: the caller, its place, the turn and the observers."""

import sys
from collections.abc import Callable, Sequence
from types import CodeType, FrameType
from typing import Any

from pypilot._api.context import Context
from pypilot._api.graph import BundleSpec
from pypilot._api.observer import Call
from pypilot._base.errors import FormatError, PilotError
from pypilot._base.place import user_place
from pypilot._base.quoting import shown
from pypilot._format.parcels import is_plain_array
from pypilot._protocol.team.member import Member
from pypilot._protocol.team.signature import Signature, packed_place

_MOST_PLACES = 1024


class TeamPort:
    """A rank's access to a team, which `Team` and its grids share."""

    def __init__(self, context: Context, spec: BundleSpec) -> None:
        self.spec = spec
        self._context = context
        self.ranks = _compact([process.rank for process in spec.members])
        self._member: Member | None = None
        if context.rank in self.ranks:
            self._member = Member(
                context.node, spec.number + 1, self.ranks, spec, context.graph.name_of
            )
        # Each holds its code, so that no other can get the same id.
        self._places: dict[tuple[int, int], tuple[bytes, CodeType]] = {}

    def index(self, use: str) -> int:
        if self._member is None:
            raise self._outsider(use)
        return self._member.index

    def call(self, signature: Signature, work: Callable[..., Any], *arguments: Any) -> Any:
        """Return `work(member, signature, *arguments)`. Only a public method may call this.

        The first argument, if there is one, is the value that a trace shows.
        """
        context, member = self._context, self._member
        if member is None or not context.is_running:
            context.require_running(f"{signature.name}() on {self.spec}")
            raise self._outsider(f"called {signature.name}() on")
        frame = sys._getframe(2)
        place = self._places.get((id(frame.f_code), frame.f_lasti)) or self._place_of(frame)
        if context.observers:
            call = Call(
                context.observers, signature.name, self.spec, signature.terms, arguments[:1]
            )
            call.neighbours = signature.neighbours
            with call:
                call.result = self._attend(member, place[0], signature, work, arguments, call)
            return call.result
        return self._attend(member, place[0], signature, work, arguments, None)

    def _attend(
        self,
        member: Member,
        place: bytes,
        signature: Signature,
        work: Callable[..., Any],
        arguments: tuple[Any, ...],
        call: Call | None,
    ) -> Any:
        context = self._context
        context.take_turn()
        calls_before = member.calls
        try:
            member.place = place
            result = work(member, signature, *arguments)
            if not context.is_tended:
                context.settle(None)
        except BaseException as error:
            context.settle(error)
            raise
        finally:
            context.turn[None] = None
            if call is not None and member.calls != calls_before:
                call.size = member.given
        return result

    def _place_of(self, frame: FrameType) -> tuple[bytes, CodeType]:
        if len(self._places) == _MOST_PLACES:
            self._places.clear()
        place = packed_place(user_place(frame)), frame.f_code
        self._places[id(frame.f_code), frame.f_lasti] = place
        return place

    def _outsider(self, use: str) -> PilotError:
        caller = self._context.graph.name_of(self._context.rank)
        return PilotError(
            f"{caller} {use} {self.spec}, but is no member of it. Add it to the list in "
            "pilot.team(), or leave the team to its members."
        )


def _compact(ranks: list[int]) -> Sequence[int]:
    # A range takes no room in the snapshots that waiting members send to one another.
    run = range(ranks[0], ranks[0] + len(ranks))
    return run if ranks == list(run) else tuple(ranks)


def require_array(value: Any, role: str, *, to_fill: bool) -> None:
    if not is_plain_array(value):
        kind = "" if type(value).__name__ == "ndarray" else f" (a {type(value).__name__})"
        raise FormatError(
            f"{role} must be a plain NumPy array that holds no objects, not {shown(value)}{kind}."
        )
    if to_fill and not value.flags.writeable:
        raise FormatError(f"{role} is filled in place, but is read-only. Give it a copy.")
