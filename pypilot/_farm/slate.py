"""Memory that a worker shares with its child, so that a whole batch costs one message each way.

The child writes each outcome here before it begins the next task. So however it dies, no finished
task is lost, and there is no doubt about which one to blame.

It also counts a task as begun before it looks at the clock, and begins none after the deadline. So
once the deadline has passed, the worker can give the uncounted ones away without asking the child.
"""

import mmap
import os
import pickle
import tempfile
from itertools import pairwise
from typing import IO, Any

from pypilot._pool.schedule import MOST_TASKS, REPLY_BYTES

BEGUN, FINISHED, STARTED = range(3)
"""The marks: two counts, and when the latest task began, by `time.monotonic`."""
_MARKS_END = 3 * 8
_ENDS_END = _MARKS_END + (MOST_TASKS + 1) * 4
_SIZE = _ENDS_END + REPLY_BYTES + 2**16


def new_file() -> IO[bytes]:
    file: IO[bytes]
    try:
        file = open(os.memfd_create("pypilot-slate"), "w+b")  # noqa: SIM115
    except (AttributeError, OSError):
        file = tempfile.TemporaryFile()  # noqa: SIM115
    file.truncate(_SIZE)
    return file


class Slate:
    def __init__(self, file: int) -> None:
        whole = memoryview(mmap.mmap(file, _SIZE))
        self.marks: Any = whole[:_MARKS_END].cast("d")
        self._ends, self._data = whole[_MARKS_END:_ENDS_END].cast("I"), whole[_ENDS_END:]

    def clear(self, now: float) -> None:
        self.marks[BEGUN], self.marks[FINISHED], self.marks[STARTED] = 1, 0, now

    def add(self, place: int, outcome: object) -> bool:
        """Keep the outcome of the task at this place, if there is room."""
        data, start = pickle.dumps(outcome, 5), self._ends[place]
        if (end := start + len(data)) > len(self._data):
            return False
        self._data[start:end] = data
        self._ends[place + 1] = end
        self.marks[FINISHED] = place + 1
        return True

    def read(self, start: int, stop: int) -> tuple[list[Any], int]:
        """Return the outcomes at these places, and their bytes."""
        ends, data = self._ends[start : stop + 1].tolist(), self._data
        return [pickle.loads(data[a:b]) for a, b in pairwise(ends)], ends[-1] - ends[0]
