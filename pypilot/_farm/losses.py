"""Counts, for each task, the losses of a rank at which it was running.

Under `pypilot run --restarts`, MAIN keeps the keys that each worker holds in a file beside the
journal. A commit for each batch would be far too slow, and a plain write outlives the process too.
"""

import contextlib
import os
from collections import Counter
from pathlib import Path

from pypilot._farm.tasks import Task
from pypilot._journal import store
from pypilot._os.invitation import RESTART

_NOTE = "pypilot.losses"
# Each worker's line has this much room, which the largest batch does not fill. Most stays a hole.
_SLOT_BYTES = 2**18


class Losses:
    def __init__(self, journal: store.Journal) -> None:
        self._path = Path(f"{journal.path.resolve()}.running")
        self._busy: set[int] = set()
        self._file: int | None = None
        restart = os.environ.get(RESTART)
        # Notes that an earlier command left, as at its time limit, do not mean a lost rank.
        running = self._read() if restart not in (None, "0") else []
        self._path.unlink(missing_ok=True)
        self.counts: Counter[str] = Counter(journal.note(_NOTE, {})) + Counter(running)
        for page in store.pages(list(self.counts)):
            for finished in store.result_sizes(journal, page):
                del self.counts[finished]
        if running:
            journal.set_note(_NOTE, self.counts)
            journal.commit()
        if restart is not None:
            self._file = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o666)

    def note_running(self, worker: int, tasks: list[Task]) -> None:
        if self._file is not None:
            line = " ".join([task.key for task in tasks]) + "\n"
            os.pwrite(self._file, line.encode(), worker * _SLOT_BYTES)
            (self._busy.add if tasks else self._busy.discard)(worker)

    def close(self) -> None:
        if self._file is not None:
            os.close(self._file)
            if not self._busy:
                self._path.unlink(missing_ok=True)

    def _read(self) -> list[str]:
        keys: list[str] = []
        with contextlib.suppress(FileNotFoundError), self._path.open("rb") as file:
            while slot := file.read(_SLOT_BYTES):
                keys += slot.partition(b"\n")[0].rstrip(b"\0").decode(errors="replace").split()
        return keys
