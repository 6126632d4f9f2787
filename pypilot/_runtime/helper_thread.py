"""A thread that keeps messages moving while the program computes.

MPI moves nothing outside its own calls. Without this thread, a write that has returned could sit
in this process, a writer could wait for credits that it has earned, and a full mailbox could hold
up the sender's messages to everyone else.
"""

import threading
import time
import types
from collections.abc import Callable

_BUSY_PAUSE = 0.001
_IDLE_PAUSE = 0.02


class HelperThread:
    def __init__(self, chores: Callable[[], bool], label: str) -> None:
        """`chores` returns whether more is likely to be due soon."""
        self._chores: Callable[[], bool] | None = chores
        self._label: str | None = label
        self._at_work = threading.RLock()
        self._wakeup = threading.Event()
        self._label_is_shown = threading.Event()
        self._thread = threading.Thread(target=self._run, name="pypilot helper", daemon=True)
        self._thread.start()

    def relabel(self, label: str) -> None:
        if label == self._label:
            return
        self._label_is_shown.clear()
        self._label = label
        self._wakeup.set()
        self._label_is_shown.wait(1)

    def retire(self) -> None:
        """Do no more chores. The thread stays, asleep, to show its label."""
        with self._at_work:
            self._chores = None

    def dismiss(self) -> None:
        self.retire()
        self._label = None
        self._wakeup.set()
        self._thread.join()

    def _run(self) -> None:
        # After a crash or SIGTERM, Python can only dump the stacks. A frame that is named after
        # the process tells whose they are.
        while label := self._label:
            code = _call.__code__.replace(co_filename="pypilot", co_name=label)
            types.FunctionType(code, {})(self._serve, label)

    def _serve(self, label: str) -> None:
        self._label_is_shown.set()
        busy_at = 0.0
        while self._label == label:
            with self._at_work:
                if self._chores and self._chores():
                    busy_at = time.monotonic()
            pause = min(_BUSY_PAUSE + time.monotonic() - busy_at, _IDLE_PAUSE)
            if self._wakeup.wait(pause if self._chores else None):
                self._wakeup.clear()


def _call(function: Callable[[str], None], argument: str) -> None:
    function(argument)
