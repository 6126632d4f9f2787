"""Runs the processes that a program declares, although it was started on one rank.

The program's own process is MAIN. At the start of a job it has a server run the program from the
top once for each other process, and joins that simulation as rank 0. Workers stay for later jobs,
and pass those that are too small to need them.
"""

from __future__ import annotations

import _thread
import os
import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

from pypilot._base import stderr
from pypilot._base.errors import PilotError
from pypilot._job.program import is_a_cell, own_program, started_program
from pypilot._runtime.exit_hooks import hooks
from pypilot._runtime.job import Job
from pypilot._runtime.marks import marks
from pypilot._runtime.output import flush_output
from pypilot._transport.library import AloneTransport

if TYPE_CHECKING:
    import subprocess

    from pypilot._transport.link import Link

_IN_A_TEST = "Call the program's function through `pypilot.testing.run(function, size=N)`."
_IN_A_NOTEBOOK = (
    "Put the program in a function and call `pypilot.testing.run(function, size=N)`, or begin "
    "the cell with `%%pilot -n N`, after `%load_ext pypilot`."
)
_LAUNCH = "Start it with `pypilot run -n N` or `mpiexec -n N`."
# If one of these packages has called the program, running it again would do much more.
_HOSTS = {
    "_pytest": f"a test cannot be started again for each. {_IN_A_TEST}",
    "unittest": f"a test cannot be started again for each. {_IN_A_TEST}",
    "doctest": f"a test cannot be started again for each. {_IN_A_TEST}",
    "IPython": f"a notebook cannot be started again for each. {_IN_A_NOTEBOOK}",
    "marimo": f"a notebook cannot be started again for each. {_IN_A_TEST}",
    "multiprocessing": f"a child process cannot be started again for each. {_IN_A_TEST}",
    "threading": f"a thread cannot be started again for each. {_IN_A_TEST}",
}


class GrowingTransport(AloneTransport):
    """A job of one rank, in which more processes may be declared if nothing is in the way."""

    def __init__(self, rank: int, obstacle: Callable[[], str | None]) -> None:
        super().__init__()
        self.rank = rank
        self._obstacle = obstacle

    def require_ranks(self, count: int) -> None:
        if count == 2 and (obstacle := self._obstacle()):
            raise PilotError(
                "too few ranks: the job has 1, and with MAIN this is process number 2. A script's "
                f"processes would be simulated, but {obstacle} N counts MAIN too."
            )


class Fallback:
    """MAIN's side. It is made at the first `configure`, before the program has changed much."""

    def __init__(self, folder: str) -> None:
        self.environment = dict(os.environ)
        self.folder = folder
        self._link: Link | None = None
        self._server: subprocess.Popen[bytes]

    def obstacle(self, comm: Any) -> str | None:
        if comm is not None:
            return f"not in a job with comm=. Give it a communicator of N ranks. {_LAUNCH}"
        if not hasattr(os, "fork"):
            return f"that needs fork(), which this system lacks. {_LAUNCH}"
        frame = sys._getframe().f_back
        while frame:
            if host := _HOSTS.get(str(frame.f_globals.get("__name__")).partition(".")[0]):
                return host
            frame = frame.f_back
        program = own_program()
        is_lost = program.kind == "file" and not os.path.isfile(
            os.path.join(self.folder, program.target)
        )
        if hasattr(sys, "ps1") or program.kind == "command" or is_lost:
            return f"this program has no file from which to start it again. {_IN_A_TEST}"
        return None

    def start(self, job: Job, number: int) -> None:
        from pypilot._transport.simulated import SimulatedTransport

        size = len(job.context.graph.processes)
        if self._link is None:
            stderr.say(
                f"simulating {size} processes, one at a time. To run them at once, use "
                f"`pypilot run -n {size}`."
            )
            self._link = self._start_server()
        self._link.tell("grow", size)
        job.use(SimulatedTransport(self._link, 0, size, job=number))

    def _start_server(self) -> Link:
        import socket
        import subprocess

        from pypilot._job.debugger import watch_simulated_breakpoints
        from pypilot._job.settings import Settings, server_command
        from pypilot._transport.environment import without_launcher
        from pypilot._transport.link import Link

        flush_output()
        program = started_program() if is_a_cell() else own_program()
        ours, theirs = socket.socketpair()
        with theirs:
            settings = Settings("fallback", caller=theirs.fileno())
            self._server = subprocess.Popen(
                server_command(settings, [o for o in program.options if o != "-i"], program.words),
                cwd=self.folder or None,
                env=without_launcher(self.environment),
                pass_fds=[theirs.fileno()],
            )
        link = Link(ours.detach())
        link.on_job_end = self._on_job_end
        time.sleep = link.sleep  # type: ignore[assignment]
        os.register_at_fork(after_in_child=link.close)
        watch_simulated_breakpoints(link, 0)
        hooks.last_of_all = self._leave
        # MAIN may be computing when a worker fails.
        _thread.start_new_thread(self._share_failure, ())
        return link

    def _share_failure(self) -> None:
        if status := self._server.wait():
            status = status if status > 0 else 128 - status
            marks.tell("fails", status)
            os._exit(status)

    def _on_job_end(self, status: int) -> NoReturn:
        assert self._link
        self._link.close()
        self._share_failure()
        os._exit(status)

    def _leave(self) -> None:
        assert self._link
        if self._link.descriptor >= 0:
            flush_output()
            self._link.tell("leave")
            self._link.close()
            self._share_failure()
