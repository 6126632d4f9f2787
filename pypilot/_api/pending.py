"""A team's call that has begun, and goes on while the program computes."""

from collections.abc import Callable
from typing import Any

from pypilot._api.context import Context
from pypilot._api.graph import BundleSpec
from pypilot._api.observer import Call
from pypilot._base.errors import PilotError
from pypilot._protocol.team.background import Operation, Origin
from pypilot._protocol.team.signature import unpacked_place

_Origin = tuple[str, str, BundleSpec, bytes]


class Pending:
    """A call that goes on while the program computes or makes other calls.

    A team's and a grid's `begin_` methods make it. The program must finish it, with `result` or
    with a `done` that returns True. Otherwise the job fails with `PilotError`.
    """

    def __init__(
        self,
        context: Context,
        operation: Operation,
        origin: _Origin,
        finish: Callable[[Any], Any] | None,
        early: Call | None,
        port: object,
    ) -> None:
        """`finish` makes the result of the operation's value. Holding `port` keeps the team."""
        self._context = context
        self._operation: Operation | None = operation
        self._origin = origin
        self._finish = finish
        self._early = early
        self._port = port
        self._result: Any = None
        self._error: Exception | None = None
        context.unfinished[operation] = origin

    def __repr__(self) -> str:
        state = "finished" if self._operation is None else "pending"
        return f"<{state} {self._origin[0]}({self._origin[1]}) on {self._origin[2]}>"

    def __del__(self) -> None:
        if self._operation in self._context.unfinished:
            self._context.abandoned = self._origin

    def done(self) -> bool:
        """Return whether the call is finished, so that `result` will not wait. Never waits."""
        if self._operation is None:
            return True
        self._context.begin_poll()
        return self._try_to_finish("done", False)

    def result(self) -> Any:
        """Wait until the call is finished, and return what its waiting form would have.

        It may be called again, and gives the same answer.
        """
        if self._operation is not None:
            self._try_to_finish("result", True)
        if self._error is not None:
            raise self._error
        return self._result

    def _try_to_finish(self, name: str, waits: bool) -> bool:
        context = self._context
        if not context.is_running:
            context.require_running(f"{name}() of {self._origin[0]}() on {self._origin[2]}")
        if not context.observers:
            return self._attend(waits)
        call = Call(context.observers, name, self._origin[2], self._origin[0], ())
        early = () if self._early is None else (self._early,)
        call.is_collective, call.is_poll, call.completes = False, not waits, early if waits else ()
        is_done = False
        with call:
            is_done = self._attend(waits)
            call.result, call.completes = self._result if waits else is_done, early * is_done
        return is_done

    def _attend(self, waits: bool) -> bool:
        context, operation = self._context, self._operation
        assert operation is not None
        context.lock()
        try:
            if not (waits or operation.is_done()):
                context.node.catch_up()
            is_done = waits or operation.is_done()
            if is_done:
                operation.wait(self._origin)
            else:
                context.found_nothing("done", self._origin[2])
            if not context.is_tended:
                context.settle(None)
        except BaseException as error:
            context.settle(error)
            raise
        finally:
            context.unlocked[None] = None
        if is_done:
            self._conclude(operation)
        return is_done

    def _conclude(self, operation: Operation) -> None:
        try:
            self._result = None if self._finish is None else self._finish(operation.value)
        except Exception as error:
            self._error = error
        self._operation = self._port = self._finish = None
        del self._context.unfinished[operation]
        if self._error is not None:
            raise self._error


def never_finished(origin: Origin) -> PilotError:
    name, terms, team, place = origin
    return PilotError(
        f"{name}({terms}) on {team}, at {unpacked_place(place)}, was never finished. Keep the "
        "Pending that it returns, and call result() on that."
    )
