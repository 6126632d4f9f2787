"""Keeps the failures that the program has not read, and fails the program if it ends so."""

import os
import sys
from concurrent.futures import CancelledError

from pypilot._base.stderr import say
from pypilot._base.words import counted
from pypilot._farm.errors import TaskError
from pypilot._runtime.exit_hooks import hooks

_MOST_NAMED = 5


class Failures:
    """Those of one future or map. Only text is kept, since an error holds its task's input."""

    count = 0
    first = ""
    _is_dismissed = False

    def add(self, error: BaseException) -> None:
        if isinstance(error, CancelledError):
            return
        self.count += 1
        self.first = self.first or (str(error) if isinstance(error, TaskError) else repr(error))
        _unread[self] = None
        if self._is_dismissed:  # Checked last, since another thread may be dismissing them.
            _unread.pop(self, None)

    def dismiss(self) -> None:
        """The program has read one or has given the work up, which covers later ones too."""
        self._is_dismissed = True
        _unread.pop(self, None)


def tell_if_interactive() -> None:
    """A prompt or a notebook has no end to wait for."""
    if hasattr(sys, "ps1") and (report := _take_report()):
        say(report)


def _take_report() -> str:
    unread = list(_unread)
    _unread.clear()
    if not unread:
        return ""
    count = sum(failures.count for failures in unread)
    first, *others = dict.fromkeys(failures.first for failures in unread)
    return "\n".join(
        [
            f"{counted(count, 'task')} failed, and the program has not read the "
            + ("error" if count == 1 else "errors"),
            first,
            *(text.partition("\n")[0] for text in others[: _MOST_NAMED - 1]),
            "Read the results of each map, and call result() or exception() on each future.",
        ]
    )


_unread: dict[Failures, None] = {}
hooks.late_failure = _take_report
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unread.clear)
