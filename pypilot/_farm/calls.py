"""The calls by which a program gives a farm tasks, on the farm itself or on `farm.options()`."""

from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from typing import Any, NoReturn, ParamSpec, TypeVar

from pypilot._farm.futures import TaskFuture, leave_to_library
from pypilot._farm.mapping import Calls, Results
from pypilot._farm.options import Terms, optional_count
from pypilot._farm.session import Session

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


class FarmExecutor(Executor):
    _terms: Terms

    @property
    def workers(self) -> int:
        """How many tasks can run at once."""
        raise NotImplementedError

    @property
    def size(self) -> int:
        """The same as `workers`, under the name that dynesty and schwimmbad use."""
        return self.workers

    @property
    def _max_workers(self) -> int:
        """Dask asks for this. Without it, it runs only as many tasks as MAIN has cores."""
        return self.workers

    def submit(
        self,
        fn: Callable[_Parameters, _Result],
        /,
        *args: _Parameters.args,
        **kwargs: _Parameters.kwargs,
    ) -> TaskFuture[_Result]:
        """Schedule `fn(*args, **kwargs)`. If it fails, its future raises `TaskError`.

        It never waits. A future among the arguments is replaced by its result: the task runs once
        there is one, or fails with that future's error.
        """
        future = self._running().submit(self._terms, fn, args, kwargs)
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

    def options(
        self,
        *,
        cores: int | None = None,
        gpus: int | None = None,
        memory: int | str | None = None,
        timeout: float | str | None = None,
        retries: int | None = None,
    ) -> "FarmExecutor":
        """Return an executor on the same farm, whose tasks have these needs and limits.

        A task starts only where its `cores`, `gpus` and `memory` fit beside those of the running
        ones. `memory` is also its limit. What is left out stays as it is here. Raises `PilotError`
        if no host could hold such a task. It never waits.
        """
        terms = self._terms.with_limits(retries, timeout, memory)
        terms = terms.with_needs(cores, gpus, None if memory is None else terms.limits.memory)
        self._running().check(terms)
        return _View(self, terms)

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
        optional_count("chunksize", chunksize, least=1)
        buffersize = optional_count("buffersize", buffersize, least=1)
        return self._running().map(self._terms, function, calls, timeout, buffersize, unordered)

    def _running(self) -> Session:
        raise NotImplementedError


class _View(FarmExecutor):
    """Its `shutdown` does nothing, since the farm goes on."""

    def __init__(self, farm: FarmExecutor, terms: Terms) -> None:
        self._farm, self._terms = farm, terms

    @property
    def workers(self) -> int:
        return self._farm.workers

    def __repr__(self) -> str:
        return f"<options of {self._farm!r}>"

    def _running(self) -> Session:
        return self._farm._running()
