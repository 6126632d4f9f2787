"""Makes tasks of the program's calls, on the program's own thread and at the time of the call."""

from collections.abc import Callable
from typing import Any

from pypilot._farm import functions, identity
from pypilot._farm.packing import Capture, Packer, Parcel
from pypilot._farm.runner import describe
from pypilot._farm.tasks import Owner, Task


class Intake:
    """Takes calls of one function. A call that cannot be pickled becomes a task that has failed.

    `context` is the fingerprint of the farm's version and initializer; None without a journal.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        packer: Packer,
        context: bytes | None,
        trusted: dict[int, tuple[Any, Parcel]],
    ) -> None:
        self.name = functions.name_of(function)
        self.capture = Capture(packer, trusted)
        self._prefix: bytes | None = None
        self._unsendable: BaseException | None = None
        try:
            self.capture.take_function(function)
            if context is not None:
                routine = self.capture.routine
                routine.identity = routine.identity or identity.of_function(function)
                fingerprint, self._stamp = routine.identity
                self._prefix = context + fingerprint
        except (Exception, SystemExit) as error:
            self._unsendable = error

    def task(
        self, owner: Owner, index: int, args: tuple[Any, ...], keywords: dict[str, Any] | None
    ) -> Task:
        task = Task(owner, index, args)
        if keywords:
            task.keywords = keywords
        if self._unsendable:
            return self._failed(task, self._unsendable, "while pickling its function")
        try:
            task.payload = self.capture.take_arguments(args, keywords)
            if self._prefix is not None:
                task.key = identity.of_values(self._prefix, keywords, *args).hex()
                task.stamp = self._stamp
        except (Exception, SystemExit) as error:
            return self._failed(task, error, "while pickling its input")
        task.routine = self.capture.routine
        return task

    def _failed(self, task: Task, error: BaseException, stage: str) -> Task:
        task.fail(self.name, describe(error, stage), "MAIN", error)
        return task
