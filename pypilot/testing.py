"""Runs a function on simulated ranks, from a test or a notebook. It needs no MPI."""

import operator as _operator
import typing as _typing
from collections.abc import Callable as _Callable

from pypilot._base.errors import PilotError as _PilotError
from pypilot._base.quoting import shown as _shown
from pypilot._debug import caller as _caller
from pypilot._job.settings import RUNS as _RUNS
from pypilot._job.settings import Settings as _Settings

__all__ = ["explore", "run"]

_T = _typing.TypeVar("_T")


def run(function: _Callable[..., _T], *args: _typing.Any, size: int, seed: int = 0) -> _T:
    """Call `function(*args)` on `size` simulated ranks, as a launcher would. Return MAIN's result.

    The function is the whole program, from `pi.configure()` on. Each rank is a new process, which
    imports the function's module and gets its own copy of the arguments. `seed` decides the order
    in which they run. What they print goes to `sys.stdout` and `sys.stderr`.

    It waits until all have ended. It raises a process's own exception, whose cause holds the
    traceback there; `pi.Deadlock`; or `PilotError` for an abort, an exit or a crash.
    """
    __tracebackhide__ = True
    settings = _Settings("call", _whole("size", size, 1), _whole("seed", seed, 0))
    [answer] = _caller.call(function, args, settings)
    if failure := answer.failure():
        raise failure
    return _typing.cast(_T, answer.result())


def explore(
    function: _Callable[..., _T], *args: _typing.Any, size: int, runs: int = _RUNS
) -> list[_T]:
    """Call the function as `run` does, in the orders of `pypilot check`. Return each run's result.

    The first failure is raised, with a note that gives the seed with which `run` repeats it.
    """
    __tracebackhide__ = True
    settings = _Settings("call", _whole("size", size, 1), runs=_whole("runs", runs, 1))
    answers = _caller.call(function, args, settings)
    if failure := answers[-1].failure():
        failure.add_note(
            f"This was run {len(answers)} of {runs}, with seed {answers[-1].seed}. To repeat it, "
            f"call pypilot.testing.run(..., size={size}, seed={answers[-1].seed})."
        )
        raise failure
    return [answer.result() for answer in answers]


def _whole(name: str, value: int, least: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < least:
        raise _PilotError(f"{name} must be a whole number, {least} or more; not {_shown(value)}.")
    return _operator.index(value)
