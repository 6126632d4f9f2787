"""Chooses the moment at which the watch begins. Until then it loads nothing."""

import functools
import os
import sys
from collections.abc import Callable
from types import FrameType, ModuleType
from typing import Any

from pypilot._base import lending
from pypilot._base.place import is_internal
from pypilot._os.invitation import MONITOR
from pypilot._runtime.marks import marks
from pypilot._watch.environment import START

# A program cannot talk, or keep a method for later, without one of these.
_WAYS_IN = ("COMM_WORLD", "Comm", "Intracomm", "Cartcomm", "Request", "Message")
_IMPORTING = ("importlib", "_frozen_importlib")


def load(
    execute: Callable[[Any], None],
    mpi: Any,
    invitation: str,
    at_exit: list[Callable[[], None]],
    shielded: Callable[[Callable[[], None]], None],
) -> None:
    """`execute` runs the module. `shielded` keeps the program's modules out of a call's imports."""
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
            shielded(lambda: _begin_session(invitation, at_exit))

    is_for_pypilot = is_internal(_caller_of_imports(frame))
    # The ranks that a job spawns inherit its environment, but have no monitor.
    tells = not is_for_pypilot and os.environ.get(MONITOR) == str(os.getppid())
    if tells:
        shielded(marks.connect)

    def starting(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        """MPI's start waits for all ranks, so `pypilot run` ends the job if one has failed."""
        # If pypilot is starting MPI for a job, it has told already.
        if not tells or marks.last == "starting":
            return function(*arguments, **keywords)
        marks.tell("starting")
        try:
            return function(*arguments, **keywords)
        finally:
            marks.tell("started")

    starting(execute, mpi)
    # To start a hub, the ranks must all begin together.
    may_wait = not invitation.startswith(START)
    if may_wait and is_for_pypilot:
        _begin_on_use(mpi, begin)
    elif mpi.Is_initialized():
        begin()
    else:
        mpi.Init = _then(starting, mpi.Init, begin)
        mpi.Init_thread = _then(starting, mpi.Init_thread, begin)


def _begin_session(invitation: str, at_exit: list[Callable[[], None]]) -> None:
    from pypilot._watch.rank.session import begin_session

    begin_session(invitation, at_exit)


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


def _then(
    through: Callable[..., Any], function: Callable[..., Any], after: Callable[[], None]
) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        result = through(function, *arguments, **keywords)
        after()
        return result

    return call
