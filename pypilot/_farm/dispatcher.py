"""The thread on MAIN that hands out tasks and takes in results.

    program --post--> inbox --journal--> scheduler --batch--> worker
    program <-deliver-- commit <--------- result or last failure --'

Between `start` and its end, it alone touches the link, the scheduler and the ledger. Other
threads reach it through the inbox. It never waits on a channel without a timeout, so workers
that idle while the program computes are no deadlock.
"""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import groupby
from operator import attrgetter

from pypilot._base.errors import PilotError
from pypilot._base.progress import Progress
from pypilot._farm import pickling
from pypilot._farm.errors import warn
from pypilot._farm.ledger import LARGEST_RESULT_BYTES, Ledger
from pypilot._farm.links import RankLink, ThreadLink
from pypilot._farm.messages import Batch, Failure, Outcome, Reply, Setup
from pypilot._farm.packing import Packer
from pypilot._farm.runner import describe
from pypilot._farm.schedule import Scheduler, Shelf
from pypilot._farm.tasks import Task

_TICK_SECONDS = 0.1
_SPIN_SECONDS = 0.0002
_LONGEST_NAP_SECONDS = 0.002
_ABANDON_SECONDS = 0.5
_LAST_COMMIT_SECONDS = 1.0
_TOO_LARGE = Failure(
    "error", "its result is too large for a journal; write it to a file, and return the file's name"
)


