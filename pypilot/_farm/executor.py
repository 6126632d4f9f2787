"""`Farm`: the public face, and the farm's place in the life of a pilot."""

import contextlib
import operator
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from types import TracebackType
from typing import Any, NoReturn, ParamSpec, Self, TypeVar

from pypilot._base.errors import PilotError
from pypilot._base.units import parse_duration, parse_size
from pypilot._farm import joblib_hook, open_farm
from pypilot._farm.farm_job import FarmJob
from pypilot._farm.futures import leave_to_library
from pypilot._farm.mapping import Calls, Results
from pypilot._farm.session import Options, Session
from pypilot._measure.supervisor import Limits
from pypilot._runtime.failure import leave_forked_child
from pypilot._shipping.sharing import Shared

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


class Farm(Executor):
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
    ) -> None:
        _check_count("retries", retries, least=0)
        if initializer is not None and not callable(initializer):
            raise TypeError(f"initializer must be callable, not {initializer!r}")
        limits = Limits(
            time=_parsed("timeout", timeout, parse_duration),
            memory=_parsed("memory", memory, parse_size),
        )
        self._options = Options(
            retries=retries,
            journal=None if journal is None else os.fspath(journal),
            timeout=limits.time,
            memory=limits.memory,
            isolate=bool(isolate or limits.time or limits.memory or max_tasks_per_child),
            progress=progress,
            initializer=initializer,
            initargs=tuple(initargs),
            version=version,
            workers=_optional_count("workers", workers, least=1),
            seed=_optional_count("seed", seed, least=0),
            max_tasks_per_child=_optional_count("max_tasks_per_child", max_tasks_per_child, 1),
            own_errors=bool(own_errors),
            ignore=_names(ignore),
        )
        self._comm = comm
        self._job: FarmJob | None = None
        self._session: Session | None = None
        joblib_hook.register()

    @property
    def workers(self) -> int:
        """How many tasks can run at once."""
        return self._started_job().pilot.size - 1 or self._options.workers or 1

    @property
    def size(self) -> int:
        """The same as `workers`, under the name that dynesty and schwimmbad use."""
        return self.workers

    @property
    def _max_workers(self) -> int:
        """Dask asks for this. Without it, it runs only as many tasks as MAIN has cores."""
        return self.workers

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

    def submit(
        self,
        fn: Callable[_Parameters, _Result],
        /,
        *args: _Parameters.args,
        **kwargs: _Parameters.kwargs,
    ) -> Future[_Result]:
        """Schedule `fn(*args, **kwargs)`. If it fails, its future raises `TaskError`.

        It never waits. A future among the arguments is replaced by its result: the task runs once
        there is one, or fails with that future's error.
        """
        future = self._running().submit(fn, args, kwargs)
        if getattr(fn, "__module__", None) == "dask.local":
            leave_to_library(future)
        return future

    def map(
        self,
        fn: Callable[..., _Result],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
        buffersize: int | None = None,
        unordered: bool = False,
    ) -> Results[_Result]:
        """Return an iterator over `fn`'s results, in the order of the input unless `unordered`.

        The input is read as the results are, at most `buffersize` items ahead if that is given.
        `chunksize` is only checked: tasks are batched by their measured time. The iterator waits
        for each result. It raises a task's error, or `TimeoutError` once `timeout` has passed.
        """
        return self._map(fn, Calls.of_columns(iterables), timeout, chunksize, buffersize, unordered)

    def starmap(
        self,
        fn: Callable[..., _Result],
        iterable: Iterable[Iterable[Any]],
        timeout: float | None = None,
        chunksize: int = 1,
        *,
        buffersize: int | None = None,
        unordered: bool = False,
    ) -> Results[_Result]:
        """As `map`, but each item of the input holds all the arguments of one call."""
        return self._map(fn, Calls.of_rows(iterable), timeout, chunksize, buffersize, unordered)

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

    def __reduce__(self) -> NoReturn:
        raise TypeError("a farm cannot be pickled: only the program on MAIN can give it tasks")

    def _map(
        self,
        function: Callable[..., _Result],
        calls: Calls,
        timeout: float | None,
        chunksize: int | None,
        buffersize: int | None,
        unordered: bool,
    ) -> Results[_Result]:
        _optional_count("chunksize", chunksize, least=1)
        buffersize = _optional_count("buffersize", buffersize, least=1)
        return self._running().map(function, calls, timeout, buffersize, unordered)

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


def _names(ignore: Any) -> tuple[str, ...]:
    given = [ignore] if isinstance(ignore, str | os.PathLike) else ignore
    try:
        names = tuple(map(os.fsdecode, given))
    except TypeError:
        names = ("",)
    if "" in names:
        raise TypeError(f'ignore takes names and paths, as in ["START", "log.txt"], not {ignore!r}')
    return names


def _optional_count(name: str, value: int | None, least: int) -> int | None:
    if value is None:
        return None
    _check_count(name, value, least=least)
    return operator.index(value)


def _check_count(name: str, value: object, *, least: int) -> None:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if value.__index__() < least:
        raise ValueError(f"{name} must be at least {least}, not {value!r}")


def _parsed(name: str, value: object, parse: Callable[[object], _Result]) -> _Result | None:
    try:
        return None if value is None else parse(value)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
