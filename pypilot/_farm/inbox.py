"""The way from the program's threads to the dispatcher's."""

from collections import deque
from collections.abc import Callable, Iterator

from pypilot._farm.tasks import Task

Letter = list[Task] | Callable[[], None]


class Inbox:
    """Holds new tasks and requests in order. Putting never waits, so a signal handler may."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self._letters: deque[Letter] = deque()
        self._wake = wake

    def __bool__(self) -> bool:
        return bool(self._letters)

    def put(self, letter: Letter) -> None:
        self._letters.append(letter)
        self._wake()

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
