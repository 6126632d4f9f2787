"""The thread on MAIN that decides what becomes of each task.

    program --post--> inbox --futures--> journal --> source --> pool --> worker
    program <-deliver-- commit <------------- result or last failure --'

Between `start` and its end, it alone touches the pool, its source and the ledger. Other
threads reach it through the inbox. It never waits on a channel without a timeout, so workers
that idle while the program computes are no deadlock.
"""

import math
import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from itertools import groupby
from operator import attrgetter

from pypilot._base.errors import PilotError
from pypilot._base.progress import Progress
from pypilot._base.stderr import say
from pypilot._farm import reentry
from pypilot._farm.errors import own_error
from pypilot._farm.inbox import Inbox
from pypilot._farm.ledger import Ledger
from pypilot._farm.messages import TaskFailure
from pypilot._farm.outcomes import Outcomes
from pypilot._farm.repeats import Repeats
from pypilot._farm.source import FarmSource
from pypilot._farm.tasks import Neighbours, Series, Task, calls_in
from pypilot._pool.pool import Pool
from pypilot._pool.tasks import REUSED, STOPPED, Ending, Report
from pypilot._runtime.failure import is_success
from pypilot._shipping import pickling
from pypilot._shipping.packing import Packer

_TICK_SECONDS = 0.1
_ABANDON_SECONDS = 0.5
_LAST_COMMIT_SECONDS = 1.0
_QUIET_SECONDS = 2.0
_LATEST_REASONS_SECONDS = 30.0
_STOPPED_EARLY = TaskFailure(STOPPED, "it was stopped while it waited")
_owner = attrgetter("owner")


