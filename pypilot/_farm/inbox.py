"""The way from the program's threads to the dispatcher's."""

import contextlib
import threading
from collections import deque
from collections.abc import Callable, Iterator

from pypilot._farm.tasks import Task

Letter = list[Task] | Callable[[], None]


class Inbox:
    """Holds new tasks and requests in order. Putting never waits, so a signal handler may."""

    def __init__(self) -> None:
        self._letters: deque[Letter] = deque()
        self._bell = threading.Lock()  # released when there is news

    def __bool__(self) -> bool:
        return bool(self._letters)

    def put(self, letter: Letter) -> None:
        self._letters.append(letter)
        if self._bell.locked():
            with contextlib.suppress(RuntimeError):  # Another thread was first.
                self._bell.release()

    def wait(self, timeout: float) -> None:
        self._bell.acquire(blocking=False)
        if not self._letters:
            self._bell.acquire(timeout=max(0.0, timeout))

    def take(self) -> Iterator[Letter]:
        """Yield what is there now. Tasks that came one after another are joined in one list."""
        tasks: list[Task] = []
        for _ in range(len(self._letters)):
            letter = self._letters.popleft()
            if isinstance(letter, list):
                tasks += letter
                continue
            if tasks:
                yield tasks
                tasks = []
            yield letter
        if tasks:
            yield tasks
