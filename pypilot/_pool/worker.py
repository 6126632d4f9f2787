"""A worker: runs batches, while a second thread sends messages, cuts a late batch short and stops.

MAIN sends a `Start`, then orders, and None at the end. The worker answers the start with `Ready`,
each order with replies, of which only the last is final, and None with None. Until it has answered
it may also send lists of its runner's messages. MAIN writes only to a worker that is waiting for
it, so even a large write never waits for a task. A request to stop takes another way.

A batch that overruns its time is cut short: an early reply carries what is finished and returns
what has not begun. So a wrong guess of the tasks' length costs one batch's time and no more.

Orders and replies are plain tuples, which are much quicker to pickle than named ones:

    order   the batch's number, the context, the works, the attempt, and the grant or None
    reply   the batch's number, the place in it of the first outcome, the outcomes, how many of the
            last works will not be run, the seconds, the outcomes' bytes, and whether it is final
"""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from pypilot._pool.hosts import Seat
from pypilot._pool.placement import NO_GRANT, Grant
from pypilot._pool.schedule import REPLY_BYTES

if TYPE_CHECKING:
    from pypilot._pool.teams import Teamwork


class Start(NamedTuple):
    setup: Any
    seat: Seat
    patience: float
    """After this long, a batch is cut short."""
    team: tuple[int, ...]
    pool: int


class Ready(NamedTuple):
    problem: str


class Line(Protocol):
    """A worker's end of its link to MAIN."""

    stops: set[tuple[int, int]]
    """The batch and the place in it of each task that MAIN has asked to stop."""

    def send(self, message: object) -> None: ...

    def receive(self) -> Any: ...

    def listen(self) -> None:
        """Take in requests to stop. Any thread may call this."""


class Batch:
    """Iterating gives the works that are to begin. Append each outcome before the next."""

    def __init__(self, works: Sequence[Any], attempt: int, patience: float) -> None:
        self.attempt = attempt
        # Both threads take from these, and a deque gives each item to only one of them.
        self.waiting = deque(works)
        self.outcomes: deque[Any] = deque()
        self.first = self.waiting.popleft()
        """This one is never returned, so that every batch gets on."""
        self.began = time.monotonic()
        self.deadline = self.began + patience
        self.result_bytes = self.answered = 0

    def __iter__(self) -> Iterator[Any]:
        yield self.first
        self.first = None
        take, clock = self.waiting.popleft, time.monotonic
        with contextlib.suppress(IndexError):
            while clock() <= self.deadline and self.result_bytes < REPLY_BYTES:
                yield take()

    def take_waiting(self, most: float = float("inf")) -> list[Any]:
        works: list[Any] = []
        with contextlib.suppress(IndexError):
            while len(works) < most:
                works.append(self.waiting.popleft())
        return works


class Runner:
    """Runs the work on one worker, from a pool's start to its end. Subclass it.

    An exception from any of its methods ends the job.
    """

    problem = ""
    """Why it could not start. It then gets only such tasks as no other worker could take."""

    def prepare(self, context: Any, grant: Grant) -> None:
        """Get ready for a batch."""

    def run(self, work: Any) -> object:
        """Do one task's work, and return an outcome that can be pickled."""
        raise NotImplementedError

    def run_batch(self, batch: Batch) -> None:
        """Call `run` for each task that is to begin."""
        for work in batch:
            batch.outcomes.append(self.run(work))

    def stop(self) -> bool:
        """From another thread, end the running task. Return False to be asked again soon."""
        return True

    def abandon(self) -> None:
        """From another thread, end whatever can be ended at once. No outcome is wanted."""

    def close(self) -> None:
        """Clear up after the last batch."""


