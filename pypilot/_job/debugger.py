"""Opens pdb in a process that can have the terminal, and says what to do in one that cannot."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from types import FrameType, TracebackType
from typing import TYPE_CHECKING, Any

from pypilot._base import stderr
from pypilot._base.place import is_internal, user_place
from pypilot._runtime.exit_hooks import hooks
from pypilot._runtime.output import flush_output

if TYPE_CHECKING:
    from pypilot._transport.link import Link


def watch_breakpoints_on_a_rank(rank: int, size: int) -> None:
    """A launcher gives its input to rank 0 alone, so elsewhere a prompt would wait for ever."""

    def obstacle() -> str | None:
        if os.isatty(0) or (rank == 0 and not _input_has_ended()):
            return None
        return (
            f"this rank has no input. To stop there, use `pypilot simulate -n {size} PROGRAM`, or "
            "record with -pisvc=r and use `pypilot replay --process NAME`."
        )

    _watch_breakpoints(obstacle)


def watch_simulated_breakpoints(link: Link, terminal: int | None) -> None:
    """`terminal` is the descriptor of the job's input, if anybody is there to type."""

    def obstacle() -> str | None:
        if terminal is None:
            return "nobody can answer. Use `pypilot simulate`, or pytest's -s."
        take_terminal(link, terminal)
        return None

    _watch_breakpoints(obstacle)


def take_terminal(link: Link, terminal: int) -> None:
    link.tell("debugging")
    if terminal:
        os.dup2(terminal, 0)


def post_mortem(error: BaseException | None) -> None:
    """Open pdb at the program's innermost line: of the error, or else of the present stack."""
    import pdb
    import traceback

    steps = list(traceback.walk_tb(error.__traceback__)) if error else []
    if not any(_is_users(frame) for frame, _ in steps):
        steps = list(traceback.walk_stack(sys._getframe()))[::-1]
    trace = None
    for frame, line in reversed(steps):
        if _is_users(frame):
            trace = TracebackType(trace, frame, frame.f_lasti, line)
    if trace:
        flush_output()
        pdb.post_mortem(trace)


def _is_users(frame: FrameType) -> bool:
    name = frame.f_code.co_filename
    return not is_internal(name) and not name.startswith("<frozen ")


def _watch_breakpoints(obstacle: Callable[[], str | None]) -> None:
    if sys.breakpointhook is not sys.__breakpointhook__ or os.environ.get("PYTHONBREAKPOINT"):
        return
    passed = set()

    def on_breakpoint(*_: Any, **__: Any) -> None:
        frame = sys._getframe(1)
        place = user_place(frame)
        who = hooks.job.context.who if hooks.job else "a process"
        if not (reason := obstacle()):
            import pdb

            stderr.say(f"{who} has stopped at breakpoint(), at {place}")
            flush_output()
            pdb.Pdb().set_trace(frame)
        elif place not in passed:
            passed.add(place)
            stderr.warn(f"{who} goes past breakpoint() at {place}, since {reason}")

    sys.breakpointhook = on_breakpoint


def _input_has_ended() -> bool:
    import select

    try:
        if os.path.samestat(os.fstat(0), os.stat(os.devnull)):
            return True
    except OSError:
        return True
    watch = select.poll()
    watch.register(0, select.POLLIN)
    return watch.poll(0) == [(0, select.POLLHUP)]
