"""The way from the program's threads to the dispatcher's."""

import threading
from collections import deque
from collections.abc import Callable, Iterator

from pypilot._farm.tasks import Task

Letter = list[Task] | Callable[[], None]


class Inbox:
    """Holds new tasks and requests in order. Putting takes no lock while the bell still rings."""

    def __init__(self) -> None:
        self._letters: deque[Letter] = deque()
        self._bell = threading.Event()

    def __bool__(self) -> bool:
        return bool(self._letters)

    def put(self, letter: Letter) -> None:
        self._letters.append(letter)
        if not self._bell.is_set():
            self._bell.set()

    def wait(self, timeout: float) -> None:
        self._bell.clear()
        if not self._letters:
            self._bell.wait(timeout)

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
