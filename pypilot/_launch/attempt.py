"""One launch of a job, followed to its end."""

import contextlib
import math
import os
import resource
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pypilot._launch import hosts, rank_monitor
from pypilot._launch.launcher import Launcher, available_cores, plan
from pypilot._launch.output import Output, Sink
from pypilot._launch.rank_states import Ending, RankStates
from pypilot._launch.status_server import StatusServer, many_files
from pypilot._launch.status_service import StatusService
from pypilot._os import invitation
from pypilot._os.cores import thread_shares
from pypilot._os.signals import WakeupPipe, die_with_parent
from pypilot._watch.environment import watching

INTERRUPTED = 128 + signal.SIGINT
_PASSED_ON = (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM)
_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# `timeout` and its like signal both a process and its group, which is still one request.
_ECHO_SECONDS = 0.2
_TICK_SECONDS = 0.2
# Each way of ending a job has this long before a harsher one is tried.
_STEP_SECONDS = 1.0
# A pypilot job reports an interrupt and ends within this time.
_GRACE_SECONDS = 2.0


class Launch(NamedTuple):
    """What to start, and how to follow it."""

    launcher: Launcher | None
    ranks: int
    command: Sequence[str]
    variables: Mapping[str, str] = {}
    has_input: bool = False
    lost_after: float | None = None
    # These take the output of a job that is a step of our own work, and ends if that does.
    sinks: tuple[Sink, Sink] | None = None
    timeout: float = math.inf
    # Whether the program's mpi4py calls are watched.
    watches: bool = False

    @property
    def has_monitors(self) -> bool:
        # An unknown launcher may signal only its own child, which a monitor would keep to itself.
        launcher = self.launcher
        return bool(launcher and (launcher.family or launcher.is_srun or self.lost_after))


class Signals:
    """Collects the signals that are meant for the job, until it is closed."""

    def __init__(self, numbers: Sequence[int] = (signal.SIGINT, *_PASSED_ON)) -> None:
        is_main = threading.current_thread() is threading.main_thread()
        self.wakeups = WakeupPipe() if is_main else None
        self._handlers = {
            number: signal.signal(number, lambda *_: None)
            for number in (signal.SIGCHLD, *numbers)
            # Under nohup the launcher and the ranks must go on ignoring SIGHUP.
            if is_main and (number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN)
        }
        self._taken_at: dict[int, float] = {}
        self.request: int | None = None
        """The first signal that asked for the job's end."""

    def take(self) -> list[int]:
        fresh = []
        for number in self.wakeups.take() if self.wakeups else b"":
            now = time.monotonic()
            is_echo = now < self._taken_at.get(number, -math.inf) + _ECHO_SECONDS
            if number != signal.SIGCHLD and number in self._handlers and not is_echo:
                self._taken_at[number] = now
                fresh.append(number)
        self.request = self.request or next((n for n in fresh if n in _ENDING), None)
        return fresh

    def close(self) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        if self.wakeups:
            self.wakeups.close()


def capture(launch: Launch, stdout: Sink, stderr: Sink) -> int:
    """Run a job whose output we take, and return its status. It never outlives the call.

    Raises TimeoutError, KeyboardInterrupt after Ctrl-C, and SystemExit after SIGTERM.
    """
    with contextlib.closing(Signals([signal.SIGINT, signal.SIGTERM])) as signals:
        attempt = Attempt(launch._replace(sinks=(stdout, stderr)), signals)
        ending = attempt.run()
    if signals.request:
        raise (
            KeyboardInterrupt
            if signals.request == signal.SIGINT
            else SystemExit(128 + signals.request)
        )
    if attempt.is_overdue:
        raise TimeoutError
    return ending.status


