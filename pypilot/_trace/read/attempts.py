"""Gathers the entries about tasks into one row for each attempt."""

from collections import Counter
from collections.abc import Callable

from pypilot._trace.read.json_fields import Fields, text, whole
from pypilot._trace.read.model import Attempt, CpuReading

ENTRY_TYPES = ("dispatch", "expected", "began", "ended")


class Dispatch:
    """What one process recorded of the tasks that it handed out."""

    def __init__(self, process: int, moment_of: Callable[[object], int]) -> None:
        self.workers: dict[str, None] = {}
        self.readings: list[CpuReading] = []
        self._process = process
        self._logs = 0
        self._moment_of = moment_of
        self._expected: dict[int, tuple[int, bool]] = {}
        self._ended: list[Attempt] = []
        self._running: dict[str, Attempt] = {}

    @property
    def attempts(self) -> list[Attempt]:
        return [*self._ended, *self._running.values()]

    @property
    def not_run(self) -> int:
        seen = Counter(log for _, log, _ in {attempt.task for attempt in self.attempts})
        return sum(max(0, tasks - seen[log]) for log, (tasks, _) in self._expected.items())

    @property
    def has_unread_input(self) -> bool:
        return any(or_more for _, or_more in self._expected.values())

    def read(self, entry: Fields) -> None:
        now = self._moment_of(entry["time"])
        if entry["type"] == "dispatch":
            self.workers |= dict.fromkeys(map(text, entry["workers"]))
            self._logs += 1
        elif entry["type"] == "expected":
            self._expected[self._logs] = whole(entry["tasks"]), bool(entry["or_more"])
        elif entry["type"] == "began":
            worker, (task, function, given) = text(entry["worker"]), entry["task"]
            names = self._key(task), worker, text(function), text(given)
            self._running[worker] = Attempt(*names, self._moment_of(entry["since"]), now)
            self._running[worker].sent_with = whole(entry["others"])
        else:
            will_retry = set(map(whole, entry.get("will_retry", ())))
            self._read_ended(text(entry["worker"]), entry["attempts"], will_retry)
        self.readings.append(CpuReading(self._process, now, whole(entry["cpu"])))

    def _read_ended(self, worker: str, rows: list[list[object]], will_retry: set[int]) -> None:
        self._running.pop(worker, None)
        for row, (task, function, given, start, end, *ending) in enumerate(rows):
            outcome, error, details = map(text, ending)
            times = self._moment_of(start), self._moment_of(end)
            names = self._key(task), worker, text(function), text(given)
            self._ended.append(Attempt(*names, *times, outcome, error, details))
            self._ended[-1].will_retry = row in will_retry

    def _key(self, task: object) -> tuple[int, int, int]:
        return self._process, self._logs, whole(task)
