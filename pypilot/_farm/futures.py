"""The future of one submitted task."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from typing import Any, Protocol, TypeVar

from pypilot._farm.options import TaskKind
from pypilot._farm.reentry import guarded
from pypilot._farm.tasks import Task
from pypilot._farm.unread import Failures

_Result = TypeVar("_Result")

Settled = Callable[[Any, BaseException | None], None]
"""Takes a future's result, or else its error."""


class Dispatch(Protocol):
    """The dispatcher, as a future sees it."""

    def refuse_endless_wait(self, action: str) -> None: ...

    def stop(self, task: Task) -> None: ...


class TaskFuture(Future[_Result]):
    """A standard future, whose task can also be stopped while it runs."""

    call: str | None = None
    """In a farm with a seed, what this future counts as in the streams of tasks that take it."""
    _followers: deque[Settled] | None = None

    _task: Task | None = None

    def __init__(self, dispatcher: Dispatch) -> None:
        super().__init__()
        self._dispatcher = dispatcher
        self._failures = Failures()
        self._holder: str | None = None
        self._outcome: tuple[Any, BaseException | None] | None = None

    def cancel(self) -> bool:
        self._failures.dismiss()  # even if it is too late, which is a matter of chance
        before = self._take("program")
        if before == "dispatcher":
            return False
        try:
            return super().cancel()
        finally:
            if before is None:
                self._settle(None, CancelledError("a future among its arguments was cancelled"))
                self.set_running_or_notify_cancel()  # which wakes `wait` and `as_completed`

    def stop(self) -> bool:
        """End the task, which then fails with the outcome "stopped" and is not retried.

        It never waits. It returns False if the future is done. A task that finishes before the
        request reaches it keeps its result.
        """
        self._failures.dismiss()
        if task := self._task:
            self._dispatcher.stop(task)
        return task is not None

    def running(self) -> bool:
        return self._holder == "dispatcher" and not self.done()

    def result(self, timeout: float | None = None) -> _Result:
        if self._outcome is None and not self.done():
            self._dispatcher.refuse_endless_wait("wait for another future")
        try:
            return super().result(timeout)
        finally:
            if self._failures.count:
                self._failures.dismiss()

    def exception(self, timeout: float | None = None) -> BaseException | None:
        if self._outcome is None and not self.done():
            self._dispatcher.refuse_endless_wait("wait for another future")
        error = super().exception(timeout)
        self._failures.dismiss()
        return error

    def _take(self, taker: str) -> str | None:
        """Settle whether the dispatcher sends the task or the program cancels it.

        Returns who held it before. A standard future's running state will not do, since it cannot
        be left again, and a task may come back from a batch without having begun.
        """
        with self._condition:
            before = self._holder
            self._holder = before or taker
        return before

    def _settle(self, value: Any, error: BaseException | None) -> None:
        with self._condition:
            self._outcome, self._task = (value, error), None
        while self._followers:
            self._followers.popleft()(value, error)


class FutureOwner:
    """The dispatcher's side of a future, which the program does not see."""

    __slots__ = ("failures", "future", "kind")

    def __init__(self, dispatcher: Dispatch, kind: TaskKind) -> None:
        self.future: TaskFuture[Any] = TaskFuture(dispatcher)
        self.failures, self.kind = self.future._failures, kind

    def own(self, task: Task) -> None:
        self.future._task = task
        if task.stream:
            self.future.call = task.stream

    def claim(self) -> bool:
        return self.future._take("dispatcher") != "program"

    def unclaim(self) -> None:
        self.future._holder = None

    def cancel(self) -> bool:
        return self.future.cancel()

    def is_cancelled(self) -> bool:
        return self.future._holder == "program"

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


def leave_to_library(future: Future[Any]) -> None:
    """Never count its failure as unread: a library raises one failure, and drops the others."""
    if isinstance(future, TaskFuture):
        future._failures.dismiss()


def follow(future: Future[Any], follower: Settled) -> None:
    """Pass on a future's outcome. That of a farm's goes before the program can get at it."""
    follower = guarded(follower)  # since it pickles the result

    def when_done(done: Future[Any]) -> None:
        error = CancelledError() if done.cancelled() else done.exception()
        follower(done.result() if error is None else None, error)

    if not isinstance(future, TaskFuture):
        return future.add_done_callback(when_done)
    future._failures.dismiss()
    with future._condition:
        if future._outcome is None:
            future._followers = future._followers or deque()
            return future._followers.append(follower)
    follower(*future._outcome)