class Post:
    """A runner's way to MAIN."""

    def __init__(self, line: Line, start: Start, teamwork: "Teamwork | None") -> None:
        self.seat, self.teamwork = start.seat, teamwork
        self._thread = threading.get_ident()
        self.lock = threading.RLock()
        """While a runner holds it, nothing else is sent, and `stop` is not called."""
        self.receive = line.receive
        """Wait for MAIN's answer to a message. Hold the lock from before sending that."""
        self._line = line
        self._messages: deque[object] = deque()
        self._batch: Batch | None = None

    def tell(self, message: object) -> None:
        """Have a message reach `Source.hear` soon, and before the task's outcome."""
        self._messages.append(message)
        # A team's task may make a call at any moment, so no other thread can send for it.
        if self.teamwork and self.teamwork.is_free and threading.get_ident() == self._thread:
            with self.lock:
                self._flush()

    def send(self, message: object) -> None:
        """Send a message at once. This waits if MAIN is far behind."""
        with self.lock:
            self._messages.append(message)
            self._flush()

    def end_batch(self) -> None:
        """Begin no more tasks of this batch."""
        if self._batch:
            self._batch.deadline = 0.0

    def _flush(self) -> None:
        if self._messages:
            self._line.send([self._messages.popleft() for _ in range(len(self._messages))])


MakeRunner = Callable[[Post, Any], Runner]


class Worker:
    """Serves one pool."""

    def __init__(self, line: Line, start: Start, teamwork: "Teamwork | None" = None) -> None:
        self._line, self._patience = line, start.patience
        self.post = Post(line, start, teamwork)
        self._runner: Runner | None = None
        self._number = 0
        # The second thread may use the line only while the first does not wait on it.
        self._may_send = True
        self._ended = threading.Event()

    def serve(self, make_runner: MakeRunner, setup: object) -> None:
        threading.Thread(target=self._watch, name="pypilot batch watcher", daemon=True).start()
        try:
            with contextlib.closing(make_runner(self.post, setup)) as runner:
                self._runner = runner
                self._answer(Ready(runner.problem))
                while (order := self._line.receive()) is not None:
                    self._run(runner, *order)
                    del order
            if self.post.teamwork:
                self.post.teamwork.close()
            self._answer(None)
        finally:
            self._ended.set()

    def abandon(self) -> None:
        self.post.end_batch()
        if self._runner:
            self._runner.abandon()

    def _run(
        self, runner: Runner, number: int, context: Any, works: Any, attempt: int, grant: Any
    ) -> None:
        post, batch = self.post, Batch(works, attempt, self._patience)
        self._number, post._batch, self._may_send = number, batch, True
        runner.prepare(context, grant or NO_GRANT)
        runner.run_batch(batch)
        with post.lock:
            self._reply(batch, final=True)
            post._batch, self._may_send = None, False

    def _answer(self, answer: Ready | None) -> None:
        with self.post.lock:
            self.post._flush()
            self._line.send(answer)
            self._may_send = False

    def _watch(self) -> None:
        while not self._ended.wait(self._patience / 3):
            with self.post.lock:
                if self._may_send:
                    self._look_in(self.post._batch)

    def _look_in(self, batch: Batch | None) -> None:
        if batch and self.post.teamwork:
            return self._heed_stops(batch)
        self.post._flush()
        if batch and time.monotonic() > batch.began + self._patience:
            if batch.waiting or batch.outcomes:
                self._reply(batch, final=False)
            self._heed_stops(batch)

    def _heed_stops(self, batch: Batch) -> None:
        """Nothing more will begin, so the first task without an outcome is the one that runs."""
        assert self._runner
        self._line.listen()
        stops, running = self._line.stops, (self._number, batch.answered)
        if running in stops and not batch.outcomes and self._runner.stop():
            stops.discard(running)

    def _reply(self, batch: Batch, *, final: bool) -> None:
        returned = 0
        # From the far end, since the other thread may take one more from the near end.
        with contextlib.suppress(IndexError):
            while batch.waiting:
                batch.waiting.pop()
                returned += 1
        if final:
            outcomes = list(batch.outcomes)
        else:
            outcomes = [batch.outcomes.popleft() for _ in range(len(batch.outcomes))]
        measures = time.monotonic() - batch.began, batch.result_bytes
        self.post._flush()
        self._line.send((self._number, batch.answered, outcomes, returned, *measures, final))
        batch.answered += len(outcomes)
