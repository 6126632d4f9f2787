"""The future of one submitted task."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from pypilot._farm.tasks import Task


class TaskFuture(Future[Any]):
    """Tells the farm, through `reading`, whenever the program asks for the outcome."""

    def __init__(self, reading: Callable[[Future[Any]], None]) -> None:
        super().__init__()
        self._reading = reading

    def result(self, timeout: float | None = None) -> Any:
        self._reading(self)
        return super().result(timeout)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        self._reading(self)
        return super().exception(timeout)


class FutureOwner:
    """The dispatcher's side of a future, which the program does not see."""

    def __init__(self, future: Future[Any]) -> None:
        self._future = future
        self._claimed = False
        self.cancel, self.cancelled = future.cancel, future.cancelled

    def claim(self) -> bool:
        self._claimed = self._claimed or self._future.set_running_or_notify_cancel()
        return self._claimed

    def holds_back(self, task: Task) -> bool:
        return False

    def deliver(self, tasks: list[Task]) -> None:
        [task] = tasks
        if task.error:
            self._future.set_exception(task.error)
        else:
            self._future.set_result(task.value)
