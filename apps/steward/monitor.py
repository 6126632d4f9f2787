"""Measures one command, and passes its streams, signals and status through."""

import contextlib
import dataclasses
import json
import os
import re
import resource
import signal
import socket
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn, TextIO

from pypilot.measure import Limits, Supervisor, Usage
from pypilot_apps.common.errors import InputError

from .analysis.display import amount
from .job_filter import JobFilter, read_job_ad

_JSON_FORMAT = 1
_OVER_LIMIT, _REFUSED, _CANNOT_RUN, _NOT_FOUND = 124, 125, 126, 127
_JOB_AD = "_CONDOR_JOB_AD"
_RECORD_START = re.compile(rb'\{\s*"format": \d+,\s*"command": \[')
_PASSED_ON = (
    *(signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM),
    *(signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM, signal.SIGXCPU),
)
_FROM_THE_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_JOB_ATTRIBUTES = {"owner": "user", "globaljobid": "job"}


def monitor(
    command: Sequence[str],
    limits: Limits,
    job_filter: JobFilter,
    report: Path | None,
    *,
    overwrite: bool,
) -> int:
    """Run the command at most once. If it is picked, it is measured and its limits hold."""
    _undo_pythons_locale()
    files = _inherited_files()
    relay = _Relay()
    limited = any((limits.time, limits.memory, limits.disk))
    taken = report is not None and not overwrite and _holds_other_data(report)
    # If measuring fails, the command still runs, or one fault would fail every HTCondor job.
    if taken and _JOB_AD not in os.environ:
        _say(f"--json would replace {report}, which is not a record of steward's")
        _say("name another file before the command, or add --overwrite")
        return _REFUSED
    with contextlib.ExitStack() as stack:
        ad: dict[str, str] = {}
        record = None
        supervisor = stack.enter_context(Supervisor(environment=os.environ, foreground=True))
        try:
            ad = read_job_ad(os.environ)
            if not job_filter.picks(command[0], ad):
                _become(command)
            supervisor.prepare()
            if taken:
                raise FileExistsError(f"{report} is not a record of steward's")
            record = stack.enter_context(_open_report(report)) if report else None
        except (OSError, KeyError, InputError) as error:
            if not limited:
                _say(f"running {command[0]} unmeasured: {error}")
                stack.close()
                _become(command)
            _say(f"there will be no record of {command[0]}: {error}")
        try:
            supervisor.prepare()
        except OSError as error:
            _say(f"cannot hold {command[0]} to its limits, so it is not run: {error}")
            return _REFUSED
        started = time.time()
        relay.listen()
        try:
            supervisor.start(command, limits=limits, files=files)
        except OSError as error:
            usage = Usage(status=_refusal(command, error))
        else:
            relay.pass_to(supervisor)
            usage = supervisor.wait()
        if usage.limit:
            _say(f"{command[0]} {usage.ending}")
        if record:
            _write(record, usage, command, started, ad)
        elif usage.wall_seconds and not ad:
            _say(_describe(usage))
    return _end_like(usage)


class _Relay:
    """Passes signals on, keeping those that come before the command has started."""

    def __init__(self) -> None:
        self._supervisor: Supervisor | None = None
        self._early: list[int] = []

    def listen(self) -> None:
        for number in _PASSED_ON:
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._handle)

    def pass_to(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        for number in self._early:
            supervisor.send_signal(number)

    def _handle(self, number: int, _frame: object) -> None:
        # A terminal signals the whole foreground group, which the command is in from its start.
        if number in _FROM_THE_KEYBOARD and _in_foreground():
            return
        if self._supervisor is None:
            self._early.append(number)
        else:
            self._supervisor.send_signal(number)


def _in_foreground() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def _undo_pythons_locale() -> None:
    """In the C locale Python sets LC_CTYPE for itself, which would change what commands do."""
    with contextlib.suppress(OSError):
        entries = Path("/proc/self/environ").read_bytes().split(b"\0")
        original = dict(entry.partition(b"=")[::2] for entry in entries)
        if b"LC_CTYPE" in original:
            os.environb[b"LC_CTYPE"] = original[b"LC_CTYPE"]
        else:
            os.environb.pop(b"LC_CTYPE", None)


def _inherited_files() -> dict[int, int]:
    """Files beyond the three streams, such as make's job server or an MPI launcher's link."""
    files = {}
    with contextlib.suppress(OSError):
        for number in map(int, os.listdir("/dev/fd")):
            with contextlib.suppress(OSError):
                if number > 2 and os.get_inheritable(number):
                    files[number] = number
    return files


def _holds_other_data(path: Path) -> bool:
    try:
        if str(path) == "-" or _is_a_stream(path) or not path.is_file():
            return False
        with path.open("rb") as file:
            start = file.read(100)
    except PermissionError:
        return os.path.isfile(path)
    except OSError:
        return False
    return bool(start) and not _RECORD_START.match(start)


def _is_a_stream(path: Path) -> bool:
    """Such a name may stand for a file that the command has written to."""
    return str(path).startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/"))


def _open_report(path: Path) -> TextIO:
    if str(path) == "-":
        return open(sys.stdout.fileno(), "w", encoding="utf-8", closefd=False)
    if path.is_dir():
        path /= f"{socket.gethostname()}-{time.time_ns()}-{os.getpid()}.json"
    return path.open("a" if _is_a_stream(path) else "w", encoding="utf-8")


def _write(
    record: TextIO, usage: Usage, command: Sequence[str], started: float, ad: dict[str, str]
) -> None:
    values = {
        "format": _JSON_FORMAT,
        "command": list(command),
        "host": socket.gethostname(),
        "started": started,
        **{key: ad[name] for name, key in _JOB_ATTRIBUTES.items() if name in ad},
        "cpu_seconds": usage.cpu_seconds,
        **dataclasses.asdict(usage),
    }
    del values["stderr_tail"], values["cut_off"]
    try:
        with record:
            record.write(json.dumps(values, indent=2) + "\n")
    except OSError as error:
        _say(f"cannot write {record.name}: {error.strerror}")


def _describe(usage: Usage) -> str:
    figures = [
        (usage.wall_seconds, "seconds", "wall"),
        (usage.cpu_seconds, "seconds", "CPU"),
        (usage.peak_memory_bytes, "bytes", "peak memory"),
        (usage.read_bytes, "bytes", "read"),
        (usage.written_bytes, "bytes", "written"),
    ]
    return ", ".join(f"{amount(value, unit)} {label}" for value, unit, label in figures)


def _become(command: Sequence[str]) -> NoReturn:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # which Python ignores
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(command[0], list(command))
    except OSError as error:
        sys.exit(_refusal(command, error))


def _refusal(command: Sequence[str], error: OSError) -> int:
    _say(f"cannot run {command[0]}: {error.strerror}")
    return _NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_RUN


def _end_like(usage: Usage) -> int:
    if usage.status >= 0:
        return usage.status or (_OVER_LIMIT if usage.limit else 0)
    number = -usage.status
    # A core file of this process would replace the command's.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
    return 128 + number


def _say(message: str) -> None:
    with contextlib.suppress(OSError):
        os.write(2, os.fsencode(f"steward: {message}\n"))