class Dispatcher:
    def __init__(
        self,
        link: RankLink | ThreadLink,
        packer: Packer,
        *,
        retries: int,
        ledger: Ledger | None,
        progress: Progress | None,
        unread_input: Callable[[], int | None],
    ) -> None:
        self._link, self._packer, self._retries = link, packer, retries
        self._ledger, self._progress, self._unread_input = ledger, progress, unread_input
        self._scheduler = Scheduler(len(link.names))
        self._shelves = [Shelf() for _ in link.names]
        self._hosts = [""] * len(link.names)
        self._busy: dict[int, deque[Task]] = {}
        self._idle: deque[int] = deque()
        # Not a SimpleQueue: in Python 3.11 its `get` can turn a short timeout into none at all.
        self._inbox = queue.Queue[Callable[[], None]]()
        self._posting = threading.Lock()
        self._unfinished: set[Task] = set()
        self._done = self._failed = self._reused = 0
        self._next_report = self._last_event = 0.0
        self._stopping = self._cancelling = False
        self._give_up_at: float | None = None
        self._ended = False
        self._thread = threading.Thread(target=self._serve, name="pypilot dispatcher", daemon=True)
        # Not `join`: in Python 3.11 a thread looks ended once Ctrl-C has broken into that.
        self._gone = threading.Event()
        self.batch_size = self._scheduler.batch_size
        self.failure: BaseException | None = None
        """What ended the thread, if it did not end in order."""

    def start(self, setup: Setup) -> None:
        self._inbox.put(partial(self._send_setup, setup))
        self._thread.start()

    def post(self, tasks: list[Task]) -> None:
        with self._posting:
            if self._ended:
                raise self.failure or RuntimeError("cannot schedule new tasks after shutdown")
            self._inbox.put(partial(self._admit, tasks))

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

    def has_tasks(self) -> bool:
        return bool(self._unfinished)

    def is_at_rest(self) -> bool:
        return self._gone.is_set() and not self._busy

    def refuse_own_thread(self, action: str) -> None:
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
        while True:
            for _ in range(self._inbox.qsize()):
                self._inbox.get()()
            now = time.monotonic()
            if self._give_up_at is None:
                self._recall()
                self._assign(now)
            elif now > self._give_up_at or not self._busy:
                return
            if self._ledger and (now >= self._ledger.commit_time or self._is_quiet()):
                self._commit()
            if now >= self._next_report:
                self._report(now)
            if self._stopping and not (self._unfinished or self._busy) and self._inbox.empty():
                return
            self._wait()

    def _is_quiet(self) -> bool:
        """Say whether no result is coming that could share a commit."""
        return not self._busy and self._inbox.empty()

    def _wait(self) -> None:
        now = time.monotonic()
        pause = _TICK_SECONDS if self._inbox.empty() else 0.0
        if self._ledger:
            due = now if self._ledger.recallable else self._ledger.commit_time
            pause = max(0.0, min(pause, due - now))
        if self._busy:
            # With a worker free, a new task matters as much as a reply, and no call waits for both.
            if arrival := self._link.receive(0.0 if self._idle else pause):
                self._take_reply(*arrival)
                self._last_event = time.monotonic()
                return
            quiet = now - self._last_event
            if not self._idle or quiet < _SPIN_SECONDS:
                return
            pause = min(pause, quiet / 8, _LONGEST_NAP_SECONDS)
        try:
            request = self._inbox.get(timeout=pause)
        except queue.Empty:
            return
        request()
        self._last_event = time.monotonic()

    def _send_setup(self, setup: Setup) -> None:
        for worker in range(len(self._link.names)):
            self._busy[worker] = deque()
            self._link.send(worker, setup)
            self._shelves[worker].add(setup.parcels)

    def _stop(self) -> None:
        self._stopping = True

    def _admit(self, tasks: list[Task]) -> None:
        self._unfinished.update(tasks)
        if self._ended:
            return
        if unsendable := [task for task in tasks if task.error]:
            tasks = [task for task in tasks if not task.error]
            self._deliver(self._claim(unsendable))
        self._scheduler.add(self._ledger.admit(tasks) if self._ledger else tasks)

    def _recall(self) -> None:
        if self._ledger and self._ledger.recallable:
            recalled, fresh = self._ledger.recall(self._claim(self._ledger.next_recallable()))
            self._scheduler.add(fresh)
            self._reused += len(recalled)
            self._deliver(recalled)

    def _release(self) -> None:
        self._scheduler.release()
        if self._ledger:
            self._ledger.recallable.release()

    def _claim(self, tasks: list[Task]) -> list[Task]:
        claimed = [task for task in tasks if task.owner.claim()]
        if len(claimed) < len(tasks):
            self._unfinished -= {*tasks} - {*claimed}
        return claimed

    def _cancel_waiting(self) -> None:
        self._cancelling = True
        waiting = self._scheduler.drain()
        running = [task for task in waiting if not task.owner.cancel()]
        self._unfinished -= {*waiting} - {*running}
        self._scheduler.give_back(running)

    def _assign(self, now: float) -> None:
        passed_over = []
        while self._idle and self._scheduler.has_work():
            tasks = self._scheduler.take(self._idle[0], len(self._idle), now)
            if not tasks:
                passed_over.append(self._idle.popleft())
            elif tasks := self._claim(tasks):
                worker, routine = self._idle.popleft(), tasks[0].routine
                self._busy[worker] = deque(tasks)
                parcels, forget = self._shelves[worker].stock(routine)
                payloads = [task.payload for task in tasks]
                self._link.send(worker, Batch(parcels, forget, routine.recipe, payloads))
        self._idle.extend(passed_over)

    def _take_reply(self, worker: int, reply: Reply) -> None:
        held = self._busy[worker]
        if held:
            self._scheduler.measured(
                held[0].routine.name, len(held) - reply.returned, reply.seconds
            )
        returned = [held.pop() for _ in range(reply.returned)][::-1]
        for task in returned:
            task.owner.unclaim()
        self._scheduler.give_back(returned)
        if returned and self._cancelling:
            self._cancel_waiting()
        tasks = [held.popleft() for _ in reply.outcomes]
        self._hosts[worker] = reply.host or self._hosts[worker]
        if reply.final:
            del self._busy[worker]
            self._free(worker, reply.broken)
        # The worker gets on with its next batch while these results are unpickled.
        if self._give_up_at is None:
            self._assign(time.monotonic())
        self._take_outcomes(worker, tasks, reply.outcomes)

    def _free(self, worker: int, broken: Failure | None) -> None:
        # The last worker stays even if it is broken, so that every task gets its error.
        if broken and len(self._scheduler.workers) > 1:
            self._scheduler.workers.remove(worker)
            warn(f"{self._link.names[worker]} takes no tasks: {broken.summary}")
        else:
            self._idle.append(worker)

    def _take_outcomes(self, worker: int, tasks: list[Task], outcomes: list[Outcome]) -> None:
        ledger, name = self._ledger, self._link.names[worker]
        loaders = pickling.LOADERS
        finished = []
        succeeded = False
        for task, (result, failure, cost) in zip(tasks, outcomes, strict=True):
            cause = None
            if ledger and len(result) > LARGEST_RESULT_BYTES:
                failure = _TOO_LARGE
            elif failure is None:
                try:
                    task.value = loaders[result[0]](result)
                    task.result_bytes = len(result)
                    succeeded = True
                except BaseException as error:
                    failure, cause = describe(error, "while unpickling its result"), error
            if ledger:
                ledger.attempted(task, name, self._hosts[worker], failure, cost)
            if failure:
                task.failures += 1
                if task.failures <= self._retries:
                    self._scheduler.retry(task, worker, time.monotonic())
                    continue
                task.fail(task.routine.name, failure, name, cause)
            if ledger:
                ledger.finished(task, None if failure else result)
            else:
                finished.append(task)
        if succeeded:
            self._scheduler.succeeded(worker)
        self._deliver(finished)

    def _commit(self) -> None:
        if self._ledger:
            self._deliver(self._ledger.commit())

    def _deliver(self, tasks: list[Task]) -> None:
        failed = len([task for task in tasks if task.error])
        self._failed += failed
        self._done += len(tasks) - failed
        for owner, group in groupby(tasks, attrgetter("owner")):
            owned = list(group)
            self._unfinished.difference_update(owned)
            owner.deliver(owned)

    def _report(self, now: float) -> None:
        self._next_report = now + _TICK_SECONDS
        if self._progress:
            unread = self._unread_input()
            known = self._done + self._failed + len(self._unfinished)
            total = None if unread is None else known + unread
            self._progress.update(self._done, failed=self._failed, total=total, reused=self._reused)

    def _fail_the_rest(self) -> None:
        """Leave nobody waiting for a task that will now never finish."""
        while not self._inbox.empty():
            request = self._inbox.get()
            if isinstance(request, partial) and request.func == self._admit:
                request()
        error = self.failure or PilotError("the farm was stopped before this task had finished")
        rest = self._claim(list(self._unfinished))
        for task in rest:
            task.error = error
        self._report(time.monotonic())
        self._deliver(rest)
