"""Makes tasks of the program's calls, on the program's own thread and at the time of the call."""

import operator
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from pypilot._farm import functions, identity
from pypilot._farm.futures import FutureOwner
from pypilot._farm.packing import Capture, Costly, Packer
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
        trusted: Costly,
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
        task = Task(owner, index, args, keywords)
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


class Submissions:
    """Makes the tasks of `submit`, without pickling one function over and over."""

    def __init__(self, packer: Packer, context: bytes | None) -> None:
        self._packer, self._context = packer, context
        self._lock = threading.RLock()
        self._last: tuple[list[object], Intake] | None = None
        self._trusted: Costly = {}
        self._latest: Future[Any] | None = None

    def task(
        self,
        owner: FutureOwner,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        keywords: dict[str, Any],
    ) -> Task:
        with self._lock:
            if self._latest is None or self._latest.done():
                self.end_burst()
            trusted = self._trusted
            snapshot = functions.snapshot(function)
            intake = self._reusable(snapshot) or Intake(
                function, self._packer, self._context, trusted
            )
            task = intake.task(owner, 0, args, keywords or None)
            trusted.update(intake.capture.costly)
            self._latest = owner.future if trusted else None
            reusable = not (task.error or intake.capture.arguments_used_script)
            self._last = (snapshot, intake) if snapshot and reusable else None
            return task

    def end_burst(self) -> None:
        """Pickle large objects anew. A program that has seen a task end may have changed them."""
        with self._lock:
            self._trusted.clear()

    def _reusable(self, snapshot: list[object] | None) -> Intake | None:
        if snapshot is None or self._last is None:
            return None
        before, intake = self._last
        same = len(before) == len(snapshot) and all(map(operator.is_, before, snapshot))
        return intake if same else None
