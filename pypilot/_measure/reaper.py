"""The reaper: a small process that starts commands, measures them, and never leaves one behind.

A child's `ru_maxrss` starts from the size of the process that started it, so commands are
started from here, and this program imports as little as it can.

On Linux the reaper is a subreaper: every descendant is in the end reaped by it or by one that
it reaps, so the kernel's own totals cover the tree. Polls add only what has no such total.

No command outlives the job. If the owner dies, the link closes and the reaper kills the tree.
If the reaper dies, the lifeline closes and the kernel kills the reaper's process group.
"""

from __future__ import annotations

import _socket
import fcntl
import os
import select
import sys
import time

from pypilot._measure import messages
from pypilot._measure.disk import DiskUse, output_being_written
from pypilot._os import procfs
from pypilot._os.signals import adopt_orphans, wake_only_for_children

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from typing import Any
else:
    import _signal as signal  # The same functions, without the enums that cost 1 MB.

_FIRST_POLL = 0.005
_POLL = 0.05
_POLL_SHARE = 0.05  # of one core, at most
_TAIL_BYTES = 2000
_RUNAWAY_BYTES = 2**30
_BYTES_PER_FAULT = 16 * os.sysconf("SC_PAGE_SIZE")  # Linux maps a file's pages 16 at a time
_NEVER = float("inf")


class Reaper:
    def __init__(self, link: _socket.socket) -> None:
        self.link = link
        (self.environment, self.group), _ = messages.receive(link)
        self.tree = procfs.Tree()
        self.io = procfs.ReapedIO()
        self.lifeline: int | None = None
        # Signals meant for the commands' process group must not end the reaper.
        self.wakeups = wake_only_for_children()
        if sys.platform == "linux":
            adopt_orphans()
            # Commands hold the reading end. Only the reaper holds the other.
            self.lifeline, _ = os.pipe()
            fcntl.fcntl(self.lifeline, fcntl.F_SETOWN, -os.getpid())
            fcntl.fcntl(self.lifeline, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(self.lifeline, fcntl.F_SETFL, os.O_ASYNC)

    def serve(self) -> None:
        messages.send(self.link, None)
        while True:
            request, files = messages.receive(self.link)
            if isinstance(request, int):
                continue  # a signal for a command that has just ended
            try:
                run = Run(self, request, files)
            except OSError as error:
                messages.send(self.link, (error.errno, error.strerror, error.filename))
                continue
            try:
                messages.send(self.link, None)
                run.watch()
            finally:
                run.kill()
            messages.send(self.link, run.report())

    def spawn(self, request: dict[str, Any], files: dict[int, int]) -> int:
        command, folder = request["command"], request["cwd"]
        os.chdir(folder)
        environment = self.environment | request["variables"]
        # posix_spawnp searches this process's PATH.
        os.environb[b"PATH"] = environment.get(b"PATH", os.defpath.encode())
        # Programs such as make believe PWD, so it must not name another folder.
        if b"PWD" in environment and not _is_here(environment[b"PWD"]):
            environment = {**environment, b"PWD": folder}
        if self.lifeline is not None and self.group is None:
            files = {**files, max([63, *files]) + 1: self.lifeline}
        # Copies above every target cannot be overwritten while the targets are filled.
        above = max([2, *files]) + 1
        copies = {to: fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, above) for to, file in files.items()}
        try:
            return os.posix_spawnp(
                command[0],
                command,
                environment,
                file_actions=[(os.POSIX_SPAWN_DUP2, file, to) for to, file in copies.items()],
                setpgroup=self.group or os.getpid(),
                setsigmask=(),
                setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # which Python ignores
            )
        finally:
            for file in copies.values():
                os.close(file)


