"""Runs commands, one at a time, through a reaper."""

import contextlib
import os
import select
import signal
import socket
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, overload

from pypilot._measure import messages
from pypilot._os import procfs
from pypilot._os.bare import bare_command
from pypilot._transport.environment import without_launcher


def require_unix(purpose: str) -> None:
    """Raise OSError where a reaper cannot run."""
    try:
        import fcntl  # noqa: F401
        import resource  # noqa: F401
    except ImportError as error:
        raise OSError(
            f"{purpose} needs a Unix system, and this Python has no module {error.name}"
        ) from None


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What a process tree may use, in seconds and bytes.

    Over a limit it gets SIGTERM, and SIGKILL `grace` seconds later. Processes that a command
    leaves behind have the same time to end.
    """

    time: float | None = None
    memory: int | None = None
    disk: int | None = None
    grace: float = 5.0

    def __post_init__(self) -> None:
        if self.memory is not None and not procfs.AVAILABLE:
            raise ValueError("a memory limit needs Linux's /proc, which this system lacks")


@dataclass(frozen=True, kw_only=True)
class Usage:
    """How a command ended and what its whole tree used. None stands for "not seen"."""

    status: int
    """The exit status, or minus the number of the signal that killed it."""
    limit: str | None = None
    """The limit that it went over: "time", "memory" or "disk"."""
    wall_seconds: float = 0.0
    user_seconds: float = 0.0
    system_seconds: float = 0.0
    peak_memory_bytes: int = 0
    peak_virtual_bytes: int | None = None
    read_bytes: int | None = None
    written_bytes: int | None = None
    read_calls: int | None = None
    write_calls: int | None = None
    cut_off: str | None = None
    """An output that a process left behind by the command was still writing when it was killed."""
    stderr_tail: str = ""

    @property
    def cpu_seconds(self) -> float:
        """The time that the tree spent on a core, in its own code and in the system's."""
        return self.user_seconds + self.system_seconds

    @property
    def ending(self) -> str:
        """How it ended, to follow its name in a sentence."""
        if self.limit:
            return f"went over its {self.limit} limit"
        if self.status >= 0:
            return f"exited with status {self.status}"
        names = {number.value: number.name for number in signal.Signals}
        return f"was killed by {names.get(-self.status, f'signal {-self.status}')}"


