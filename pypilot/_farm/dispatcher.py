"""The thread on MAIN that decides what becomes of each task.

    program --post--> inbox --futures--> journal --> scheduler --> worker table --> worker
    program <-deliver-- commit <------------------------ result or last failure --'

Between `start` and its end, it alone touches the worker table, the scheduler and the ledger. Other
threads reach it through the inbox. It never waits on a channel without a timeout, so workers
that idle while the program computes are no deadlock.
"""

import math
import os
import pickle
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import Any

from pypilot._base.errors import PilotError
from pypilot._base.progress import Progress
from pypilot._farm import reentry
from pypilot._farm.draws import SAME_DRAWS
from pypilot._farm.errors import own_error, warn
from pypilot._farm.inbox import Inbox
from pypilot._farm.ledger import LARGEST_RESULT_BYTES, Ledger
from pypilot._farm.messages import Failure, Measured, Outcome
from pypilot._farm.repeats import Repeats
from pypilot._farm.runner import describe
from pypilot._farm.schedule import Scheduler
from pypilot._farm.task_trace import TaskTrace
from pypilot._farm.tasks import Neighbours, Series, Task, calls_in
from pypilot._farm.worker_table import Report, WorkerTable
from pypilot._runtime.failure import is_success
from pypilot._shipping import pickling
from pypilot._shipping.packing import Packer

_TICK_SECONDS = 0.1
_SPIN_SECONDS = 0.0002
_LONGEST_NAP_SECONDS = 0.002
_ABANDON_SECONDS = 0.5
_LAST_COMMIT_SECONDS = 1.0
_QUIET_SECONDS = 2.0
_LATEST_REASONS_SECONDS = 30.0
_TOO_LARGE = Failure(
    "error", "its result is too large for a journal; write it to a file, and return the file's name"
)
_owner = attrgetter("owner")