class Run:
    """One command, from its start until the last of its descendants has been reaped."""

    def __init__(self, reaper: Reaper, request: dict[str, Any], files: list[int]) -> None:
        self._reaper = reaper
        self._limits: dict[str, float] = request["limits"]
        self._status: int | None = None
        self._limit: str | None = None
        self._alive = True
        self._kill_at = self._runaway = _NEVER
        self._user = self._system = 0.0
        self._largest = self._resident = self._virtual = self._faults = 0
        self._io: list[int] | None = None
        self._tail = b""
        self._outputs = [os.fsdecode(output) for output in request["outputs"]]
        self._cut_off: str | None = None
        self._disk = DiskUse(self._outputs, [1, 2]) if "disk" in self._limits else None
        self._stderr: int | None = None
        given = {}
        for target, file in zip(request["files"], files, strict=True):
            os.set_inheritable(file, False)
            given[target] = file
        if request["tail"]:
            self._stderr, given[2] = os.pipe()
            os.set_blocking(self._stderr, False)
            files.append(given[2])
        try:
            self._began = self._ended = time.monotonic()
            self._pid = reaper.spawn(request, given)
        except OSError:
            self._close_stderr()
            raise
        finally:
            for file in files:
                os.close(file)

    def watch(self) -> None:
        reaper = self._reaper
        poll_at = self._began + _FIRST_POLL
        stop_at = self._began + self._limits.get("time", _NEVER)
        while self._alive and (now := time.monotonic()) < self._kill_at:
            if now >= stop_at:
                self._stop("time")
                stop_at = _NEVER
            if now >= poll_at:
                cost = time.process_time()
                self._poll()
                cost = time.process_time() - cost
                poll_at = now + max(min(now - self._began, _POLL), cost / _POLL_SHARE)
            sources = [reaper.link.fileno(), reaper.wakeups.fileno()]
            sources += [] if self._stderr is None else [self._stderr]
            pause = min(poll_at, stop_at, self._kill_at) - time.monotonic()
            ready = select.select(sources, [], [], max(0, pause))[0]
            if self._stderr in ready:
                self._read_stderr()
            if reaper.wakeups.fileno() in ready:
                reaper.wakeups.take()
                self._reap()
            if reaper.link.fileno() in ready:
                self._obey(messages.receive(reaper.link)[0])

    def kill(self) -> None:
        if self._alive and self._status is not None:
            self._cut_off = output_being_written(self._outputs, list(self._reaper.tree.members()))
        # A process may fork between the scan and the signal, so go on until none is left.
        while self._alive:
            self._signal_tree(signal.SIGKILL)
            if select.select([self._reaper.wakeups], [], [], _POLL)[0]:
                self._reaper.wakeups.take()
            self._reap()

    def report(self) -> dict[str, Any]:
        while self._read_stderr():
            pass
        self._close_stderr()
        # At or below the reaper's own size, the kernel's figure says nothing about the command.
        if self._largest > procfs.own_peak() + 2**19:
            self._resident = max(self._resident, self._largest)
        self._limit = self._limit or self._limit_passed([])
        # Only a page fault makes memory resident, which bounds a command that no poll saw.
        ceiling = min(self._largest, self._faults * _BYTES_PER_FAULT or self._largest)
        io = ("read_bytes", "written_bytes", "read_calls", "write_calls")
        return {
            "status": self._status,
            "limit": self._limit,
            "wall_seconds": self._ended - self._began,
            "user_seconds": self._user,
            "system_seconds": self._system,
            "peak_memory_bytes": self._resident or ceiling,
            "peak_virtual_bytes": self._virtual or None,
            "cut_off": self._cut_off,
            "stderr_tail": self._tail.decode(errors="replace"),
            **dict(zip(io, self._io or (), strict=False)),
        }

    def _obey(self, number: int) -> None:
        if number == messages.TIME_IS_UP:
            self._stop("time")
        elif number == signal.SIGKILL or self._status is not None:
            self._kill_at = 0
        else:
            _signal(self._pid, number)

    def _poll(self) -> None:
        members = self._reaper.tree.members()
        resident, virtual = procfs.memory(members, self._resident)
        self._resident = max(self._resident, resident)
        self._virtual = max(self._virtual, virtual)
        if self._resident > self._runaway:
            self._kill_at = 0
        elif not self._limit and (limit := self._limit_passed(list(members))):
            self._stop(limit)

    def _limit_passed(self, pids: list[int]) -> str | None:
        if self._resident > self._limits.get("memory", _NEVER):
            return "memory"
        if self._disk and self._disk.measure(pids) > self._limits["disk"]:
            return "disk"
        return None

    def _stop(self, limit: str) -> None:
        self._reap()
        if self._limit or not self._alive:
            return
        self._limit = limit
        self._kill_at = time.monotonic() + self._limits["grace"]
        if limit == "memory":
            # The grace is for saving work, not for taking the rest of the machine's memory.
            self._runaway = self._resident + max(self._limits["memory"], _RUNAWAY_BYTES)
        if self._limits["grace"]:
            self._signal_tree(signal.SIGTERM)

    def _signal_tree(self, number: int) -> None:
        self._reaper.tree.forget()
        command = [self._pid] if self._status is None else []
        # Parents first: a script that saw its child end would go on before its own signal came.
        for pid in dict.fromkeys([*command, *self._reaper.tree.members()]):
            _signal(pid, number)

    def _reap(self) -> None:
        while self._alive:
            mark = self._reaper.io.mark()
            try:
                pid, status, usage = os.wait4(-1, os.WNOHANG)
            except ChildProcessError:
                self._alive = False
                return
            if not pid:
                return
            if io := self._reaper.io.since(mark):
                self._io = [a + b for a, b in zip(io, self._io or [0] * 4, strict=True)]
            self._ended = time.monotonic()
            self._user += usage.ru_utime
            self._system += usage.ru_stime
            self._faults += usage.ru_minflt + usage.ru_majflt
            self._largest = max(self._largest, usage.ru_maxrss * procfs.MAXRSS_UNIT)
            if pid == self._pid:
                self._status = os.waitstatus_to_exitcode(status)
                # What it left running may still be writing its output.
                self._kill_at = min(self._kill_at, self._ended + self._limits["grace"])

    def _read_stderr(self) -> bool:
        if self._stderr is None:
            return False
        try:
            data = os.read(self._stderr, 65536)
        except BlockingIOError:
            return False
        self._tail = (self._tail + data)[-_TAIL_BYTES:]
        if not data:
            self._close_stderr()
        return bool(data)

    def _close_stderr(self) -> None:
        if self._stderr is not None:
            os.close(self._stderr)
            self._stderr = None


def _is_here(folder: bytes) -> bool:
    try:
        return os.path.samefile(folder, ".")
    except OSError:
        return False


def _signal(pid: int, number: int) -> None:
    try:  # noqa: SIM105 - contextlib would make the reaper larger
        os.kill(pid, number)
    except (ProcessLookupError, PermissionError):
        pass


def main(arguments: list[str]) -> None:
    link = _socket.socket(fileno=int(arguments[0]))
    os.set_inheritable(link.fileno(), False)
    try:
        Reaper(link).serve()
    except (EOFError, ConnectionError):
        # Without /proc, the group is the only way to reach a command's descendants.
        os.killpg(os.getpid(), signal.SIGKILL)
