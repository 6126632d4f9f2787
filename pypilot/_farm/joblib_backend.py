"""The backend of `joblib.parallel_config(backend="pypilot")`. Importing this registers it."""

import weakref
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import joblib

from pypilot._base.errors import PilotError
from pypilot._farm import open_farm
from pypilot._farm.errors import own_error
from pypilot._farm.futures import leave_to_library


class FarmBackend(joblib.parallel.ParallelBackendBase):  # type: ignore[misc]
    """Each call is a task of its own, so that none shares its copy of an argument with another."""

    default_n_jobs = -1
    supports_retrieve_callback = True

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._futures = weakref.WeakSet[Future[Any]]()

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        if n_jobs == 0:
            raise ValueError("n_jobs == 0 in Parallel has no meaning")
        if n_jobs is not None and n_jobs > 0:
            return n_jobs
        # Told of one worker, joblib would pass the farm by and make the calls itself.
        return max(2, int(_farm().workers) + 1 + (n_jobs or -1))

    def submit(
        self, func: Callable[[], Any], callback: Callable[[Future[Any]], None] | None = None
    ) -> Future[Any]:
        future: Future[Any] = _farm().submit(func)
        leave_to_library(future)
        self._futures.add(future)
        if callback:
            future.add_done_callback(callback)
        return future

    apply_async = submit  # its name before joblib 1.5

    def retrieve_result_callback(self, future: Future[Any]) -> Any:
        if (error := future.exception()) is not None:
            raise own_error(error)
        return future.result()

    def abort_everything(self, ensure_ready: bool = True) -> None:
        for future in list(self._futures):
            future.cancel()


def _farm() -> Any:
    if open_farm.current is None:
        raise PilotError(
            'joblib\'s backend "pypilot" uses the open farm, and there is none\n'
            "Do this work inside `with pi.Farm():`."
        )
    return open_farm.current


joblib.register_parallel_backend("pypilot", FarmBackend)