class Supervisor:
    """Measures and limits one command at a time, and lets none outlive this process.

    Commands get `environment`, by default this process's less the MPI launcher's variables.
    They run apart from this process's group and read no input, unless `foreground` is set.
    """

    def __init__(
        self, *, environment: Mapping[str, str] | None = None, foreground: bool = False
    ) -> None:
        require_unix("measuring a command")
        self._environment = None if environment is None else dict(environment)
        self._foreground = foreground
        self._reaper: subprocess.Popen[bytes] | None = None
        self._link: socket.socket
        self._began: float | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def prepare(self) -> None:
        """Start the measuring process now, to tell its failure (OSError) from a command's."""
        if self._reaper is None or self._reaper.poll() is not None:
            self._start_reaper()

    def start(
        self,
        command: Sequence[str],
        *,
        cwd: str | os.PathLike[str] = ".",
        limits: Limits | None = None,
        files: Mapping[int, int] | None = None,
        outputs: Sequence[str] = (),
        keep_stderr: bool = False,
        variables: Mapping[str, str] | None = None,
    ) -> None:
        """Start a command. If this raises OSError, the command has not run.

        `files` maps the command's file descriptors to this process's. `outputs` are files and
        folders that count towards the disk limit even if no poll sees them open. With
        `keep_stderr`, the end of stderr goes to `Usage.stderr_tail` and the rest is dropped.
        `variables` are added to this command's environment.
        """
        if self._began is not None:
            raise RuntimeError("this Supervisor's last command has not been waited for")
        # As bytes, since the reaper may not share this process's encoding.
        words = [os.fsencode(word) for word in command]
        if not words or not words[0] or any(b"\0" in word for word in words):
            raise ValueError(f"{command!r} is not a command that can be run")
        files = files or {}
        limits = limits or Limits()
        request = {
            "command": words,
            "cwd": os.fsencode(os.path.abspath(cwd)),
            "limits": {name: float(v) for name, v in vars(limits).items() if v is not None},
            "files": list(files),
            "outputs": [os.fsencode(output) for output in outputs],
            "tail": keep_stderr,
            "variables": {os.fsencode(k): os.fsencode(v) for k, v in (variables or {}).items()},
        }
        self.prepare()
        messages.send(self._link, request, list(files.values()))
        # If the reaper dies now the command may have run, so `wait` is left to report it.
        with contextlib.suppress(EOFError):
            if refusal := messages.receive(self._link)[0]:
                number, reason, name = refusal
                raise OSError(number, reason, name and os.fsdecode(name))
        self._began = time.monotonic()

    @overload
    def wait(self, timeout: None = None) -> Usage: ...

    @overload
    def wait(self, timeout: float) -> Usage | None: ...

    def wait(self, timeout: float | None = None) -> Usage | None:
        """Return the usage once the whole tree has ended, or None after `timeout` seconds."""
        self._running_since()
        if timeout is not None:
            poller = select.poll()
            poller.register(self._link, select.POLLIN)
            if not poller.poll(max(0.0, timeout) * 1000):
                return None
        return self._collect()

    def run(self, command: Sequence[str], **options: Any) -> Usage:
        """Start a command, with the options of `start`, and wait for it."""
        self.start(command, **options)
        return self._collect()

    def send_signal(self, number: int) -> None:
        """Signal the command's first process. SIGKILL goes to its whole tree."""
        if self._began is not None:
            with contextlib.suppress(OSError):
                messages.send(self._link, int(number))

    def stop(self) -> None:
        """Treat the command as over its time limit: SIGTERM now, and SIGKILL after the grace."""
        self.send_signal(messages.TIME_IS_UP)

    def kill(self) -> Usage:
        """Kill the whole tree and return its usage."""
        self.send_signal(signal.SIGKILL)
        return self._collect()

    def close(self) -> None:
        """Kill whatever still runs, and wait until it has gone."""
        if reaper := self._reaper:
            # A forked copy of this process may hold the link too, so closing is not enough.
            with contextlib.suppress(OSError):
                self._link.shutdown(socket.SHUT_RDWR)
            self._link.close()
            reaper.wait()
            self._reaper = self._began = None

    def _running_since(self) -> float:
        if self._began is None:
            raise RuntimeError("this Supervisor has no command to wait for")
        return self._began

    def _collect(self) -> Usage:
        began = self._running_since()
        try:
            usage = Usage(**messages.receive(self._link)[0])
        except EOFError:
            self.close()
            usage = Usage(status=-signal.SIGKILL, wall_seconds=time.monotonic() - began)
        self._began = None
        return usage

    def _start_reaper(self) -> None:
        self.close()
        inherited = without_launcher(os.environ)
        environment = inherited if self._environment is None else self._environment
        variables = {os.fsencode(k): os.fsencode(v) for k, v in environment.items() if k}
        ours, theirs = socket.socketpair()
        with theirs, contextlib.ExitStack() as on_failure:
            on_failure.enter_context(ours)
            self._reaper = subprocess.Popen(
                [*bare_command(f"{__package__}.reaper"), str(theirs.fileno())],
                stdin=None if self._foreground else subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=inherited,
                # Out of reach of a launcher that kills a rank's group, so that it can clear up.
                process_group=0,
            )
            on_failure.pop_all()
        self._link = ours
        try:
            messages.send(ours, (variables, os.getpgrp() if self._foreground else None))
            messages.receive(ours)
        except (EOFError, ConnectionError):
            self.close()
            raise ChildProcessError("the measuring process could not start") from None
