"""`Farm`: the public face, and the farm's place in the life of a pilot."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from types import TracebackType
from typing import Any, Self, TypeVar

from pypilot._base.errors import PilotError
from pypilot._farm import joblib_hook, open_farm
from pypilot._farm.calls import FarmExecutor
from pypilot._farm.farm_job import FarmJob
from pypilot._farm.messages import Limits
from pypilot._farm.options import (
    Options,
    Terms,
    count,
    ignored_names,
    optional_count,
    refuse_isolated_team,
)
from pypilot._farm.session import Session
from pypilot._runtime.failure import leave_forked_child
from pypilot._shipping.sharing import Shared

_Result = TypeVar("_Result")


class Farm(FarmExecutor):
    """A pool of workers on the launched ranks, which survives bad tasks and lost jobs.

        with pi.Farm(retries=2, timeout=600, journal="sweep.db", progress=True) as farm:
            results = list(farm.map(simulate, parameters))

    Only MAIN enters the block. The other ranks work for it and for any later farm, and exit when
    MAIN's program ends. With one process, that process runs the tasks too. Each task gets its own
    copy of its arguments and of its callable's state, as MAIN had them at the call.

    retries: how many more times a failed task is tried, on another worker if there is one.
    journal: an SQLite file of results. Running the program again skips the tasks that it holds.
    timeout: the longest an attempt may take, in seconds or as text such as "10m".
    memory: the most a worker's child may hold, in bytes or as text such as "2G".
    isolate: run tasks in a child of each worker, so that a crash costs one task. Both limits
        imply it.
    progress: show counts, rate and time left on standard error. By default, on a terminal.
    initializer, initargs: each worker calls `initializer(*initargs)` before its first task.
    version: any value. The journal's results are reused only under an equal one.
    comm: the mpi4py communicator to use, instead of all ranks.
    workers: with one process, how many local children run the tasks. On ranks it has no effect.
    seed: an integer that fixes each task's random numbers, whichever worker runs it.
    max_tasks_per_child: replace a worker's child after so many tasks. It implies `isolate`.
    own_errors: raise a task's own exception, with the `TaskError` as its cause.
    ignore: the globals, modules, environment variables, paths and packages whose changes do not
        make the journal's results stale. "generators" lets tasks draw the same random numbers.
    ranks_per_task: how many ranks run each task together, as `pi.task().team`.
    """

    def __init__(
        self,
        *,
        retries: int = 0,
        journal: str | os.PathLike[str] | None = None,
        timeout: float | str | None = None,
        memory: int | str | None = None,
        isolate: bool = False,
        progress: bool | None = None,
        initializer: Callable[..., object] | None = None,
        initargs: Iterable[Any] = (),
        version: object = None,
        comm: Any = None,
        workers: int | None = None,
        seed: int | None = None,
        max_tasks_per_child: int | None = None,
        own_errors: bool = False,
        ignore: Iterable[str | os.PathLike[str]] = (),
        ranks_per_task: int = 1,
    ) -> None:
        terms = Terms(limits=Limits(bool(isolate or max_tasks_per_child)))
        self._terms = terms.with_limits(count("retries", retries, least=0), timeout, memory)
        if initializer is not None and not callable(initializer):
            raise TypeError(f"initializer must be callable, not {initializer!r}")
        self._options = Options(
            terms=self._terms,
            journal=None if journal is None else os.fspath(journal),
            progress=progress,
            initializer=initializer,
            initargs=tuple(initargs),
            version=version,
            workers=optional_count("workers", workers, least=1),
            seed=optional_count("seed", seed, least=0),
            max_tasks_per_child=optional_count("max_tasks_per_child", max_tasks_per_child, least=1),
            own_errors=bool(own_errors),
            ignore=ignored_names(ignore),
            ranks_per_task=count("ranks_per_task", ranks_per_task, least=1),
        )
        refuse_isolated_team(ranks_per_task, self._terms.limits.isolate or workers)
        self._comm = comm
        self._job: FarmJob | None = None
        self._session: Session | None = None
        joblib_hook.register()

    @property
    def workers(self) -> int:
        """How many tasks can run at once."""
        teams = (self._started_job().pilot.size - 1) // self._options.ranks_per_task
        return teams or self._options.workers or 1

    @property
    def is_main(self) -> bool:
        """Whether this process is MAIN, for the code that follows `run`."""
        return self._started_job().pilot.is_main

    def __enter__(self) -> Self:
        block = self._whole_job()
        block.__enter__()
        self._block = block
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._block.__exit__(kind, error, traceback)

    def run(self, function: Callable[[Self], _Result]) -> _Result | None:
        """Call `function(farm)` on MAIN and return its result. Other ranks return None.

        Unlike a `with` block this returns on every rank, once all tasks are done.
        """
        job = self._engage()

        def lead() -> _Result:
            with self._leading(job):
                return function(self)

        return job.run(lead)

    def share(self, value: _Result) -> Shared[_Result]:
        """Copy a value now, and return a handle whose `value` any task can read.

        The data travels and is held once for each host, and its arrays are read-only. It never
        waits, and raises `PilotError` if the value cannot be pickled.
        """
        return self._running().share(value)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Take no more tasks. Waiting also finishes every unfinished map."""
        if self._session is not None and not self._session.is_in_task():
            self._session.shutdown(wait=wait, cancel_futures=cancel_futures)

    def __repr__(self) -> str:
        return "<Farm, not started>" if self._job is None else f"<Farm, workers={self.workers}>"

    def _engage(self) -> FarmJob:
        if self._job is not None:
            raise PilotError("this farm has been started before; make a new Farm for each block")
        if open_farm.current is not None:
            raise PilotError(
                "a Farm was started while another is open\n"
                "Give the tasks to that one from MAIN, or leave its block first."
            )
        self._job = FarmJob.on(self._comm)
        return self._job

    @contextlib.contextmanager
    def _whole_job(self) -> Iterator[None]:
        job = self._engage()
        with job.block(), self._leading(job):
            yield

    @contextlib.contextmanager
    def _leading(self, job: FarmJob) -> Iterator[None]:
        session = self._session = Session(self._options, job)
        pid, failure = os.getpid(), None
        open_farm.current = self
        try:
            session.start()
            with joblib_hook.registered():
                yield
        except BaseException as error:
            failure = error
            raise
        finally:
            if os.getpid() != pid:
                leave_forked_child(failure)
            try:
                session.end(failure)
            finally:
                open_farm.current = failure = None

    def _started_job(self) -> FarmJob:
        if self._job is None:
            raise PilotError(
                "this farm has not been started\n"
                "Write `with pi.Farm() as farm:`, or `pi.Farm().run(function)`."
            )
        return self._job

    def _running(self) -> Session:
        self._started_job()
        if self._session is None or self._session.is_in_task():
            raise PilotError(
                "only the program on MAIN can give a farm tasks, and only while the farm runs"
            )
        return self._session