class Dispatcher:
    def __init__(
        self,
        pool: Pool,
        source: FarmSource,
        outcomes: Outcomes,
        packer: Packer,
        *,
        own_errors: bool,
        is_traced: bool,
        streams: Repeats | None,
        ledger: Ledger | None,
        progress: Progress | None,
        unread_input: Callable[[], int | None],
    ) -> None:
        self._pool, self._source, self._outcomes, self._packer = pool, source, outcomes, packer
        self._own_errors, self._is_traced, self._streams = own_errors, is_traced, streams
        self._ledger, self._progress, self._unread_input = ledger, progress, unread_input
        source.claim, source.on_split = self._claim_for, self._note_split
        self._inbox, self._neighbours = Inbox(pool.wake), Neighbours()
        self._pid, self._posting = os.getpid(), threading.Lock()
        self._unfinished: set[Task] = set()
        self._awaiting: set[Task] = set()
        self._posted = self._dropped = self._done = self._failed = self._reused = 0
        self._next_tick = self._last_event = 0.0
        self._stopping = self._cancelling = self._has_named_the_wait = False
        self._began, self._give_up_at = time.monotonic(), math.inf
        self._ended = False
        self._thread = threading.Thread(target=self._serve, name="pypilot dispatcher", daemon=True)
        # Not `join`: in Python 3.11 a thread looks ended once Ctrl-C has broken into that.
        self._gone = threading.Event()
        self.batch_size, self.expect = pool.batch_size, pool.expect
        self.failure: BaseException | None = None
        """What ended the thread, if it did not end in order."""

    def start(self) -> None:
        self._thread.start()

    def post(self, tasks: list[Task], calls: int) -> None:
        with self._posting:
            if self._ended:
                raise self.failure or RuntimeError("cannot schedule new tasks after shutdown")
            self._unfinished.update(tasks)
            self._posted += calls
            self._inbox.put(tasks)

    def stop(self, task: Task) -> None:
        self.refuse_forked_child()
        self._inbox.put(partial(self._stop_task, task))

    def release(self) -> None:
        self._inbox.put(self._release)

    def cancel_waiting(self) -> None:
        self._inbox.put(self._cancel_waiting)

    def finish(self) -> None:
        """Wait until every task is done and the thread has ended."""
        self._inbox.put(self._stop_when_done)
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
        return self._gone.is_set() and not self._pool.is_busy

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
        pool, inbox, ledger = self._pool, self._inbox, self._ledger
        while True:
            for letter in inbox.take():
                self._admit(letter) if isinstance(letter, list) else letter()
                self._last_event = time.monotonic()
            if self._give_up_at == math.inf:
                self._recall()
                pool.assign()
            now, is_quiet = time.monotonic(), not (pool.is_busy or inbox)
            if now > self._give_up_at or (is_quiet and self._give_up_at != math.inf):
                return
            # With no worker busy, no result is coming that could share a commit.
            if ledger and (now >= ledger.commit_time or is_quiet):
                self._commit()
            if now >= self._next_tick:
                self._tick(now)
            if self._stopping and not (self._unfinished or pool.is_busy or inbox):
                return
            pause = 0.0 if inbox else _TICK_SECONDS
            if ledger:
                due = now if ledger.recallable else ledger.commit_time
                pause = max(0.0, min(pause, due - time.monotonic()))
            if report := pool.receive(pause):
                self._take_report(report)

    def _stop_when_done(self) -> None:
        self._stopping = True

    def _stop_task(self, task: Task) -> None:
        if task in self._awaiting or self._pool.withdraw(task) or self._source.remove(task):
            self._awaiting.discard(task)
            self._end_stopped(task)
        elif task in self._unfinished:
            self._pool.stop(task)

    def _end_stopped(self, task: Task) -> None:
        task.fail(task.kind.name, _STOPPED_EARLY, "MAIN", attempts=task.failures)
        self._fail_here([task])

    def _fail_here(self, tasks: list[Task]) -> None:
        """Deliver tasks that have failed with no worker's help."""
        for task in (tasks := self._claim(tasks)):
            error, _, details = str(task.error).partition("\n")
            outcome = STOPPED if getattr(task.error, "outcome", "") == STOPPED else "error"
            self._pool.settled_here([task], Ending(outcome, error or repr(task.error), details))
        self._deliver(tasks)

    def _admit(self, tasks: list[Task]) -> None:
        self._neighbours.introduce(tasks)
        if self._streams:
            seeded = [task for task in tasks if task.stream]
            streams = self._streams.number([task.stream or "" for task in seeded], seeded)
            for task, stream in zip(seeded, streams, strict=True):
                task.stream = stream
        if unready := [task for task in tasks if task.error or task.awaited]:
            tasks = [task for task in tasks if not (task.error or task.awaited)]
            self._fail_here([task for task in unready if task.error])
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
            self._fail_here([task]) if task.error else self._enqueue([task])

    def _enqueue(self, tasks: list[Task]) -> None:
        self._schedule(self._ledger.admit(tasks) if self._ledger else tasks)

    def _schedule(self, tasks: list[Task]) -> None:
        if self._ledger and (losses := self._ledger.losses.counts):
            # It runs alone, so that only it is blamed if its worker is lost again.
            self._pool.add_singly([task for task in tasks if task.key in losses])
            tasks = [task for task in tasks if task.key not in losses]
        self._source.add(tasks)

    def _recall(self) -> None:
        if self._ledger and self._ledger.recallable:
            recalled, fresh = self._ledger.recall(self._claim(self._ledger.next_recallable()))
            self._schedule(fresh)
            self._reused += len(recalled)
            self._pool.settled_here(recalled, Ending(REUSED))
            self._deliver(recalled)

    def _release(self) -> None:
        self._source.release()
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
        if calls := calls_in(cancelled):
            self._dropped += calls
            self._pool.count("cancelled", calls)

    def _note_split(self, series: Series) -> None:
        self._unfinished.update(series.parts)
        self._unfinished.remove(series)

    def _cancel_waiting(self) -> None:
        self._cancelling = True
        waiting = [*self._awaiting, *self._pool.drain(), *self._source.drain()]
        self._awaiting.clear()
        running = [task for task in waiting if not task.owner.cancel()]
        self._drop({*waiting} - {*running})
        self._pool.add_singly(running)

    def _claim_for(self, worker: int, tasks: list[Task]) -> tuple[list[Task], bool]:
        tasks = self._claim(tasks)
        if not (tasks and self._ledger):
            return tasks, False
        self._ledger.losses.note_running(worker, tasks)
        # A member of a team cannot run in a child.
        return tasks, len(self._pool.teams[worker]) == 1 and self._ledger.must_isolate(tasks[0])

    def _take_report(self, report: Report) -> None:
        self._last_event = time.monotonic()
        if self._ledger:
            self._ledger.losses.note_running(report.worker, self._pool.held_by(report.worker))
        if self._source.returned:
            self._take_back()
        # The worker gets on with its next batch while these results are unpickled.
        # A trace must hear of the worker's attempts before it hears of its next ones.
        if self._give_up_at == math.inf and not self._is_traced:
            self._pool.assign()
        self._deliver(self._outcomes.take(report))

    def _take_back(self) -> None:
        returned, self._source.returned = self._source.returned, []
        for task in returned:
            task.owner.unclaim()
            if task.is_stopped:
                self._end_stopped(task)
        self._source.add_first([task for task in returned if not task.is_stopped])
        if self._cancelling:
            self._cancel_waiting()

    def _commit(self) -> None:
        if self._ledger:
            self._deliver(self._ledger.commit())

    def _deliver(self, tasks: list[Task]) -> None:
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
        if self._ledger and (
            self._unread_input() == 0 or now > self._began + _LATEST_REASONS_SECONDS
        ):
            self._ledger.tell_reasons(now)
        if self._stopping and self._awaiting and not self._pool.is_busy:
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
            say(f"the farm is waiting for a future in the task {task.call(task.routine.name)}")

    def _fail_the_rest(self) -> None:
        """Leave nobody waiting for a task that will now never finish."""
        error = self.failure or PilotError("the farm was stopped before this task had finished")
        self._neighbours.clear()
        rest = self._claim(self.unfinished())
        rest = [
            part for task in rest for part in (task.split() if type(task) is Series else [task])
        ]
        for task in rest:
            task.error = error
        self._tick(time.monotonic())
        self._deliver(rest)