class Attempt:
    def __init__(self, launch: Launch, signals: Signals) -> None:
        self._request, self._signals = launch, signals
        self._states = RankStates(launch.ranks, launch.lost_after)
        self._output = Output(launch.has_input, launch.sinks)
        self._server = StatusServer(
            self._states,
            self._output,
            launch.lost_after,
            signals.wakeups.fileno() if signals.wakeups else None,
            hosts.is_one_host(launch.launcher),
        )
        self.hosts_that_answered = self._server.hosts_that_answered
        self._interrupts = self._terminations = 0
        self._deadline = launch.timeout
        self._is_forced = self.is_overdue = False

    def run(self) -> Ending:
        """Return how the job ended, which the user has been told."""
        ending = self._follow()
        if ending.news:
            self._output.say(f"{ending.news.rstrip('.')}.")
        return ending

    def _follow(self) -> Ending:
        with (
            contextlib.closing(self._server),
            many_files() as files,
            contextlib.ExitStack() as undo,
        ):
            self._launcher = self._launch(files)
            self._output.start()
            self._status = StatusService(
                self._request.command,
                self._request.ranks,
                self._states,
                self._server.status_links,
                self._output.say,
            )
            undo.callback(self._status.close)
            self._watch()
            if was_ended := self._launcher.poll() is None:
                self._end()
            while self._server.listen(0):
                pass
            self._signals.take()
            returncode = self._launcher.returncode
            if self._plan.is_one_process:
                self._states.ended(0, returncode, -returncode == self._signals.request)
            ending = self._states.ending(returncode, was_ended)
            if ending.is_loss and not was_ended:
                self._kill_ranks()
        while not self._output.finish(2 * _STEP_SECONDS):
            self._signals.take()
            if self._signals.request:
                return Ending(ending.status or 128 + self._signals.request)
        if self._is_forced or self.is_overdue:
            return Ending(INTERRUPTED)
        for error in self._output.errors.values():
            if not isinstance(error, BrokenPipeError):
                return Ending(ending.status or 1, f"cannot write the output: {error.strerror}")
        if ending.is_loss and self._signals.request:
            return Ending(128 + self._signals.request)
        return ending

    def _launch(self, files: tuple[int, int]) -> subprocess.Popen[bytes]:
        launcher, ranks, command = self._request[:3]
        has_monitors = self._request.has_monitors
        variables = {} if has_monitors else thread_shares(available_cores() // ranks)
        variables |= {**self._request.variables, invitation.VARIABLE: self._server.invitation}
        if self._request.watches:
            variables |= watching(os.environ, self._server.invitation)
        if launcher and has_monitors and ranks > 1 and not launcher.arranges_output:
            variables[rank_monitor.RELAY] = "1"
        self._plan = plan(
            launcher,
            ranks,
            command,
            has_input=self._request.has_input,
            has_monitors=has_monitors,
            variables=variables,
        )
        # Jupyter signals our whole group, and the job must not get that and ours too.
        self._has_own_group = bool(self._request.sinks) and not has_monitors

        def prepare() -> None:
            resource.setrlimit(resource.RLIMIT_NOFILE, files)
            if has_monitors:
                # Ctrl-C goes through the monitors. Open MPI's launcher would turn it into SIGTERM.
                signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            die_with_parent(signal.SIGTERM)  # Even SIGKILL to us then ends the job.

        stdout, stderr = self._output.inlet(1), self._output.inlet(2)
        try:
            return subprocess.Popen(
                self._plan.command,
                env=self._plan.environment,
                stdin=subprocess.DEVNULL if self._request.sinks else None,
                stdout=stdout,
                stderr=stderr,
                close_fds=bool(self._request.sinks),
                process_group=0 if self._has_own_group else None,
                preexec_fn=prepare,
            )
        except OSError as error:
            raise self._plan.not_started(error) from None
        finally:
            for inlet in (stdout, stderr):
                if inlet is not None:
                    os.close(inlet)

    def _watch(self) -> None:
        states, reviewed_at = self._states, 0.0
        while self._launcher.poll() is None and not self._is_forced:
            if states.end_at is not None and states.now >= states.end_at:
                return
            if states.now >= self._deadline:
                self.is_overdue = True
                return
            began = time.monotonic()
            self._server.listen(_TICK_SECONDS)
            # The time for which we were suspended too, as by Ctrl-Z, is no rank's fault.
            states.now += min(time.monotonic() - began, 2 * _TICK_SECONDS)
            for number in self._signals.take():
                self._pass_on(number)
            if states.now > reviewed_at + _TICK_SECONDS:
                reviewed_at = states.now
                if news := states.review():
                    self._output.say(news)

    def _pass_on(self, number: int) -> None:
        if self._request.sinks:
            self._deadline = min(self._deadline, self._states.now + _GRACE_SECONDS)
        if number == signal.SIGINT:
            self._interrupts += 1
            if self._interrupts > 1 or (self._plan.has_monitors and not self._server.monitors):
                self._is_forced = True
                return
            self._status.note_interrupt()
        self._terminations += number == signal.SIGTERM
        # The launcher can end a job whose ranks have not obeyed the first SIGTERM.
        is_repeat = number == signal.SIGTERM and self._terminations > 1
        order = rank_monitor.SIGNALS.get(signal.Signals(number).name)
        if order and self._server.monitors and not is_repeat:
            self._server.order(order)
        elif number != signal.SIGINT or self._has_own_group or not _has_the_terminal():
            self._launcher.send_signal(number)

    def _kill_ranks(self) -> None:
        self._server.order(rank_monitor.KILL)
        deadline = time.monotonic() + _STEP_SECONDS
        while self._server.monitors and time.monotonic() < deadline:
            self._signals.take()
            self._server.listen(_TICK_SECONDS)

    def _end(self) -> None:
        """The launcher passes on the last output, and clears up, if it is left to end by itself."""
        had_monitors = self._server.monitors
        self._kill_ranks()
        self._server.dismiss()
        for number in [0] * bool(had_monitors) + [signal.SIGTERM, signal.SIGTERM, signal.SIGKILL]:
            self._launcher.send_signal(number)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._launcher.wait(None if number == signal.SIGKILL else _STEP_SECONDS)
                return


def _has_the_terminal() -> bool:
    """If so, Ctrl-C has reached the launcher already."""
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
