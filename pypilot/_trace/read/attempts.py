"""Gathers the entries about tasks into one row for each attempt."""

from collections.abc import Callable

from pypilot._trace.read.json_fields import Fields, text, whole
from pypilot._trace.read.model import Attempt, CpuReading

ENTRY_TYPES = ("dispatch", "began", "ended")


class Dispatch:
    """What one process recorded of the tasks that it handed out."""

    def __init__(self, process: int, moment_of: Callable[[object], int]) -> None:
        self.workers: dict[str, None] = {}
        self.readings: list[CpuReading] = []
        self._process = process
        self._logs = 0
        self._moment_of = moment_of
        self._ended: list[Attempt] = []
        self._running: dict[str, Attempt] = {}

    @property
    def attempts(self) -> list[Attempt]:
        return [*self._ended, *self._running.values()]

    def read(self, entry: Fields) -> None:
        now = self._moment_of(entry["time"])
        if entry["type"] == "dispatch":
            self.workers |= dict.fromkeys(map(text, entry["workers"]))
            self._logs += 1
        elif entry["type"] == "began":
            worker, (task, function, given) = text(entry["worker"]), entry["task"]
            names = self._key(task), worker, text(function), text(given)
            self._running[worker] = Attempt(*names, self._moment_of(entry["since"]), now)
            self._running[worker].sent_with = whole(entry["others"])
        else:
            self._read_ended(text(entry["worker"]), entry["attempts"])
        self.readings.append(CpuReading(self._process, now, whole(entry["cpu"])))

    def _read_ended(self, worker: str, rows: list[list[object]]) -> None:
        self._running.pop(worker, None)
        for task, function, given, start, end, *ending in rows:
            outcome, error, details = map(text, ending)
            times = self._moment_of(start), self._moment_of(end)
            names = self._key(task), worker, text(function), text(given)
            self._ended.append(Attempt(*names, *times, outcome, error, details))

    def _key(self, task: object) -> tuple[int, int, int]:
        return self._process, self._logs, whole(task)
