"""Runs tasks in a child process, and replaces the child when a task takes it down.

The child is given one task at a time, so there is never a doubt about which one to blame.
Each request has a number, which its answer must repeat.
"""

import contextlib
import json
import math
import os
import select
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

from pypilot._farm import child, early_warnings
from pypilot._farm.messages import Batch, Cost, Failure, Measured, Outcome, Setup
from pypilot._farm.notices import Notice
from pypilot._farm.pipes import Answer, Pipe
from pypilot._farm.runner import INITIALIZING, LOADING
from pypilot._measure.supervisor import Limits, Supervisor
from pypilot._shipping.buffers import BufferCache, Holds, Want
from pypilot._shipping.packed import Recipe
from pypilot._shipping.surroundings import Origin
from pypilot._transport.environment import without_launcher

_PROGRAM = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); del json, sys; "
    "__import__('pypilot._farm.child', fromlist=['main']).main()"
)
# Loading a function may import large libraries from a slow file system.
_LOADING_SECONDS = 300.0
_STACK_SECONDS = 1.0
_GOODBYE_SECONDS = 5.0
_LONGEST_POLL_SECONDS = 3600.0


class _ChildLost(Exception):
    """The child has died, or must be killed for going over `limit`."""

    def __init__(self, limit: str | None = None) -> None:
        self.limit = limit


_LOSSES = (_ChildLost, EOFError, OSError)


