"""A farm while it runs, on MAIN: from sending the workers their setup to letting them go."""

import contextlib
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from pypilot._base.errors import PilotError
from pypilot._base.progress import Progress
from pypilot._farm import identity
from pypilot._farm.dispatcher import Dispatcher
from pypilot._farm.errors import TaskError, warn
from pypilot._farm.futures import FutureOwner, TaskFuture
from pypilot._farm.intake import Intake, Submissions
from pypilot._farm.ledger import Ledger
from pypilot._farm.links import RankLink, ThreadLink
from pypilot._farm.mapping import Map, Results
from pypilot._farm.messages import Settings, Setup
from pypilot._farm.packing import Capture, Packer
from pypilot._farm.schedule import batch_seconds

# Each MPI call gives up the GIL, and while the program computes the dispatcher waits this long
# to get it back. At Python's default of 5 ms, workers would idle for half of their time.
_SWITCH_SECONDS = 0.0005


@dataclass(frozen=True, kw_only=True)
class Options:
    retries: int
    journal: str | os.PathLike[str] | None
    timeout: float | None
    memory: int | None
    isolate: bool
    progress: bool | None
    initializer: Callable[..., object] | None
    initargs: tuple[Any, ...]
    version: object


class Session:
    def __init__(self, options: Options, link: RankLink | ThreadLink) -> None:
        self._link = link
        self._packer = Packer()
        self._maps: dict[Map, None] = {}
        self._futures = weakref.WeakSet[TaskFuture]()
        self._closing = threading.Lock()
        self._closed = False
        self._resources = contextlib.ExitStack()
        self.released = False
        """Whether the workers have been let go, so that the job can end in order."""
        self._setup = self._make_setup(options)
        self._context = ledger = progress = None
        if options.journal is not None:
            initializer = options.initializer and identity.of_function(options.initializer)[0]
            self._context = identity.of_values(options.version, initializer, options.initargs)
            ledger = self._resources.enter_context(contextlib.closing(Ledger(options.journal)))
        self._submissions = Submissions(self._packer, self._context)
        if options.progress or (options.progress is None and sys.stderr and sys.stderr.isatty()):
            progress = self._resources.enter_context(contextlib.closing(Progress("farm")))
        self._resources.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(min(_SWITCH_SECONDS, sys.getswitchinterval()))
        self._dispatcher = Dispatcher(
            link,
            self._packer,
            retries=options.retries,
            ledger=ledger,
            progress=progress,
            unread_input=self._unread_input,
        )

    def start(self) -> None:
        """From here on the link is the dispatcher's, and only `end` may close it."""
        self._dispatcher.start(self._setup)
        del self._setup  # which may be large

    def is_in_task(self) -> bool:
        return isinstance(self._link, ThreadLink) and self._link.is_own_thread()

    def submit(
        self, function: Callable[..., Any], args: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Future[Any]:
        self._refuse_if_closed()
        owner = FutureOwner(self._reading)
        task = self._submissions.task(owner, function, args, keywords)
        with self._closing:
            self._refuse_if_closed()
            self._dispatcher.post([task])
            self._futures.add(owner.future)
        return owner.future

    def map(
        self,
        function: Callable[..., Any],
        iterables: tuple[Iterable[Any], ...],
        timeout: float | None,
        buffersize: int | None,
    ) -> Results[Any]:
        self._refuse_if_closed()
        new = Map(
            Intake(function, self._packer, self._context, {}),
            iterables,
            self._dispatcher,
            len(self._link.names),
            timeout=timeout,
            buffersize=buffersize,
            retire=lambda done: self._maps.pop(done, None),
        )
        self._maps[new] = None
        return new.start()

    def shutdown(self, *, wait: bool, cancel_futures: bool) -> None:
        if wait:
            self._dispatcher.refuse_own_thread("wait for the farm's shutdown")
        # Maps come first, since their input may itself submit tasks.
        input_errors = self._finish_maps() if wait and not cancel_futures else []
        with self._closing:
            self._closed = True
        if cancel_futures:
            self._cancel_maps()
            for future in list(self._futures):
                future.cancel()
            self._dispatcher.cancel_waiting()
        if wait:
            self._dispatcher.finish()
            if self._dispatcher.failure:
                raise self._dispatcher.failure
        if input_errors:
            raise input_errors[0]

    def end(self, error: BaseException | None) -> None:
        """Finish the work, unless the program has failed for a reason other than a task."""
        succeeds = isinstance(error, SystemExit) and error.code in (None, 0)
        with self._resources:
            try:
                if isinstance(error, TaskError) and self._dispatcher.has_tasks():
                    headline = str(error).partition("\n")[0]
                    warn(f"{headline}\nThe farm finishes the other tasks first.")
                if error is None or isinstance(error, TaskError | GeneratorExit) or succeeds:
                    self.shutdown(wait=True, cancel_futures=False)
            finally:
                self._closed = True
                self._cancel_maps()
                self._dispatcher.abandon()
                self._release_workers()

    def _release_workers(self) -> None:
        if self._dispatcher.is_at_rest():
            self._link.close()
            self.released = True
        else:
            self.released = self._link.abandon()

    def _make_setup(self, options: Options) -> Setup:
        settings = Settings(
            isolate=options.isolate,
            timeout=options.timeout,
            memory=options.memory,
            measure=options.journal is not None,
            batch_seconds=1.5 * batch_seconds(len(self._link.names)),
        )
        if options.initializer is None:
            return Setup(settings, {}, None, b"")
        capture = Capture(self._packer, {})
        try:
            capture.take_function(options.initializer)
            payload = capture.take_arguments(options.initargs, None)
        except Exception as error:
            raise PilotError(
                f"the farm's initializer or initargs cannot be sent: {error}"
            ) from error
        parcels = {parcel.digest: parcel.data for parcel in capture.routine.parcels}
        return Setup(settings, parcels, capture.routine.recipe, payload)

    def _finish_maps(self) -> list[Exception]:
        errors = []
        # The newest first, since it may be reading an older one's results.
        while maps := list(self._maps):
            errors += [unfinished.finish() for unfinished in reversed(maps)]
        return [error for error in errors if error]

    def _cancel_maps(self) -> None:
        for unfinished in list(self._maps):
            unfinished.cancel()

    def _unread_input(self) -> int | None:
        counts = [unfinished.unread_input() for unfinished in list(self._maps)]
        return None if None in counts else sum(filter(None, counts))

    def _reading(self, future: Future[Any]) -> None:
        self._submissions.end_burst()
        if not future.done():
            self._dispatcher.refuse_own_thread("wait for another future")

    def _refuse_if_closed(self) -> None:
        if self._closed:
            raise RuntimeError("cannot schedule new futures after shutdown")
