"""Holds each job once, in bounded memory."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from pypilot_apps.condor.jobs import Jobs
from pypilot_apps.condor.routing import routed, without_doubles
from pypilot_apps.condor.store import Store, temporary_store

ROWS_IN_MEMORY = 150_000


class Ledger:
    """Gathers jobs in memory, and moves them to `store` or a temporary one when they are many."""

    def __init__(self, names: Sequence[str], cleanup: ExitStack) -> None:
        self._names = names
        self._cleanup = cleanup
        self.store: Store | None = None
        self._parts: list[Jobs] = []
        self._rows = 0

    def add(self, jobs: Jobs) -> None:
        self._parts.append(jobs)
        self._rows += len(jobs)
        if self._rows > ROWS_IN_MEMORY:
            self._move_to_store()

    def commit(self) -> None:
        if self.store:
            self._move_to_store().commit()

    def batches(self) -> Iterator[Jobs]:
        if self.store:
            store = self._move_to_store()
            yield from without_doubles(store.batches(), store.batches(only_routed=True))
        elif self._parts:
            jobs = Jobs.join(self._parts)
            jobs = jobs.take(jobs.latest())
            yield from without_doubles([jobs], [routed(jobs)])

    def _move_to_store(self) -> Store:
        if self.store is None:
            self.store = self._cleanup.enter_context(temporary_store(self._names))
        if self._parts:
            self.store.add(Jobs.join(self._parts))
        self._parts, self._rows = [], 0
        return self.store
