"""The path of every call on a team: the caller, its place, the turn and the observers."""

import sys
from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any

from pypilot._api.context import Context
from pypilot._api.graph import BundleSpec
from pypilot._api.observer import Call
from pypilot._base.compiled import is_compiled
from pypilot._base.errors import FormatError, PilotError
from pypilot._base.place import user_place
from pypilot._base.quoting import shown
from pypilot._format.parcels import is_plain_array
from pypilot._protocol.team.member import Member
from pypilot._protocol.team.signature import packed_place

_frame_above = sys._getframe
# A compiled function has no frame of its own.
_CALLERS_DEPTH = 1 if is_compiled(sys.modules[__name__]) else 2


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
        # For each offset in the bytecode, the code that last called from there, and its place.
        self._places: dict[int, tuple[CodeType, bytes]] = {}

    def index(self, use: str) -> int:
        if self._member is None:
            raise self._outsider(use)
        return self._member.index

    def call(self, work: Callable[..., Any], *arguments: Any) -> Any:
        """Return `work(member, *arguments)`. Only a public method may call this.

        The first argument is the call's signature, and the next the value that a trace shows.
        """
        context, member, signature = self._context, self._member, arguments[0]
        if member is None or not context.is_running:
            context.require_running(f"{signature.name}() on {self.spec}")
            raise self._outsider(f"called {signature.name}() on")
        frame = _frame_above(_CALLERS_DEPTH)
        place = self._places.get(frame.f_lasti)
        if place is None or place[0] is not frame.f_code:
            place = self._places[frame.f_lasti] = frame.f_code, packed_place(user_place(frame))
        if not context.observers:
            return self._attend(member, place[1], work, arguments, None)
        call = Call(context.observers, signature.name, self.spec, signature.terms, arguments[1:2])
        call.neighbours, call.place = signature.neighbours, place[1]
        with call:
            call.result = self._attend(member, call.place, work, arguments, call)
        return call.result

    def _attend(
        self,
        member: Member,
        place: bytes,
        work: Callable[..., Any],
        arguments: tuple[Any, ...],
        call: Call | None,
    ) -> Any:
        context = self._context
        context.take_turn()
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
            context.turn[None] = None
            if call is not None and member.calls != calls_before:
                call.size = member.given
        return result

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
