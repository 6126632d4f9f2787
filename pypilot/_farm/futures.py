"""The future of one submitted task."""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from typing import Any

from pypilot._farm.tasks import Task

Settled = Callable[[Any, BaseException | None], None]
"""Takes a future's result, or else its error."""

_settling = threading.Lock()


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
    """Calls `before_waiting` whenever the program is about to wait for the outcome."""

    call: str | None = None
    """In a farm with a seed, what this future counts as in the streams of tasks that take it."""
    _outcome: tuple[Any, BaseException | None] | None = None
    _followers: list[Settled] | None = None

    def __init__(self, claim: _Claim, before_waiting: Callable[[], None]) -> None:
        super().__init__()
        self._claim, self._before_waiting = claim, before_waiting

    def cancel(self) -> bool:
        before = self._claim.take("program")
        if before == "dispatcher":
            return False
        try:
            return super().cancel()
        finally:
            if before is None:
                self._settle(None, CancelledError("a future among its arguments was cancelled"))
                self.set_running_or_notify_cancel()  # which wakes `wait` and `as_completed`

    def running(self) -> bool:
        return self._claim.holder == "dispatcher" and not self.done()

    def result(self, timeout: float | None = None) -> Any:
        if self._outcome is None and not self.done():
            self._before_waiting()
        return super().result(timeout)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        if self._outcome is None and not self.done():
            self._before_waiting()
        return super().exception(timeout)

    def _settle(self, value: Any, error: BaseException | None) -> None:
        with _settling:
            self._outcome = value, error
            followers, self._followers = self._followers, None
        for follower in followers or ():
            follower(value, error)


class FutureOwner:
    """The dispatcher's side of a future, which the program does not see."""

    __slots__ = ("_claim", "future")

    def __init__(self, before_waiting: Callable[[], None]) -> None:
        self._claim = _Claim()
        self.future = TaskFuture(self._claim, before_waiting)

    def claim(self) -> bool:
        return self._claim.take("dispatcher") != "program"

    def unclaim(self) -> None:
        self._claim.holder = None

    def cancel(self) -> bool:
        return self.future.cancel()

    def is_cancelled(self) -> bool:
        return self._claim.holder == "program"

    def holds_back(self, task: Task) -> bool:
        return False

    def deliver(self, tasks: list[Task]) -> None:
        [task] = tasks
        if task.error is None:
            self.future._settle(task.value, None)
            self.future.set_result(task.value)
        else:
            self.future._settle(None, task.error)
            self.future.set_exception(task.error)


def follow(future: Future[Any], follower: Settled) -> None:
    """Pass on a future's outcome. That of a farm's goes before the program can get at it."""

    def when_done(done: Future[Any]) -> None:
        error = CancelledError() if done.cancelled() else done.exception()
        follower(done.result() if error is None else None, error)

    if not isinstance(future, TaskFuture):
        return future.add_done_callback(when_done)
    with _settling:
        if future._outcome is None:
            future._followers = future._followers or []
            return future._followers.append(follower)
    follower(*future._outcome)
