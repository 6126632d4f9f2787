"""Notices tasks that draw from copies of one random generator, and so get the same numbers."""

import pickle
from typing import Any

from pypilot._farm.messages import TaskFailure
from pypilot._shipping.survey import survey

SAME_DRAWS = TaskFailure(
    "error",
    "it drew from the same random generator as another task. Each task gets a copy, so they draw "
    'the same numbers. Use pi.task().rng, or allow this with Farm(ignore=["generators"])',
)


class DrawWatch:
    """A worker's side. It says from which generators, as MAIN sent them, a task has drawn."""

    def __init__(self, arrivals: list[Any]) -> None:
        self._arrivals = arrivals
        self.watched: dict[int, tuple[Any, bytes, bytes]] = {}
        """Each generator, with the digest that it came with and its latest state."""
        self._of_task: list[int] = []

    def take_arrivals(self, *, for_one_task: bool) -> None:
        for generator in self._arrivals:
            if id(generator) not in self.watched:
                self.watched[id(generator)] = generator, survey(generator).data, _state(generator)
                self._of_task += [id(generator)] if for_one_task else []
        self._arrivals.clear()

    def finish(self, *, has_reseeded: bool) -> tuple[str, ...]:
        drawn = []
        for key, (generator, origin, before) in list(self.watched.items()):
            if (now := _state(generator)) != before:
                self.watched[key] = generator, origin, now
                drawn.append(origin.hex())
                self._of_task += [key] if has_reseeded else []
        while self._of_task:
            self.watched.pop(self._of_task.pop(), None)
        return () if has_reseeded else tuple(dict.fromkeys(drawn))


def _state(generator: Any) -> bytes:
    return pickle.dumps(generator.__getstate__())
