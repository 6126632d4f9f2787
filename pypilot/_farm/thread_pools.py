"""Shares a host's cores among its workers, whose BLAS and OpenMP would each take them all."""

import contextlib
import os
import socket
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from pypilot._farm.messages import Seat
from pypilot._os.cores import SHARE, allowed_cpus, thread_shares

# The most that NumPy's own OpenBLAS starts, however many cores there are.
_OPENBLAS_THREADS = 64


class Home(NamedTuple):
    """Where a worker runs."""

    host: str
    cores: frozenset[int]

    @classmethod
    def here(cls) -> "Home":
        return cls(socket.gethostname(), allowed_cpus())


def seats(homes: list[Home]) -> list[Seat]:
    """Number the workers on each host, and divide each core among those that may run on it."""
    users: dict[str, Counter[int]] = defaultdict(Counter)
    for host, cores in homes:
        users[host].update(cores)
    seated: Counter[str] = Counter()
    found = []
    for worker, (host, cores) in enumerate(homes):
        share = max(1, len(cores) // max(users[host][core] for core in cores))
        found.append(Seat(worker, seated[host], share if share < len(cores) else None))
        seated[host] += 1
    return found


@contextlib.contextmanager
def limited(threads: int | None) -> Iterator[None]:
    """Limit the libraries that are loaded and those that will be, unless the user has chosen."""
    with contextlib.ExitStack() as undo:
        variables = thread_shares(threads) if threads else {}
        given = os.environ.get(SHARE)
        if variables and variables[SHARE] != given:
            import threadpoolctl

            cores = int(given or len(Home.here().cores))
            for library in threadpoolctl.ThreadpoolController().lib_controllers:
                # Any other number than a library's default is the script's choice.
                if library.num_threads in (cores, min(cores, _OPENBLAS_THREADS)):
                    undo.callback(library.set_num_threads, library.num_threads)
                    library.set_num_threads(int(variables[SHARE]))
            for name, value in variables.items():
                if name in os.environ:
                    undo.callback(os.environ.update, {name: os.environ[name]})
                else:
                    undo.callback(os.environ.pop, name, None)
                os.environ[name] = value
        yield
