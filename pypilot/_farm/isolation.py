"""Runs tasks in a child process, and replaces the child when a task takes it down.

The child is given one task at a time, so there is never a doubt about which one to blame.
"""

import json
import math
import os
import select
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Iterable
from multiprocessing.connection import Connection
from typing import Any

from pypilot._farm import child
from pypilot._farm.messages import Failure, Outcome, Recipe, Setup
from pypilot._farm.runner import INITIALIZING, LOADING
from pypilot._measure.supervisor import Limits, Supervisor

_PROGRAM = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); del json, sys; "
    "__import__('pypilot._farm.child', fromlist=['main']).main()"
)
# Loading a function may import large libraries from a slow file system.
_LOADING_SECONDS = 300.0
_STACK_SECONDS = 0.2
_GOODBYE_SECONDS = 5.0
_LONGEST_POLL_SECONDS = 3600.0


class _ChildLost(Exception):
    """The child has died, or must be killed for going over `limit`."""

    def __init__(self, limit: str | None = None) -> None:
        self.limit = limit


class IsolatedRunner:
    def __init__(self, setup: Setup) -> None:
        settings = setup.settings
        self._timeout = settings.timeout or math.inf
        self._memory = settings.memory
        measure = settings.measure or self._memory is not None
        self._setup = setup._replace(settings=settings._replace(measure=measure))
        self._parcels = dict(setup.parcels)
        self._supervisor = Supervisor()
        self._stack = tempfile.TemporaryFile(mode="a+b", buffering=0)  # noqa: SIM115
        self._link: Connection | None = None
        self._held: set[bytes] = set()
        self._recipe: Recipe | None = None
        self.broken = self._start()

    def stock(self, parcels: dict[bytes, bytes], forget: Iterable[bytes]) -> None:
        for digest in forget:
            self._parcels.pop(digest, None)
        self._parcels.update(parcels)

    def run(self, recipe: Recipe, payload: bytes) -> Outcome:
        if failure := self.broken or self._revive() or self._prepare(recipe):
            return b"", failure, None
        assert self._link is not None
        started, began = time.time(), time.perf_counter()
        peak = None
        try:
            failure, cost = self._ask(None, self._timeout, payload)
            result = self._link.recv_bytes()
            peak = cost and cost[3]
            # A peak between two of the supervisor's polls is an overrun all the same.
            if self._memory and peak > self._memory:
                raise _ChildLost("memory")
        except (_ChildLost, EOFError, OSError) as loss:
            wall = time.perf_counter() - began
            failure, cpu, tree_peak = self._bury(loss, "")
            return b"", failure, (started, wall, cpu, peak or tree_peak)
        self._cpu_charged += cost[2] if cost else 0.0
        return result, failure, cost

    def kill(self) -> None:
        """End the running task. Another thread may call this."""
        self._supervisor.send_signal(signal.SIGKILL)

    def close(self) -> None:
        if self._link is not None:
            # The child ends by itself, so that files which tasks left open are flushed.
            self._link.close()
            self._supervisor.wait(_GOODBYE_SECONDS)
        self._supervisor.close()
        self._stack.close()

    def _start(self) -> Failure | None:
        path = json.dumps([os.fspath(entry) for entry in sys.path])
        optimize = ["-O"] * sys.flags.optimize
        self._stack.truncate(0)
        ours, theirs = socket.socketpair()
        with ours, theirs:
            try:
                self._supervisor.start(
                    [sys.executable, "-P", *optimize, "-c", _PROGRAM, path],
                    limits=Limits(memory=self._memory, grace=0),
                    files={
                        child.LINK_FILE: theirs.fileno(),
                        child.STACK_FILE: self._stack.fileno(),
                    },
                )
            except OSError as error:
                return Failure("crash", f"its process could not be started: {error}")
            ours.setblocking(True)
            self._link = Connection(ours.detach())
        self._poller = select.poll()
        self._poller.register(self._link.fileno(), select.POLLIN)
        self._held, self._recipe = set(self._setup.parcels), None
        self._cpu_charged = 0.0
        stage = INITIALIZING if self._setup.initializer else "while starting"
        return self._get_ready((sys.argv, self._setup), math.inf, stage)

    def _revive(self) -> Failure | None:
        # A child that has died between tasks is no fault of the next one.
        if self._link is not None and self._poller.poll(0):
            self._bury(_ChildLost(), "")
        if self._link is None and (failure := self._start()):
            if self._link is not None:
                self._bury(_ChildLost("initializer"), "")
            return failure
        return None

    def _prepare(self, recipe: Recipe) -> Failure | None:
        if recipe == self._recipe:
            return None
        wanted = {recipe.function, *recipe.bindings.values()} - self._held
        forget = self._held - self._parcels.keys()
        self._held = (self._held | wanted) - forget
        stocking = {digest: self._parcels[digest] for digest in wanted}, forget, recipe
        failure = self._get_ready(stocking, self._timeout + _LOADING_SECONDS, LOADING)
        self._recipe = None if failure else recipe
        return failure

    def _get_ready(self, request: object, seconds: float, stage: str) -> Failure | None:
        try:
            answer: tuple[Failure | None, float] = self._ask(request, seconds)
        except (_ChildLost, EOFError, OSError) as loss:
            return self._bury(loss, stage)[0]
        failure, self._cpu_charged = answer
        return failure

    def _ask(self, request: object, seconds: float, payload: bytes | None = None) -> Any:
        assert self._link is not None
        self._link.send(request)
        if payload is not None:
            self._link.send_bytes(payload)
        deadline = time.monotonic() + seconds
        while not self._poller.poll(min(seconds, _LONGEST_POLL_SECONDS) * 1000):
            if (seconds := deadline - time.monotonic()) <= 0:
                raise _ChildLost("timeout")
        return self._link.recv()

    def _bury(self, loss: Exception, stage: str) -> tuple[Failure, float, int]:
        """End the child's tree. Return why, the CPU time that no task has had, and its peak."""
        assert self._link is not None
        limit = loss.limit if isinstance(loss, _ChildLost) else None
        if limit == "timeout":
            self._supervisor.send_signal(child.STACK_SIGNAL)
        # A child that closed the link is about to give its exit status.
        patience = {None: _GOODBYE_SECONDS, "timeout": _STACK_SECONDS}.get(limit, 0.0)
        usage = self._supervisor.wait(patience) or self._supervisor.kill()
        self._link.close()
        self._link = None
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
