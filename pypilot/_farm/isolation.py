"""Runs tasks in a child process, and replaces the child when a task takes it down.

The child gets a whole batch, and `slate` tells how far it has come.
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
from typing import Any

from pypilot._farm import child, early_warnings, slate
from pypilot._farm.messages import Cost, Limits, Measured, Order, Outcome, Setup, TaskFailure
from pypilot._farm.pipes import ChildReply, Pipe
from pypilot._farm.runner import INITIALIZING, LOADING, WAS_STOPPED
from pypilot._farm.slate import BEGUN, FINISHED, STARTED
from pypilot._measure import supervisor
from pypilot._pool.placement import Grant
from pypilot._pool.tasks import STOPPED
from pypilot._pool.worker import Batch, Post
from pypilot._shipping.buffers import BufferCache, Holds, Want
from pypilot._shipping.large import PICKLES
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
_STOP_CHECK_SECONDS = 0.1
# A child that began a task just before the deadline has noted that within this time.
_CUT_MARGIN_SECONDS = 0.001


class _ChildLost(Exception):
    """The child has died, or must be killed for going over `limit`."""

    def __init__(self, limit: str | None = None) -> None:
        self.limit = limit


_LOSSES = (_ChildLost, EOFError, OSError)


class IsolatedRunner:
    """Has the interface of a `Runner`."""

    def __init__(
        self, setup: Setup, cache: BufferCache, post: Post, limits: Limits, grant: Grant
    ) -> None:
        self._cache, self._post = cache, post
        self._most_tasks = setup.settings.max_tasks_per_child or math.inf
        self._origin = setup.origin or Origin.now()
        self._setup = setup._replace(origin=None)
        environment = without_launcher(self._origin.variables)
        self._supervisor = supervisor.Supervisor(environment=environment)
        self._stack = tempfile.TemporaryFile(mode="a+b", buffering=0)  # noqa: SIM115
        self._slate_file = slate.new_file()
        self._slate = slate.Slate(self._slate_file.fileno())
        self._undo = contextlib.ExitStack()
        self._undo.enter_context(early_warnings.passed_on())
        self._pipe: Pipe | None = None
        self._requests = self._answered = self._collected = 0
        self._must_stop = self._may_go_on = False
        self._memory, self._grant, self._timeout = limits.memory, grant, math.inf
        self.forgotten: list[bytes] = []
        self.broken = self._start()

    def run_batch(self, batch: Batch, order: Order, grant: Grant) -> None:
        self._must_stop, self._timeout = False, order.limits.timeout or math.inf
        # A child's memory limit and devices are fixed at its start, so a change needs a new one.
        if (order.limits.memory, grant.devices) != (self._memory, self._grant.devices):
            self._dismiss()
            self._memory, self._grant, self.broken = order.limits.memory, grant, None
        for payload in batch:
            while not self._run_from(payload, batch, (order, batch.attempt, grant.cores)):
                pass

    def stop(self) -> bool:
        """Have the running task killed, once it is sure which that is."""
        self._must_stop = not self._may_go_on
        return self._must_stop

    def kill(self) -> None:
        """End the running task. Another thread may call this."""
        self._supervisor.send_signal(signal.SIGKILL)

    def close(self) -> None:
        with self._undo, self._stack, self._slate_file, self._supervisor:
            self._dismiss()

    def _run_from(self, payload: Any, batch: Batch, wanted: tuple[Order, int, int]) -> bool:
        """Run a task, and as many more as can go with it. Return False to have it run again."""
        if failure := self.broken or self._revive() or self._prepare_child(wanted):
            batch.outcomes.append(failure)
            return True
        was_used = self._tasks > 0
        # Under a limit of memory, each task's peak decides whether the child may go on.
        others = 0 if self._memory else self._most_tasks - self._tasks - 1
        with self._post.lock:
            payloads = [payload, *batch.take_waiting(others)]
            self._may_go_on = len(payloads) > 1
        last = self._try(batch, payloads)
        result = last[0].result if last and type(last[0]) is Measured else last and last[0]
        if was_used and type(result) is TaskFailure and result.outcome == "memory":
            return False  # in a fresh child, since earlier tasks may be to blame
        with self._post.lock:
            batch.outcomes += last
            batch.result_bytes += len(result) if type(result) in PICKLES else 0
            batch.waiting.extendleft(reversed(payloads[self._collected + len(last) :]))
            self._may_go_on = False
        if self._tasks >= self._most_tasks:
            self._dismiss()
        return True

    def _try(self, batch: Batch, payloads: list[Any]) -> list[Outcome]:
        """Collect the outcomes on the slate, and return the one after them if there is one."""
        marks, peak, self._collected = self._slate.marks, None, 0
        self._slate.clear(time.monotonic())
        self._tasks += 1
        try:
            self._request(batch.deadline, payloads)
            answer, result = self._await_tasks(batch, payloads)
            self._collect(batch, int(marks[FINISHED]))
            self._tasks += self._collected - (not answer.has_result)
            outcome: Outcome = Measured(result, *answer.notes) if answer.notes else result
            if isinstance(outcome, Measured) and (cost := outcome.cost):
                peak = cost.peak_memory_bytes
                # A peak between two of the supervisor's polls is an overrun all the same.
                if self._memory and peak > self._memory:
                    raise _ChildLost("memory")
                self._cpu_charged += cost.cpu_seconds
            return [outcome] if answer.has_result else []
        except _LOSSES as loss:
            accused, wall = marks[FINISHED], time.monotonic() - marks[STARTED]
            started = time.time() - wall
            self._collect(batch, int(accused))
            failure, cpu, tree_peak = self._bury(loss, "")
            self._collect(batch, int(marks[FINISHED]))
            if marks[FINISHED] != accused or marks[BEGUN] == accused or accused == len(payloads):
                return []  # It was between two tasks, or has finished that one after all.
            return [Measured(failure, Cost(started, wall, cpu, peak or tree_peak))]

    def _await_tasks(self, batch: Batch, payloads: list[Any]) -> tuple[ChildReply, Any]:
        marks = self._slate.marks
        cut_at = batch.deadline + _CUT_MARGIN_SECONDS if len(payloads) > 1 else math.inf
        while not (answer := self._await(min(cut_at, marks[STARTED] + self._timeout))):
            now = time.monotonic()
            if now > marks[STARTED] + self._timeout:
                raise _ChildLost("timeout")
            if now > cut_at:
                cut_at, finished, begun = math.inf, int(marks[FINISHED]), int(marks[BEGUN])
                # The notices of those tasks go first.
                while self._poller.poll(0):
                    if answer := self._hear():
                        return answer
                with self._post.lock:
                    self._collect(batch, finished)
                    batch.waiting.extendleft(reversed(payloads[begun:]))
                    del payloads[begun:]
                    self._may_go_on = False
        return answer

    def _collect(self, batch: Batch, finished: int) -> None:
        if finished > self._collected:
            outcomes, size = self._slate.read(self._collected, finished)
            if self._setup.settings.measure:
                self._cpu_charged += sum(outcome.cost.cpu_seconds for outcome in outcomes)
            self._collected, batch.result_bytes = finished, batch.result_bytes + size
            batch.outcomes += outcomes

    def _start(self) -> TaskFailure | None:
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
                    limits=supervisor.Limits(memory=self._memory, grace=0),
                    variables=self._grant.variables(),
                    files={
                        child.LINK_FILE: theirs.fileno(),
                        child.STACK_FILE: self._stack.fileno(),
                        child.SLATE_FILE: self._slate_file.fileno(),
                    },
                )
            except OSError as error:
                return TaskFailure("crash", f"its process could not be started: {error}")
            self._poller = select.poll()
            self._poller.register(ours.fileno(), select.POLLIN)
            self._pipe = Pipe(ours.detach())
        self._prepared: tuple[Order, int, int] | None = None
        stage = INITIALIZING if self._setup.initializer else "while starting"
        settings, initializer = self._setup.settings, self._setup.initializer
        setup = self._setup._replace(
            settings=settings._replace(measure=settings.measure or self._memory is not None),
            initializer=initializer and self._with_own_addresses(initializer),
        )
        failure = self._get_ready((setup, self._grant), sys.argv, math.inf, stage)
        if self._pipe:
            early_warnings.children.add(self._supervisor.send_signal)
        return failure

    def _revive(self) -> TaskFailure | None:
        try:
            while self._pipe and self._poller.poll(0):
                self._hear()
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

    def _prepare_child(self, wanted: tuple[Order, int, int]) -> TaskFailure | None:
        order, before = wanted[0], self._prepared
        if wanted == before and not self.forgotten:
            return None
        forget, self.forgotten = self.forgotten, []
        recipe = None if before and before[0].recipe is order.recipe else order.recipe
        request = self._with_own_addresses(order._replace(recipe=recipe, forget=forget))
        seconds = self._timeout + _LOADING_SECONDS
        failure = self._get_ready((request, *wanted[1:]), None, seconds, LOADING)
        self._prepared = None if failure else wanted
        return failure

    def _with_own_addresses(self, order: Order) -> Order:
        """MAIN may be on another host, and this worker holds every buffer that it needs."""
        cache = self._cache
        own = [cache[a.digest].address if a.digest in cache else a for a in order.addresses]
        return order._replace(addresses=own)

    def _get_ready(
        self, request: object, body: object, seconds: float, stage: str
    ) -> TaskFailure | None:
        try:
            self._request(request, body)
            if not (answer := self._await(time.monotonic() + seconds)):
                raise _ChildLost("timeout")
        except _LOSSES as loss:
            return self._bury(loss, stage)[0]
        self._cpu_charged = answer[0].cpu_seconds
        return answer[1]  # type: ignore[no-any-return]

    def _request(self, request: object, body: object) -> None:
        assert self._pipe is not None
        self._requests += 1
        self._pipe.send((self._requests, request), body)

    def _await(self, deadline: float) -> tuple[ChildReply, Any] | None:
        while True:
            seconds = max(0.0, min(deadline - time.monotonic(), _STOP_CHECK_SECONDS))
            if self._poller.poll(seconds * 1000) and (answer := self._hear()):
                return answer
            if self._must_stop:
                raise _ChildLost(STOPPED)
            if not seconds:
                return None

    def _hear(self) -> tuple[ChildReply, Any] | None:
        assert self._pipe is not None
        message, body = self._pipe.receive()
        if type(message) is ChildReply and message.request == self._requests > self._answered:
            self._answered = self._requests
            return message, body
        if isinstance(message, ChildReply):
            raise _ChildLost("crash")
        if isinstance(message, Want):
            buffer = self._cache.get(message.address.digest)
            for piece in buffer.pieces() if buffer else [None]:
                self._pipe.send(None, piece)
        elif not isinstance(message, Holds):
            self._post.tell(message)
        return None

    def _bury(self, loss: Exception, stage: str) -> tuple[TaskFailure, float, int]:
        """End the child's tree. Return why, the CPU time that no task has had, and its peak."""
        limit = loss.limit if isinstance(loss, _ChildLost) else None
        if limit in ("timeout", STOPPED):
            self._supervisor.send_signal(child.STACK_SIGNAL)
        # A child that closed the link is about to give its exit status.
        patience = {None: _GOODBYE_SECONDS, "timeout": _STACK_SECONDS, STOPPED: _STACK_SECONDS}
        usage = self._supervisor.wait(patience.get(limit, 0.0)) or self._supervisor.kill()
        self._hang_up()
        outcome = limit or usage.limit or "crash"
        if outcome == "timeout":
            summary = f"it ran for longer than the timeout of {self._timeout:g} s"
        elif outcome == STOPPED:
            summary = WAS_STOPPED
        elif outcome == "memory" and self._memory:
            summary = f"it went over the memory limit of {self._memory / 2**20:,.0f} MiB"
        else:
            summary = f"its process {usage.ending}"
        self._stack.seek(0)
        stack = self._stack.read().decode(errors="replace")
        failure = TaskFailure(outcome, f"{summary} ({stage})" if stage else summary, stack)
        return failure, max(0.0, usage.cpu_seconds - self._cpu_charged), usage.peak_memory_bytes
