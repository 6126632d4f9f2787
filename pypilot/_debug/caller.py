"""The caller's side of `pypilot.testing`: it starts a server, passes on its output, and ends it."""

import codecs
import contextlib
import linecache
import os
import pickle
import selectors
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pypilot._base.errors import PilotError
from pypilot._base.quoting import shown
from pypilot._debug.pickles import packed, unpacked_failure
from pypilot._debug.pytest_modules import modules_of_pytest
from pypilot._job.settings import Settings, server_command, server_environment

_READ_BYTES = 64 * 1024


class Request(NamedTuple):
    # The function and its arguments, which only the ranks unpickle.
    call: bytes
    name: str
    module: str
    source: bytes
    folder: str
    path: list[str]
    test_modules: dict[str, str]
    # The source of a notebook's cells, for tracebacks, as `linecache` holds it.
    cells: dict[str, Any]
    wants_all: bool = False
    seeds: Sequence[int] = ()


class RunResult(NamedTuple):
    """How one run ended."""

    seed: int
    status: int
    cause: str
    pickles: dict[tuple[str, int], bytes]
    posts: int

    def result(self, rank: int = 0) -> Any:
        """A rank that left through `with pilot.start():` has None."""
        pickled = self.pickles.get(("result", rank))
        return None if pickled is None else pickle.loads(pickled)

    def failure(self) -> BaseException | None:
        for (kind, _), pickled in self.pickles.items():
            if kind == "failure":
                return unpacked_failure(pickled)
        if not self.status:
            return None
        return PilotError(self.cause or f"a simulated process exited with status {self.status}.")


def call(
    function: Callable[..., object],
    args: Sequence[Any],
    settings: Settings,
    *,
    wants_all: bool = False,
    seeds: Sequence[int] = (),
) -> list[RunResult]:
    """Return the answers of the runs, up to the first that failed; or those of all `seeds`."""
    if not hasattr(os, "fork"):
        raise PilotError("a simulation needs fork(), which this system lacks.")
    request = pickle.dumps(_request(function, args)._replace(wants_all=wants_all, seeds=seeds))
    ours, theirs = socket.socketpair()
    with ours, theirs, _server(settings._replace(caller=theirs.fileno())) as server:
        theirs.close()
        with contextlib.suppress(ConnectionError):
            ours.sendall(request)
        reply = _listen(server, ours)
    try:
        answers: list[RunResult] = pickle.loads(reply)
    except (EOFError, pickle.UnpicklingError):
        raise PilotError(f"the simulation's server ended with status {server.wait()}.") from None
    return answers


def _request(function: Callable[..., object], args: Sequence[Any]) -> Request:
    if not callable(function):
        raise PilotError(
            f"pypilot.testing takes a function, not {shown(function)}. Pass the function and its "
            "arguments apart: run(program, 1, size=4)."
        )
    try:
        pickled = packed((function, args))
    except Exception as error:
        raise PilotError(
            f"{shown(function)} and its arguments cannot be sent to the simulated ranks: {error}. "
            "Let the function make what cannot be pickled."
        ) from None
    module = str(getattr(function, "__module__", ""))
    file = Path(getattr(sys.modules.get(module), "__file__", None) or os.devnull)
    source = file.read_bytes() if file.suffix == ".py" and file.is_file() else b""
    name = str(getattr(function, "__name__", "function"))
    cells = {key: entry for key, entry in linecache.cache.items() if entry[1:2] == (None,)}
    test_modules = modules_of_pytest()
    return Request(pickled, name, module, source, str(file.parent), sys.path, test_modules, cells)


@contextlib.contextmanager
def _server(settings: Settings) -> Iterator[subprocess.Popen[bytes]]:
    # With a session of its own, one signal ends all that the server and its ranks have started.
    with subprocess.Popen(
        server_command(settings, ["-O"] * sys.flags.optimize, []),
        env=server_environment(os.environ) | {"PYTHONIOENCODING": "utf-8:backslashreplace"},
        stdin=None if os.isatty(0) else subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        pass_fds=[settings.caller],
        start_new_session=True,
    ) as server:
        try:
            yield server
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(server.pid, signal.SIGKILL)
            server.wait()


def _listen(server: subprocess.Popen[bytes], line: socket.socket) -> bytearray:
    """Write the ranks' output where a notebook or pytest looks for it, until the reply is whole."""
    assert server.stdout and server.stderr
    reply = bytearray()
    with selectors.DefaultSelector() as selector:
        selector.register(line, selectors.EVENT_READ)
        for pipe, name in ((server.stdout, "stdout"), (server.stderr, "stderr")):
            decoder = codecs.getincrementaldecoder("utf-8")("replace")
            selector.register(pipe, selectors.EVENT_READ, (name, decoder))
        patience = None
        while events := selector.select(patience):
            for key, _ in events:
                chunk = b""
                with contextlib.suppress(ConnectionResetError):
                    chunk = os.read(key.fd, _READ_BYTES)
                if not chunk:
                    selector.unregister(key.fd)
                if key.data is None:
                    reply += chunk
                    if not chunk:
                        patience = 0
                        with contextlib.suppress(ProcessLookupError, PermissionError):
                            os.killpg(server.pid, signal.SIGKILL)
                elif stream := getattr(sys, key.data[0]):
                    stream.write(key.data[1].decode(chunk))
                    stream.flush()
    return reply
