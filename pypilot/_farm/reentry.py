"""Refuses a call of the farm that breaks into another on the same thread.

A signal handler, `__del__` or `__reduce__` can run while the farm pickles a call or holds a lock.
"""

import functools
import threading
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from pypilot._base.errors import PilotError
from pypilot._base.place import is_internal

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


class _State(threading.local):
    is_inside = False
    refusal: PilotError | None = None


_state = _State()


def refuse() -> None:
    if _state.is_inside:
        _state.refusal = PilotError(
            "a signal handler, __del__ or __reduce__ used the farm in the middle of another "
            "call of the farm\nSet a flag there, and use the farm from the program itself."
        )
        raise _state.refusal


def guarded(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Return a function during which `refuse` raises."""

    @functools.wraps(function)
    def call(*args: _Parameters.args, **keywords: _Parameters.kwargs) -> _Result:
        was_inside = _state.is_inside
        try:
            _state.is_inside = True
            return function(*args, **keywords)
        finally:
            _state.is_inside = was_inside

    return call


def exclusive(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """As `guarded`, and the function is itself refused during another."""

    @functools.wraps(function)
    def call(*args: _Parameters.args, **keywords: _Parameters.kwargs) -> _Result:
        state = _state
        if state.is_inside:
            refuse()
        try:
            state.is_inside, state.refusal = True, None
            result = function(*args, **keywords)
        finally:
            state.is_inside = False
        # If the farm's own code caught a refusal, it took it for a value that cannot be pickled.
        if (refusal := state.refusal) and (caught := refusal.__traceback__):
            state.refusal = None
            if is_internal(caught.tb_frame.f_code.co_filename):
                raise refusal
        return result

    return call