class Dispatcher:
    def __init__(
        self,
        workers: WorkerTable,
        packer: Packer,
        *,
        retries: int,
        own_errors: bool,
        allows_same_draws: bool,
        streams: Repeats | None,
        ledger: Ledger | None,
        progress: Progress | None,
        trace: TaskTrace | None,
        unread_input: Callable[[], int | None],
    ) -> None:
        self._workers, self._packer = workers, packer
        self._retries, self._own_errors, self._streams = retries, own_errors, streams
        self._ledger, self._progress, self._unread_input = ledger, progress, unread_input
        self._trace, self._allows_same_draws = trace, allows_same_draws
        self._draws: set[str] = ledger.draws if ledger else set()
        self._scheduler = Scheduler(len(workers.names))
        self._inbox, self._neighbours = Inbox(), Neighbours()
        self._pid, self._posting = os.getpid(), threading.Lock()
        self._unfinished: set[Task] = set()
        self._awaiting: set[Task] = set()
        self._posted = self._dropped = self._done = self._failed = self._reused = 0
        self._next_tick = self._last_event = 0.0
        self._stopping = self._cancelling = self._has_named_the_wait = False
        self._began, self._give_up_at = time.monotonic(), math.inf
        self._ended = self._is_in_burst = False
        self._thread = threading.Thread(target=self._serve, name="pypilot dispatcher", daemon=True)
        # Not `join`: in Python 3.11 a thread looks ended once Ctrl-C has broken into that.
        self._gone = threading.Event()
        self.batch_size = self._scheduler.batch_size
        self.failure: BaseException | None = None
        """What ended the thread, if it did not end in order."""

    def start(self, set_up_workers: Callable[[], None]) -> None:
        self._inbox.put(set_up_workers)
        self._thread.start()

    def post(self, tasks: list[Task], calls: int) -> None:
        with self._posting:
            if self._ended:
                raise self.failure or RuntimeError("cannot schedule new tasks after shutdown")
            self._unfinished.update(tasks)
            self._posted += calls
            self._inbox.put(tasks)

    def expect(self, calls: int, endless: int = 0) -> None:
        if trace := self._trace:
            trace.expect(calls, endless)

    def release(self) -> None:
        self._inbox.put(self._release)

    def cancel_waiting(self) -> None:
        self._inbox.put(self._cancel_waiting)

    def finish(self) -> None:
        """Wait until every task is done and the thread has ended."""
        self._inbox.put(self._stop)
        self._gone.wait()

    def abandon(self) -> None:
        """End the thread soon, committing what has finished."""
        self._give_up_at = time.monotonic() + _ABANDON_SECONDS
        self.cancel_waiting()
        # The thread may be held up in one of the program's callbacks.
        self._gone.wait(_ABANDON_SECONDS + _LAST_COMMIT_SECONDS)

    def unfinished(self) -> list[Task]:
        return list(self._unfinished)

    def is_at_rest(self) -> bool:
        return self._gone.is_set() and not self._workers.busy

    def refuse_forked_child(self) -> None:
        if os.getpid() != self._pid:
            raise PilotError(
                "a forked child tried to use its parent's farm\n"
                "Only the program on MAIN can give it tasks or wait for them. Pass the child "
                "the results themselves."
            )

    def refuse_endless_wait(self, action: str) -> None:
        self.refuse_forked_child()
        reentry.refuse()
        if threading.current_thread() is self._thread:
            raise PilotError(
                f"a future's callback tried to {action}, which would never end: no task is "
                "handed out or finished while a callback runs\n"
                "Wait in the program itself, or add a callback to that future too."
            )

    def _serve(self) -> None:
        pickling.receiver.side = self._packer
        try:
            self._dispatch()
            self._commit()
        except BaseException as error:
            self.failure = error
        with self._posting:
            self._ended = True
        try:
            self._fail_the_rest()
        finally:
            self._gone.set()

    def _dispatch(self) -> None:
        busy = self._workers.busy
        while True:
            for letter in self._inbox.take():
                self._admit(letter) if isinstance(letter, list) else letter()
                self._last_event = time.monotonic()
            now = time.monotonic()
            if self._give_up_at == math.inf:
                self._recall()
                self._assign(now)
            elif now > self._give_up_at or not (busy or self._inbox):
                return
            # With no worker busy, no result is coming that could share a commit.
            if self._ledger and (now >= self._ledger.commit_time or not (busy or self._inbox)):
                self._commit()
            if now >= self._next_tick:
                self._tick(now)
            if self._stopping and not (self._unfinished or busy or self._inbox):
                return
            self._wait()

    def _wait(self) -> None:
        now, idle = time.monotonic(), self._workers.idle
        pause = 0.0 if self._inbox else _TICK_SECONDS
        if self._ledger:
            due = now if self._ledger.recallable else self._ledger.commit_time
            pause = max(0.0, min(pause, due - now))
        if self._workers.busy:
            # With a worker free, a new task matters as much as a reply, and no call waits for both.
            if report := self._workers.receive(0.0 if idle else pause):
                self._take_report(report)
            if self._workers.heard_at >= now:
                self._last_event = time.monotonic()
                return
            quiet = now - self._last_event
            if not idle or (quiet < _SPIN_SECONDS and not self._is_in_burst):
                return
            pause = min(pause, quiet / 8, _LONGEST_NAP_SECONDS)
        self._inbox.wait(pause)

    def _stop(self) -> None:
        self._stopping = True

    def _admit(self, tasks: list[Task]) -> None:
        # Spinning would take the GIL from a program that is busy submitting.
        self._is_in_burst = tasks[0].owner is not tasks[-1].owner
        self._neighbours.introduce(tasks)
        if self._streams:
            seeded = [task for task in tasks if task.stream]
            streams = self._streams.number([task.stream or "" for task in seeded], seeded)
            for task, stream in zip(seeded, streams, strict=True):
                task.stream = stream
        if unready := [task for task in tasks if task.error or task.awaited]:
            tasks = [task for task in tasks if not (task.error or task.awaited)]
            self._deliver(self._claim([task for task in unready if task.error]))
            for task in unready:
                if task.awaited and not task.error:
                    self._awaiting.add(task)
                    task.awaited.add_done_callback(partial(self._wake, task))
        self._enqueue(tasks)

    def _wake(self, task: Task, awaited: Future[Callable[[], None]]) -> None:
        self._inbox.put(partial(self._resume, task, awaited.result()))

    def _resume(self, task: Task, complete: Callable[[], None]) -> None:
        if task in self._awaiting:
            self._awaiting.remove(task)
            task.awaited = None
            reentry.guarded(complete)()
            self._deliver(self._claim([task])) if task.error else self._enqueue([task])

    def _enqueue(self, tasks: list[Task]) -> None:
        self._schedule(self._ledger.admit(tasks) if self._ledger else tasks)

    def _schedule(self, tasks: list[Task]) -> None:
        if self._ledger and (losses := self._ledger.losses.counts):
            # Alone in its batch, a task brings no suspicion on others at the next loss.
            self._scheduler.add_singly([task for task in tasks if task.key in losses])
            tasks = [task for task in tasks if task.key not in losses]
        self._scheduler.add(tasks)

    def _recall(self) -> None:
        if self._ledger and self._ledger.recallable:
            recalled, fresh = self._ledger.recall(self._claim(self._ledger.next_recallable()))
            self._schedule(fresh)
            self._reused += len(recalled)
            self._deliver(recalled)

    def _release(self) -> None:
        self._scheduler.release()
        if self._ledger:
            self._ledger.recallable.release()

    def _claim(self, tasks: list[Task]) -> list[Task]:
        claimed: list[Task] = []
        for owner, owned in groupby(tasks, _owner):
            if owner.claim():
                claimed += owned
            else:
                self._drop({*owned})
        return claimed

    def _drop(self, cancelled: set[Task]) -> None:
        self._unfinished -= cancelled
        self._dropped += calls_in(cancelled)

    def _note_split(self, series: Series) -> None:
        self._unfinished.update(series.parts)
        self._unfinished.remove(series)

    def _cancel_waiting(self) -> None:
        self._cancelling = True
        waiting = [*self._awaiting, *self._scheduler.drain()]
        self._awaiting.clear()
        running = [task for task in waiting if not task.owner.cancel()]
        self._drop({*waiting} - {*running})
        self._scheduler.give_back(running)

    def _assign(self, now: float) -> None:
        idle, passed_over = self._workers.idle, []
        while idle and self._scheduler.has_work():
            tasks = self._scheduler.take(idle[0], len(idle), now)
            if not tasks:
                passed_over.append(idle.popleft())
            elif type(tasks[0]) is Series and self._scheduler.is_too_long(tasks[0], len(idle)):
                self._scheduler.give_back(tasks[0].split())
                self._note_split(tasks[0])
            elif tasks := self._claim(tasks):
                self._hand_out(idle.popleft(), tasks)
        idle.extend(passed_over)

    def _hand_out(self, worker: int, tasks: list[Task]) -> None:
        if self._trace:
            self._trace.holds(worker, tasks)
        if ledger := self._ledger:
            ledger.losses.note_running(worker, tasks)
        self._workers.hand_out(worker, tasks, bool(ledger and ledger.must_isolate(tasks[0])))

    def _take_report(self, report: Report) -> None:
        if self._ledger:
            self._ledger.losses.note_running(report.worker, self._workers.held_by(report.worker))
        if report.split:
            self._note_split(report.split)
        if report.pace:
            self._scheduler.measured(*report.pace)
        for task in report.returned:
            task.owner.unclaim()
        self._scheduler.give_back(report.returned)
        if report.returned and self._cancelling:
            self._cancel_waiting()
        if report.is_free:
            self._free(report.worker, report.broken)
        # The worker gets on with its next batch while these results are unpickled.
        # A trace must hear of the worker's attempts before it hears of its next ones.
        if self._give_up_at == math.inf and not self._trace:
            self._assign(time.monotonic())
        self._end_attempts(report.worker, report.tasks, report.outcomes)

    def _free(self, worker: int, broken: Failure | None) -> None:
        # The last worker stays even if it is broken, so that every task gets its error.
        if broken and len(self._scheduler.workers) > 1:
            self._scheduler.workers.remove(worker)
            warn(f"{self._workers.names[worker]} takes no tasks: {broken.summary}")
        else:
            self._workers.idle.append(worker)

    def _end_attempts(self, worker: int, tasks: list[Task], outcomes: list[Outcome]) -> None:
        if tasks and type(tasks[0]) is Series:
            tasks[0].value = outcomes
            self._scheduler.succeeded(worker)
        else:
            pairs = zip(tasks, outcomes, strict=True)
            tasks = [task for task, outcome in pairs if self._end_attempt(worker, task, outcome)]
        if self._trace:
            self._trace.answered(worker, self._workers.held_by(worker))
        self._deliver(tasks)

    def _end_attempt(self, worker: int, task: Task, outcome: Any) -> bool:
        """Say whether the task can be delivered now, or waits for a retry or a commit."""
        ledger, name = self._ledger, self._workers.names[worker]
        result, cost, files, draws = (
            outcome if type(outcome) is Measured else Measured(outcome, None)
        )
        failure = cause = None
        if type(result) is Failure:
            failure = result
        elif draws and self._has_same_draws(task, draws):
            failure = SAME_DRAWS
        elif type(result) is not bytes:
            task.value = result
        elif ledger and len(result) > LARGEST_RESULT_BYTES:
            failure = _TOO_LARGE
        else:
            try:
                task.value, task.result_bytes = pickle.loads(result), len(result)
            except BaseException as error:
                failure, cause = describe(error, "while unpickling its result"), error
        may_retry = task.failures < self._retries and failure is not SAME_DRAWS
        if ledger and files:
            ledger.note_files(task, files)
        if ledger:
            ledger.attempted(task, name, self._workers.hosts[worker], failure, cost)
        if self._trace:
            self._trace.attempted(task, failure, cost, has_retries=may_retry)
        if failure is None:
            self._scheduler.succeeded(worker)
        else:
            task.failures += 1
            if may_retry:
                self._scheduler.retry(task, worker, time.monotonic())
                return False
            task.fail(task.routine.name, failure, name, cause)
        if ledger:
            pickled = result if type(result) is bytes else pickle.dumps(result)
            ledger.finished(
                task, None if failure else pickled, cost, files.record if files else "", draws
            )
        return not ledger

    def _has_same_draws(self, task: Task, draws: tuple[str, ...]) -> bool:
        # Under joblib's own backends, each task has always drawn from a copy.
        if self._allows_same_draws or task.routine.name == "BatchedCalls":
            return False
        is_repeat = not self._draws.isdisjoint(draws)
        self._draws.update(draws)
        return is_repeat

    def _commit(self) -> None:
        if self._ledger:
            self._deliver(self._ledger.commit())

    def _deliver(self, tasks: list[Task]) -> None:
        if self._trace:
            self._trace.delivered(tasks)
        failed = [task for task in tasks if task.error]
        for task in () if self._ended else failed:
            if task.error:
                task.owner.failures.add(task.error)
        for task in failed if self._own_errors else ():
            task.error = task.error and own_error(task.error)
        self._failed += len(failed)
        self._done += calls_in(tasks) - len(failed)
        for owner, group in groupby(tasks, _owner):
            owned = list(group)
            self._unfinished.difference_update(owned)
            try:
                owner.deliver(owned)
            except BaseException as error:  # from a callback, as by `sys.exit`
                self._wind_down(error)

    def _wind_down(self, error: BaseException) -> None:
        """Hand out no more tasks. A job can end with status 0 only once its workers are idle."""
        if self.failure is None:
            self.failure = error
            succeeds = isinstance(error, SystemExit) and is_success(error.code)
            patience = sys.float_info.max if succeeds else _ABANDON_SECONDS
            self._give_up_at = min(self._give_up_at, time.monotonic() + patience)

    def _tick(self, now: float) -> None:
        self._next_tick = now + _TICK_SECONDS
        if self._trace:
            self._trace.write_expected()
        if self._ledger and (
            self._unread_input() == 0 or now > self._began + _LATEST_REASONS_SECONDS
        ):
            self._ledger.tell_reasons(now)
        if self._stopping and self._awaiting and not self._workers.busy:
            self._review_awaiting(now)
        if self._progress:
            unread = self._unread_input()
            total = None if unread is None else self._posted - self._dropped + unread
            self._progress.update(self._done, failed=self._failed, total=total, reused=self._reused)

    def _review_awaiting(self, now: float) -> None:
        """Nothing runs, so these tasks wait for futures that are not this farm's."""
        cancelled = {task for task in self._awaiting if task.owner.is_cancelled()}
        self._awaiting -= cancelled
        self._drop(cancelled)
        is_long = now - self._last_event > _QUIET_SECONDS
        if self._awaiting and is_long and not self._has_named_the_wait:
            self._has_named_the_wait = True
            task = next(iter(self._awaiting))
            warn(f"the farm is waiting for a future in the task {task.call(task.routine.name)}")

    def _fail_the_rest(self) -> None:
        """Leave nobody waiting for a task that will now never finish."""
        error = self.failure or PilotError("the farm was stopped before this task had finished")
        self._neighbours.clear()
        if self._trace:
            self._trace.write_expected()
        self._trace = None  # to which these are unfinished, and have not failed
        rest = self._claim(self.unfinished())
        rest = [
            part for task in rest for part in (task.split() if type(task) is Series else [task])
        ]
        for task in rest:
            task.error = error
        self._tick(time.monotonic())
        self._deliver(rest)
