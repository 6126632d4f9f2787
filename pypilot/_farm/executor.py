"""`Farm`: the public face, and the farm's place in the life of a pilot."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from types import TracebackType
from typing import Any, ParamSpec, Self, TypeVar

import pypilot as pi
from pypilot._base.units import parse_duration, parse_size
from pypilot._farm.links import RankLink, ThreadLink
from pypilot._farm.mapping import Results
from pypilot._farm.session import Options, Session
from pypilot._measure.supervisor import Limits

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


class Farm(Executor):
    """A pool of workers on the launched ranks, which survives bad tasks and lost jobs.

        with pi.Farm(retries=2, timeout=600, journal="sweep.db", progress=True) as farm:
            results = list(farm.map(simulate, parameters))

    Only MAIN enters the block; the other ranks work until it is left, and then exit. With one
    process, that process runs the tasks too.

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
            isolate=bool(isolate or limits.time or limits.memory),
            progress=progress,
            initializer=initializer,
            initargs=tuple(initargs),
            version=version,
        )
        self._comm = comm
        self._pilot: pi.Pilot | None = None
        self._session: Session | None = None

    @property
    def workers(self) -> int:
        """How many tasks can run at once."""
        return max(1, self._started_pilot().size - 1)

    @property
    def is_main(self) -> bool:
        """Whether this process is MAIN, for the code that follows `run`."""
        return self._started_pilot().is_main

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

        Unlike a `with` block this returns on every rank, so a program may run several farms.
        """
        pilot, link = self._configure()

        def lead() -> _Result:
            with self._leading(link):
                return function(self)

        return pilot.run(lead)

    def submit(
        self,
        fn: Callable[_Parameters, _Result],
        /,
        *args: _Parameters.args,
        **kwargs: _Parameters.kwargs,
    ) -> Future[_Result]:
        """Schedule `fn(*args, **kwargs)`. If it fails, its future raises `TaskError`."""
        return self._running().submit(fn, args, kwargs)

    def map(
        self,
        fn: Callable[..., _Result],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
        buffersize: int | None = None,
    ) -> Results[_Result]:
        """Return an iterator over `fn`'s results, in the order of the input.

        The input is read as the results are, at most `buffersize` items ahead if that is given.
        `chunksize` is only checked: tasks are batched by their measured time.
        """
        _check_count("chunksize", chunksize, least=1)
        if buffersize is not None:
            _check_count("buffersize", buffersize, least=1)
        return self._running().map(fn, iterables, timeout, buffersize)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Take no more tasks. Waiting also finishes every unfinished map."""
        if self._session is not None and not self._session.is_in_task():
            self._session.shutdown(wait=wait, cancel_futures=cancel_futures)

    def __repr__(self) -> str:
        return "<Farm, not started>" if self._pilot is None else f"<Farm, workers={self.workers}>"

    def _configure(self) -> tuple["pi.Pilot", RankLink | None]:
        if self._pilot is not None:
            raise pi.PilotError("this farm has been started before; a Farm runs once")
        pilot = self._pilot = pi.configure(comm=self._comm)
        return pilot, RankLink(pilot, pi.MAIN) if pilot.size > 1 else None

    @contextlib.contextmanager
    def _whole_job(self) -> Iterator[None]:
        pilot, link = self._configure()
        failure = None
        with pilot.start():
            try:
                with self._leading(link):
                    yield
            except BaseException as error:
                # Once the workers are free the job can end in order, and the program may
                # catch the error. Otherwise the pilot must see it, and stop them.
                if self._session and not self._session.released:
                    raise
                failure = error
        if failure:
            raise failure

    @contextlib.contextmanager
    def _leading(self, ranks: RankLink | None) -> Iterator[None]:
        link = ranks or ThreadLink()
        try:
            session = self._session = Session(self._options, link)
        except BaseException:
            link.close()
            raise
        try:
            session.start()
            yield
        except BaseException as error:
            session.end(error)
            raise
        session.end(None)

    def _started_pilot(self) -> "pi.Pilot":
        if self._pilot is None:
            raise pi.PilotError(
                "this farm has not been started\n"
                "Write `with pi.Farm() as farm:`, or `pi.Farm().run(function)`."
            )
        return self._pilot

    def _running(self) -> Session:
        self._started_pilot()
        if self._session is None or self._session.is_in_task():
            raise pi.PilotError(
                "only the program on MAIN can give a farm tasks, and only while the farm runs"
            )
        return self._session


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
