"""Learns how the program is exiting, of which Python tells an exit handler nothing."""

import builtins
import opcode
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import NamedTuple, NoReturn

from pypilot._core.place import user_place


class Exit(NamedTuple):
    code: object
    place: str


class ExitWatch:
    def __init__(self, adjust: Callable[[object], object]) -> None:
        """`adjust` is given each exit's code, and returns the one to exit with."""
        self._noted: Exit | None = None
        self._adjust = adjust
        self._plain_exit = sys.exit
        self._outermost: FrameType | None = sys._current_frames().get(
            threading.main_thread().ident or 0
        )
        while self._outermost and self._outermost.f_back:
            self._outermost = self._outermost.f_back
        sys.exit = self._exit
        if not hasattr(sys, "ps1") and hasattr(builtins, "exit"):
            vars(builtins).update(exit=self._exit, quit=self._exit)

    def forget(self) -> None:
        """The program has gone on, so it caught any exit that was noted."""
        self._noted = None

    def outcome(self) -> Exit | None:
        """At exit, return how the program ended, or None after an exit that was not seen."""
        frame, self._outermost = self._outermost, None
        if frame and opcode.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN"):
            return Exit(None, "its end")
        return self._noted

    def _exit(self, code: object = None) -> NoReturn:
        self._noted = Exit(code, user_place())
        self._plain_exit(self._adjust(code))  # type: ignore[arg-type]
