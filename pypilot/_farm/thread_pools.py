"""Shares a host's cores among its workers, whose BLAS and OpenMP would each take them all."""

import contextlib
import os
from collections.abc import Iterator

from pypilot._os.cores import SHARE, THREAD_VARIABLES, allowed_cpus, thread_shares

# The most that NumPy's own OpenBLAS starts, however many cores there are.
_OPENBLAS_THREADS = 64


@contextlib.contextmanager
def limited(threads: int | None) -> Iterator[None]:
    """Limit the libraries that are loaded and those that will be, unless the user has chosen."""
    with contextlib.ExitStack() as undo:
        variables = thread_shares(threads) if threads else {}
        given = os.environ.get(SHARE)
        if variables and variables[SHARE] != given:
            import threadpoolctl

            cores = int(given or len(allowed_cpus()))
            for library in threadpoolctl.ThreadpoolController().lib_controllers:
                # Any other number than a library's default is the script's choice.
                if library.num_threads in (cores, min(cores, _OPENBLAS_THREADS)):
                    undo.callback(library.set_num_threads, library.num_threads)
                    library.set_num_threads(int(variables[SHARE]))
            _set_variables(variables, undo)
        yield


@contextlib.contextmanager
def exactly(threads: int, otherwise: int | None) -> Iterator[dict[str, str]]:
    """Give every library so many threads, and yield the variables that say so.

    A library that is loaded meanwhile ends up with `otherwise`, or else with all cores.
    """
    import threadpoolctl

    before = {}
    for library in threadpoolctl.ThreadpoolController().lib_controllers:
        before[library.filepath] = library.num_threads
        library.set_num_threads(threads)
    usual = os.environ.get("OMP_NUM_THREADS", "")
    otherwise = int(usual) if usual.isdecimal() else otherwise or len(allowed_cpus())
    names = {"OMP_NUM_THREADS", SHARE, *filter(os.environ.__contains__, THREAD_VARIABLES)}
    with contextlib.ExitStack() as undo:
        _set_variables(variables := dict.fromkeys(names, str(threads)), undo)
        yield variables
    for library in threadpoolctl.ThreadpoolController().lib_controllers:
        library.set_num_threads(before.get(library.filepath, otherwise))


def _set_variables(variables: dict[str, str], undo: contextlib.ExitStack) -> None:
    for name, value in variables.items():
        if name in os.environ:
            undo.callback(os.environ.update, {name: os.environ[name]})
        else:
            undo.callback(os.environ.pop, name, None)
        os.environ[name] = value
