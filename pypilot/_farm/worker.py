"""A worker: runs batches, while a second thread sends notices and cuts a late batch short."""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pypilot._farm.messages import Batch, Measured, Outcome, Ready, Reply, Setup
from pypilot._farm.notices import Notice
from pypilot._farm.runner import Runner
from pypilot._shipping.buffers import BufferCache
from pypilot._shipping.packed import Recipe
from pypilot._shipping.surroundings import Origin

if TYPE_CHECKING:
    from pypilot._farm.isolation import IsolatedRunner

_REPLY_BYTES = 2**22


class Worker:
    """Serves one farm."""

    def __init__(self, send: Callable[[Any], None], receive: Callable[[], Any]) -> None:
        self._send, self._receive = send, receive
        self._cache = BufferCache(send, receive)
        self._runner: Runner | IsolatedRunner | None = None
        self._recipe: Recipe | None = None
        # Both threads take from these, and a deque gives each item to only one of them.
        self._waiting: deque[Any] = deque()
        self._outcomes: deque[Outcome] = deque()
        self._notices: deque[Notice] = deque()
        self._sending = threading.Lock()
        # The second thread may use the link only while the first does not wait on it.
        self._may_send = False
        self._began: float | None = None
        self._ended = threading.Event()

    def serve(self, setup: Setup) -> None:
        self._patience = setup.settings.batch_seconds
        self._cache.stock(setup.initializer.addresses if setup.initializer else (), ())
        self._may_send = True
        threading.Thread(target=self._watch, name="pypilot batch watcher", daemon=True).start()
        # A runner changes the process, and a child must begin as the process was.
        for_child = setup._replace(origin=setup.origin or Origin.now())
        child: IsolatedRunner | None = None
        try:
            with contextlib.ExitStack() as runners:
                runner = self._runner = self._new_runner(setup)
                runners.callback(runner.close)
                self._answer(Ready(runner.broken))
                while (batch := self._receive()) is not None:
                    self._runner = runner
                    recipe = self._recipe = batch.recipe or self._recipe
                    assert recipe
                    if isinstance(runner, Runner) and (batch.isolate or not runner.can_run(recipe)):
                        if child is None:
                            child = self._new_child(for_child)
                            runners.callback(child.close)
                        self._runner = child
                    self._run(self._runner, batch, recipe)
            self._answer(None)
        finally:
            self._ended.set()
            self._cache.clear()

    def abandon(self) -> None:
        """Begin no more tasks, and kill the running one if it is isolated."""
        self._waiting.clear()
        if self._runner and not isinstance(self._runner, Runner):
            self._runner.kill()

    def _new_runner(self, setup: Setup) -> "Runner | IsolatedRunner":
        if not setup.settings.isolate:
            return Runner(setup, self._cache, self._notices.append)
        return self._new_child(setup)

    def _new_child(self, setup: Setup) -> "IsolatedRunner":
        from pypilot._farm.isolation import IsolatedRunner

        return IsolatedRunner(setup, self._cache, self._notices.append)

    def _run(self, runner: "Runner | IsolatedRunner", batch: Batch, recipe: Recipe) -> None:
        self._cache.stock(batch.addresses, batch.forget)
        run, clock = runner.run, time.perf_counter
        waiting, keep = self._waiting, self._outcomes.append
        waiting.extend(batch.payloads)
        # The first task is taken before the watcher may look, so that every batch gets on.
        payload = waiting.popleft()
        self._batch, self._answered = batch.number, 0
        self._began, self._may_send = clock(), True
        deadline, room = self._began + self._patience, _REPLY_BYTES
        runner.prepare(batch, recipe)
        while True:
            outcome = run(payload)
            keep(outcome)
            result = outcome.result if type(outcome) is Measured else outcome
            if (type(result) is bytes and (room := room - len(result)) < 0) or clock() > deadline:
                break
            try:
                payload = waiting.popleft()
            except IndexError:
                break
        if isinstance(runner, Runner):
            runner.leave_if_forked()  # by C code, of which Python hears nothing
        with self._sending:
            self._reply(final=True)
            self._began, self._may_send = None, False

    def _answer(self, answer: Ready | None) -> None:
        with self._sending:
            self._send_notices()
            self._send(answer)
            self._may_send = False

    def _watch(self) -> None:
        while not self._ended.wait(self._patience / 3):
            with self._sending:
                if self._may_send:
                    self._send_notices()
                late = self._began and time.perf_counter() > self._began + self._patience
                if late and (self._waiting or self._outcomes):
                    self._reply(final=False)

    def _send_notices(self) -> None:
        if self._notices:
            self._send([self._notices.popleft() for _ in range(len(self._notices))])

    def _reply(self, *, final: bool) -> None:
        assert self._began is not None
        returned = 0
        with contextlib.suppress(IndexError):
            while self._waiting:
                self._waiting.pop()
                returned += 1
        outcomes = [self._outcomes.popleft() for _ in range(len(self._outcomes))]
        seconds = time.perf_counter() - self._began
        self._send_notices()  # so that no task is done before its log records are handled
        self._send(Reply(self._batch, self._answered, outcomes, returned, seconds, final))
        self._answered += len(outcomes)