class IsolatedRunner:
    """Has the interface of a `Runner`."""

    def __init__(self, setup: Setup, cache: BufferCache, tell: Callable[[Notice], None]) -> None:
        settings = setup.settings
        self._cache, self._tell = cache, tell
        self._timeout = settings.timeout or math.inf
        self._memory = settings.memory
        self._most_tasks = settings.max_tasks_per_child or math.inf
        self._origin = setup.origin or Origin.now()
        measure = settings.measure or self._memory is not None
        self._setup = setup._replace(settings=settings._replace(measure=measure), origin=None)
        self._supervisor = Supervisor(environment=without_launcher(self._origin.variables))
        self._stack = tempfile.TemporaryFile(mode="a+b", buffering=0)  # noqa: SIM115
        self._undo = contextlib.ExitStack()
        self._undo.enter_context(early_warnings.passed_on())
        self._pipe: Pipe | None = None
        self._requests = 0
        self._forgotten: list[bytes] = []
        self.broken = self._start()

    def prepare(self, batch: Batch, recipe: Recipe) -> None:
        self._forgotten += batch.forget
        self._batch = Batch(0, recipe, batch.addresses, [], batch.attempt, [])

    def run(self, payload: Any) -> Outcome:
        if failure := self.broken or self._revive():
            return failure
        was_used = self._tasks > 0
        outcome = self._prepare_child() or self._try(payload)
        result = outcome.result if type(outcome) is Measured else outcome
        if was_used and type(result) is Failure and result.outcome == "memory":
            return self.run(payload)  # in a fresh child, since earlier tasks may be to blame
        if self._tasks >= self._most_tasks:
            self._dismiss()
        return outcome

    def kill(self) -> None:
        """End the running task. Another thread may call this."""
        self._supervisor.send_signal(signal.SIGKILL)

    def close(self) -> None:
        with self._undo, self._stack, self._supervisor:
            self._dismiss()

    def _try(self, payload: Any) -> Outcome:
        started, began = time.time(), time.perf_counter()
        self._tasks += 1
        peak = None
        try:
            answer, result = self._ask(None, payload, self._timeout)
            outcome: Outcome = Measured(result, *answer.notes) if answer.notes else result
            if not isinstance(outcome, Measured) or (cost := outcome.cost) is None:
                return outcome
            peak = cost.peak_memory_bytes
            # A peak between two of the supervisor's polls is an overrun all the same.
            if self._memory and peak > self._memory:
                raise _ChildLost("memory")
        except _LOSSES as loss:
            wall = time.perf_counter() - began
            failure, cpu, tree_peak = self._bury(loss, "")
            return Measured(failure, Cost(started, wall, cpu, peak or tree_peak))
        self._cpu_charged += cost.cpu_seconds
        return outcome

    def _start(self) -> Failure | None:
        path = json.dumps([os.fspath(entry) for entry in self._origin.path])
        optimize = ["-O"] * sys.flags.optimize
        self._stack.truncate(0)
        self._tasks, self._cpu_charged = 0, 0.0
        ours, theirs = socket.socketpair()
        with ours, theirs:
            try:
                self._supervisor.start(
                    [sys.executable, "-P", *optimize, "-c", _PROGRAM, path],
                    cwd=self._origin.folder if os.path.isdir(self._origin.folder) else os.sep,
                    limits=Limits(memory=self._memory, grace=0),
                    files={
                        child.LINK_FILE: theirs.fileno(),
                        child.STACK_FILE: self._stack.fileno(),
                    },
                )
            except OSError as error:
                return Failure("crash", f"its process could not be started: {error}")
            ours.setblocking(True)
            self._poller = select.poll()
            self._poller.register(ours.fileno(), select.POLLIN)
            self._pipe = Pipe(ours.detach())
        self._prepared: Batch | None = None
        stage = INITIALIZING if self._setup.initializer else "while starting"
        failure = self._get_ready(self._setup, sys.argv, math.inf, stage)
        if self._pipe:
            early_warnings.children.add(self._supervisor.send_signal)
        return failure

    def _revive(self) -> Failure | None:
        try:
            while self._pipe and self._poller.poll(0):
                self._serve(self._pipe.receive()[0])
        except _LOSSES:
            self._bury(_ChildLost(), "")  # A death between tasks is no fault of the next one.
        if self._pipe is None and (failure := self._start()):
            if self._pipe is not None:
                self._bury(_ChildLost("initializer"), "")
            return failure
        return None

    def _dismiss(self) -> None:
        """Let the child end by itself, so that files which tasks left open are flushed."""
        if self._pipe is not None:
            self._hang_up()
            if not self._supervisor.wait(_GOODBYE_SECONDS):
                self._supervisor.kill()

    def _hang_up(self) -> None:
        assert self._pipe is not None
        early_warnings.children.discard(self._supervisor.send_signal)
        self._pipe.close()
        self._pipe = None

    def _prepare_child(self) -> Failure | None:
        batch, before = self._batch, self._prepared
        if batch is before or batch == before:
            self._prepared = batch
            return None
        forget, self._forgotten = self._forgotten, []
        recipe = None if before and before.recipe is batch.recipe else batch.recipe
        request = self._with_own_addresses(batch._replace(recipe=recipe, forget=forget))
        failure = self._get_ready(request, None, self._timeout + _LOADING_SECONDS, LOADING)
        self._prepared = None if failure else batch
        return failure

    def _with_own_addresses(self, batch: Batch) -> Batch:
        """MAIN may be on another host, and this worker holds every buffer that it needs."""
        cache = self._cache
        own = [cache[a.digest].address if a.digest in cache else a for a in batch.addresses]
        return batch._replace(addresses=own)

    def _get_ready(
        self, request: Setup | Batch, body: object, seconds: float, stage: str
    ) -> Failure | None:
        if isinstance(request, Setup) and request.initializer:
            request = request._replace(initializer=self._with_own_addresses(request.initializer))
        try:
            answer, failure = self._ask(request, body, seconds)
        except _LOSSES as loss:
            return self._bury(loss, stage)[0]
        self._cpu_charged = answer.cpu_seconds
        return failure  # type: ignore[no-any-return]

    def _ask(self, request: object, body: object, seconds: float) -> tuple[Answer, Any]:
        assert self._pipe is not None
        self._requests += 1
        self._pipe.send((self._requests, request), body)
        deadline = time.monotonic() + seconds
        while (seconds := deadline - time.monotonic()) > 0:
            if self._poller.poll(min(seconds, _LONGEST_POLL_SECONDS) * 1000):
                message, body = self._pipe.receive()
                if type(message) is Answer and message.request == self._requests:
                    return message, body
                self._serve(message)
        raise _ChildLost("timeout")

    def _serve(self, message: Any) -> None:
        assert self._pipe is not None
        if isinstance(message, Answer):
            raise _ChildLost("crash")
        if isinstance(message, Want):
            buffer = self._cache.get(message.address.digest)
            for piece in buffer.pieces() if buffer else [None]:
                self._pipe.send(None, piece)
        elif not isinstance(message, Holds):
            self._tell(message)

    def _bury(self, loss: Exception, stage: str) -> tuple[Failure, float, int]:
        """End the child's tree. Return why, the CPU time that no task has had, and its peak."""
        limit = loss.limit if isinstance(loss, _ChildLost) else None
        if limit == "timeout":
            self._supervisor.send_signal(child.STACK_SIGNAL)
        # A child that closed the link is about to give its exit status.
        patience = {None: _GOODBYE_SECONDS, "timeout": _STACK_SECONDS}.get(limit, 0.0)
        usage = self._supervisor.wait(patience) or self._supervisor.kill()
        self._hang_up()
        outcome = limit or usage.limit or "crash"
        if outcome == "timeout":
            summary = f"it ran for longer than the timeout of {self._timeout:g} s"
        elif outcome == "memory" and self._memory:
            summary = f"it went over the memory limit of {self._memory / 2**20:,.0f} MiB"
        else:
            summary = f"its process {usage.ending}"
        self._stack.seek(0)
        stack = self._stack.read().decode(errors="replace")
        failure = Failure(outcome, f"{summary} ({stage})" if stage else summary, stack)
        return failure, max(0.0, usage.cpu_seconds - self._cpu_charged), usage.peak_memory_bytes
