"""The future of one submitted task."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from pypilot._farm.tasks import Task


class _Claim:
    """Settles whether the dispatcher sends a task or the program cancels it.

    A standard future's running state will not do, since it cannot be left again, and a task may
    come back from a batch without having begun.
    """

    __slots__ = ("holder",)
    _lock = threading.Lock()

    def __init__(self) -> None:
        self.holder: str | None = None

    def take(self, taker: str) -> str | None:
        """Take the task if it is free. Return who held it before."""
        with self._lock:
            before = self.holder
            self.holder = before or taker
        return before


class TaskFuture(Future[Any]):
    """Tells the farm, through `reading`, whenever the program asks for the outcome."""

    def __init__(self, claim: _Claim, reading: Callable[[Future[Any]], None]) -> None:
        super().__init__()
        self._claim, self._reading = claim, reading

    def cancel(self) -> bool:
        before = self._claim.take("program")
        if before == "dispatcher":
            return False
        try:
            return super().cancel()
        finally:
            if before is None:
                self.set_running_or_notify_cancel()  # which wakes `wait` and `as_completed`

    def running(self) -> bool:
        return self._claim.holder == "dispatcher" and not self.done()

    def result(self, timeout: float | None = None) -> Any:
        self._reading(self)
        return super().result(timeout)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        self._reading(self)
        return super().exception(timeout)


class FutureOwner:
    """The dispatcher's side of a future, which the program does not see."""

    def __init__(self, reading: Callable[[Future[Any]], None]) -> None:
        self._claim = _Claim()
        self.future = TaskFuture(self._claim, reading)

    def claim(self) -> bool:
        return self._claim.take("dispatcher") != "program"

    def unclaim(self) -> None:
        self._claim.holder = None

    def cancel(self) -> bool:
        return self.future.cancel()

    def holds_back(self, task: Task) -> bool:
        return False

    def deliver(self, tasks: list[Task]) -> None:
        [task] = tasks
        if task.error:
            self.future.set_exception(task.error)
        else:
            self.future.set_result(task.value)
