"""Chooses the moment at which the watch begins. Until then it loads nothing."""

import functools
import sys
from collections.abc import Callable
from types import FrameType, ModuleType
from typing import Any

from pypilot._base import lending
from pypilot._base.place import is_internal
from pypilot._watch.environment import START

# A program cannot talk, or keep a method for later, without one of these.
_WAYS_IN = ("COMM_WORLD", "Comm", "Intracomm", "Cartcomm", "Request", "Message")
_IMPORTING = ("importlib", "_frozen_importlib")


def on_import(mpi: Any, invitation: str, at_exit: list[Callable[[], None]]) -> None:
    frame = sys._getframe()
    while frame.f_back and not frame.f_code.co_filename.startswith("<frozen"):
        frame = frame.f_back
    has_begun = False

    def begin() -> None:
        nonlocal has_begun
        if not has_begun and mpi.Is_initialized() and not mpi.Is_finalized():
            has_begun = True
            if type(mpi).__module__ == __name__:
                mpi.__class__ = ModuleType
            from pypilot._watch.rank.session import begin_session

            begin_session(invitation, at_exit)

    # To start a hub, the ranks must all begin together.
    may_wait = not invitation.startswith(START)
    if may_wait and is_internal(_caller_of_imports(frame)):
        _begin_on_use(mpi, begin)
    elif mpi.Is_initialized():
        begin()
    else:
        mpi.Init, mpi.Init_thread = _then(mpi.Init, begin), _then(mpi.Init_thread, begin)


def _begin_on_use(mpi: Any, begin: Callable[[], None]) -> None:
    """pypilot has loaded mpi4py for itself, and the program may never use it."""

    def way_in(name: str) -> property:
        def get(_: ModuleType) -> object:
            # While one of pypilot's compiled modules loads, the innermost frames are importlib's.
            if not is_internal(_caller_of_imports(sys._getframe(1))):
                begin()
            return vars(mpi)[name]

        return property(get, lambda _, value: vars(mpi).update({name: value}))

    ways = {name: way_in(name) for name in _WAYS_IN}
    mpi.__class__ = type("module", (ModuleType,), {"__module__": __name__, **ways})
    lending.listeners.append(lambda *_: begin())


def _caller_of_imports(frame: FrameType) -> str:
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_IMPORTING):
        frame = frame.f_back
    return frame.f_code.co_filename


def _then(function: Callable[..., Any], after: Callable[[], None]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        result = function(*arguments, **keywords)
        after()
        return result

    return call
