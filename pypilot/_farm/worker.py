"""A worker: runs batches, while a second thread cuts short any that overruns its time."""

import contextlib
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from pypilot._farm.isolation import IsolatedRunner
from pypilot._farm.messages import Batch, Outcome, Reply, Setup
from pypilot._farm.runner import Runner

_REPLY_BYTES = 2**22


class Worker:
    def __init__(self, send: Callable[[Reply], None]) -> None:
        self._send = send
        self._runner: Runner | IsolatedRunner | None = None
        # Both threads take from these, and a deque gives each item to only one of them.
        self._waiting: deque[bytes] = deque()
        self._outcomes: deque[Outcome] = deque()
        self._replying = threading.Lock()
        self._began: float | None = None
        self._ended = threading.Event()

    def serve(self, orders: Iterator[Any]) -> None:
        setup: Setup | None = next(orders, None)
        if setup is None:
            return
        self._patience = setup.settings.batch_seconds
        runner = self._runner = (IsolatedRunner if setup.settings.isolate else Runner)(setup)
        del setup
        watcher = threading.Thread(target=self._watch, name="pypilot batch watcher", daemon=True)
        with contextlib.closing(runner):
            watcher.start()
            try:
                self._send(Reply([], 0, 0.0, True, socket.gethostname(), runner.broken))
                for batch in orders:
                    self._run(runner, batch)
            finally:
                self._ended.set()

    def abandon(self) -> None:
        """Begin no more tasks, and kill the running one if it is isolated."""
        self._waiting.clear()
        if isinstance(self._runner, IsolatedRunner):
            self._runner.kill()

    def _run(self, runner: Runner | IsolatedRunner, batch: Batch) -> None:
        runner.stock(batch.parcels, batch.forget)
        run, recipe, clock = runner.run, batch.recipe, time.perf_counter
        waiting, keep = self._waiting, self._outcomes.append
        waiting.extend(batch.payloads)
        # The first task is taken before the watcher may look, so that every batch gets on.
        payload = waiting.popleft()
        self._began = clock()
        deadline, room = self._began + self._patience, _REPLY_BYTES
        while True:
            outcome = run(recipe, payload)
            keep(outcome)
            room -= len(outcome[0])
            if room < 0 or clock() > deadline:
                break
            try:
                payload = waiting.popleft()
            except IndexError:
                break
        with self._replying:
            self._reply(final=True)
            self._began = None

    def _watch(self) -> None:
        while not self._ended.wait(self._patience / 3):
            with self._replying:
                late = self._began and time.perf_counter() > self._began + self._patience
                if late and (self._waiting or self._outcomes):
                    self._reply(final=False)

    def _reply(self, *, final: bool) -> None:
        assert self._began is not None
        returned = 0
        with contextlib.suppress(IndexError):
            while self._waiting:
                self._waiting.pop()
                returned += 1
        outcomes = [self._outcomes.popleft() for _ in range(len(self._outcomes))]
        self._send(Reply(outcomes, returned, time.perf_counter() - self._began, final))
