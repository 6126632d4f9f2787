"""One launch of a job, on our own streams, watched to its end."""

import contextlib
import ctypes
import math
import os
import resource
import signal
import subprocess
import sys
import time

import click

from pypilot._cli.launcher import Job
from pypilot._cli.open_mpi_signals import INTERRUPTED
from pypilot._cli.run.output import Output
from pypilot._cli.run.rank_states import Ending, RankStates
from pypilot._cli.run.switchboard import Switchboard
from pypilot._runtime import warden

_PASSED_ON = (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM)
_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# `timeout` and its like signal both a process and its group, which is still one request.
_ECHO_SECONDS = 0.2
_TICK_SECONDS = 0.2
# Each way of ending a job has this long before a harsher one is tried.
_STEP_SECONDS = 1.0
_PR_SET_PDEATHSIG = 1


def say(news: str) -> None:
    with contextlib.suppress(OSError):
        click.echo(f"pypilot: {news}", err=True)


class Signals:
    """Collects the signals that `pypilot run` gets, from now until it exits."""

    def __init__(self) -> None:
        self.wakeups, alarm = os.pipe()
        for descriptor in (self.wakeups, alarm):
            os.set_blocking(descriptor, False)
        signal.set_wakeup_fd(alarm, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGINT, *_PASSED_ON):
            # Under nohup the launcher and the ranks must go on ignoring SIGHUP.
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, lambda *_: None)
        self._taken_at: dict[int, float] = {}
        self.request: int | None = None
        """The first signal that asked for the job's end."""

    def take(self) -> list[int]:
        fresh = []
        with contextlib.suppress(BlockingIOError):
            for number in os.read(self.wakeups, 256):
                now = time.monotonic()
                is_echo = now < self._taken_at.get(number, -math.inf) + _ECHO_SECONDS
                if number != signal.SIGCHLD and not is_echo:
                    self._taken_at[number] = now
                    fresh.append(number)
        self.request = self.request or next((n for n in fresh if n in _ENDING), None)
        return fresh


class Attempt:
    def __init__(
        self, size: int, lost_after: float | None, signals: Signals, has_input: bool
    ) -> None:
        self._signals = signals
        self._states = RankStates(size, lost_after)
        self._output = Output(has_input)
        self._board = Switchboard(self._states, self._output, lost_after, signals.wakeups)
        self.hosts_that_answered = self._board.hosts_that_answered
        self.invitation = self._board.invitation
        self._interrupts = self._terminations = 0
        self._is_forced = False

    def run(self, job: Job) -> Ending:
        self._job = job
        with contextlib.closing(self._board):
            self._launcher = self._launch()
            self._output.start()
            self._watch()
            if was_ended := self._launcher.poll() is None:
                self._end()
            while self._board.listen(0):
                pass
            self._signals.take()
            returncode = self._launcher.returncode
            if self._job.is_one_process:
                self._states.ended(0, returncode, -returncode == self._signals.request)
            ending = self._states.ending(returncode, was_ended)
            if ending.is_loss and not was_ended:
                self._kill_ranks()
        while not self._output.finish(2 * _STEP_SECONDS):
            self._signals.take()
            if self._signals.request:
                return Ending(ending.status or 128 + self._signals.request)
        if self._is_forced:
            return Ending(INTERRUPTED)
        for error in self._output.errors.values():
            if not isinstance(error, BrokenPipeError):
                return Ending(ending.status or 1, f"cannot write the output: {error.strerror}")
        if ending.is_loss and self._signals.request:
            return Ending(128 + self._signals.request)
        return ending

    def _launch(self) -> subprocess.Popen[bytes]:
        files = resource.getrlimit(resource.RLIMIT_NOFILE)
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (files[1], files[1]))  # Two for each rank.

        def prepare() -> None:
            resource.setrlimit(resource.RLIMIT_NOFILE, files)
            if self._job.has_wardens:
                # Ctrl-C goes through the wardens. Open MPI's launcher would turn it into SIGTERM.
                signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            if sys.platform == "linux":
                # Even SIGKILL to us then ends the job.
                ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGTERM))

        try:
            return subprocess.Popen(
                self._job.command, env=self._job.environment, close_fds=False, preexec_fn=prepare
            )
        except OSError as error:
            raise self._job.not_started(error) from None

    def _watch(self) -> None:
        states, reviewed_at = self._states, 0.0
        while self._launcher.poll() is None and not self._is_forced:
            if states.end_at is not None and states.now >= states.end_at:
                return
            began = time.monotonic()
            self._board.listen(_TICK_SECONDS)
            # The time for which we were suspended too, as by Ctrl-Z, is no rank's fault.
            states.now += min(time.monotonic() - began, 2 * _TICK_SECONDS)
            for number in self._signals.take():
                self._pass_on(number)
            if states.now > reviewed_at + _TICK_SECONDS:
                reviewed_at = states.now
                if news := states.review():
                    say(news)

    def _pass_on(self, number: int) -> None:
        if number == signal.SIGINT:
            self._interrupts += 1
            if self._interrupts > 1 or (self._job.has_wardens and not self._board.wardens):
                self._is_forced = True
                return
        self._terminations += number == signal.SIGTERM
        # The launcher can end a job whose ranks have not obeyed the first SIGTERM.
        is_repeat = number == signal.SIGTERM and self._terminations > 1
        order = warden.SIGNALS.get(signal.Signals(number).name)
        if order and self._board.wardens and not is_repeat:
            self._board.order(order)
        elif number != signal.SIGINT or not _has_the_terminal():
            self._launcher.send_signal(number)

    def _kill_ranks(self) -> None:
        self._board.order(warden.KILL)
        deadline = time.monotonic() + _STEP_SECONDS
        while self._board.wardens and time.monotonic() < deadline:
            self._signals.take()
            self._board.listen(_TICK_SECONDS)

    def _end(self) -> None:
        """The launcher passes on the last output, and clears up, if it is left to end by itself."""
        had_wardens = self._board.wardens
        self._kill_ranks()
        self._board.dismiss()
        for number in [0] * bool(had_wardens) + [signal.SIGTERM, signal.SIGTERM, signal.SIGKILL]:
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
