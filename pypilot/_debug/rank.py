"""The life of a simulated rank, from the fork to its exit."""

import contextlib
import gc
import itertools
import json
import os
import signal
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from pypilot._api.observer import Call, Observer
from pypilot._base import stderr
from pypilot._base.errors import PilotError
from pypilot._base.failure import Failure, Kind
from pypilot._base.subject import QUEUE
from pypilot._debug.file_changes import watch_children, watch_files
from pypilot._debug.interpreter import exit_as_c_does, finish_as_python_does, run_as_python_does
from pypilot._debug.world import WorldGuard
from pypilot._job import modes
from pypilot._job.advice import with_advice
from pypilot._job.debugger import post_mortem, take_terminal, watch_simulated_breakpoints
from pypilot._job.fallback import GrowingTransport
from pypilot._job.program import Program
from pypilot._job.settings import Settings
from pypilot._os.signals import die_with_parent
from pypilot._runtime.exit_hooks import hooks
from pypilot._runtime.job import Job
from pypilot._runtime.output import buffer_by_line, print_last_words
from pypilot._transport import wire
from pypilot._transport.interface import Transport
from pypilot._transport.link import Link
from pypilot._transport.simulated import SimulatedTransport

_ACCOUNT_SECONDS = 0.5
_CALLS_THAT_LOOK = ("select", "try_select", "has_data", "receive_any", "done")


class Part(NamedTuple):
    settings: Settings
    rank: int
    # The descriptors of the line to the scheduler, and of the input for a debugger.
    line: int
    terminal: int | None


class Simulated(modes.Mode):
    refusal = "is not simulated"

    def __init__(self, part: Part) -> None:
        super().__init__()
        self.part = part
        self.link = Link(part.line)
        self.world = WorldGuard(self._refuse)

    def take_over(self) -> None:
        modes.choose(self)
        time.sleep = self.link.sleep  # type: ignore[assignment]
        os.register_at_fork(after_in_child=self.link.close)
        watch_simulated_breakpoints(self.link, self.part.terminal)
        buffer_by_line()
        if self.part.settings.size > 1 or self.part.settings.task == "fallback":
            self.world.install()
        if self.part.settings.task == "check":
            watch_files(lambda path: self._note_file(path, True), self._note_file)
            # A child may move any file, unseen.
            watch_children(lambda: self._note_file(os.sep))

    def _note_file(self, path: str, is_new: bool = False) -> None:
        if self.link.descriptor >= 0:
            self.link.tell("file", path, is_new)

    def _refuse(self, why: str) -> NoReturn:
        who = hooks.job.context.who if hooks.job else f"rank {self.part.rank}"
        try:
            self.report(None, Failure(Kind.EXIT, who, why))
            self.link.tell("abort", 1)
        finally:
            os._exit(1)

    def connect(self, comm: Any) -> Transport:
        if comm is not None:
            raise PilotError(
                "a job with comm= is not simulated, since a simulation has no MPI. Leave it out, "
                "or use `pypilot run`."
            )
        if self.link.descriptor < 0:
            raise PilotError("a forked child of a simulated process cannot begin a job.")
        settings = self.part.settings
        return SimulatedTransport(
            self.link, self.part.rank, settings.size, race_timeouts=settings.race_timeouts
        )

    def after_start(self, job: Job) -> None:
        due = time.monotonic() + _ACCOUNT_SECONDS

        def give_account() -> None:
            """From these the scheduler learns that the job only polls."""
            nonlocal due
            if time.monotonic() > due and (now_running := hooks.job):
                due, context = time.monotonic() + _ACCOUNT_SECONDS, now_running.context
                now_running.activity.time_polls()
                names = [context.graph.name_of(rank) for rank in range(context.transport.size)]
                report = now_running.activity.report()
                self.link.tell("account", tuple(report), names, list(context.node.finished_peers))

        self.link.before_pause = give_account
        if self.part.settings.task == "check":
            job.context.observers.append(_TimingWatch(self.link))

    def report(self, job: Job | None, failure: Failure) -> None:
        settings = self.part.settings
        if failure.error:
            failure = failure.with_lines(self.world.hint.lstrip())
        if settings.task == "check" or settings.pdb:
            print_last_words(failure.report)
            self._debug(failure.error)
        else:
            is_chosen = settings.task == "simulate"
            print_last_words(with_advice(job, failure, settings if is_chosen else None))

    def on_uncaught(self, error: BaseException) -> None:
        if self.world.hint:
            print_last_words(self.world.hint.lstrip())
        self._debug(error)

    def _debug(self, error: BaseException | None) -> None:
        if self.part.settings.pdb and self.part.terminal is not None:
            take_terminal(self.link, self.part.terminal)
            post_mortem(error)


class FallbackWorker(Simulated):
    """Like MAIN, it configures as a rank that is alone. It joins the jobs that declare it."""

    refusal = ""

    def __init__(self, part: Part) -> None:
        super().__init__(part)
        # Outside a job it is as alone as `pilot.size` says.
        self.world = WorldGuard(
            self._refuse, lambda: bool(hooks.job and hooks.job.context.is_running)
        )

    def connect(self, comm: Any) -> Transport:
        return GrowingTransport(self.part.rank, lambda: None)

    def before_start(self, job: Job) -> None:
        size = len(job.context.graph.processes)
        if self.part.rank < size:
            job.use(SimulatedTransport(self.link, self.part.rank, size, job=self.jobs_started))


class _TimingWatch(Observer):
    """Tells the scheduler of the first call whose answer could be another in another order."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._has_told = False

    def end(self, call: Call, token: None) -> None:
        if self._has_told:
            return
        kind = call.subject.kind
        # A gather raises for the first channel on which it sees something wrong.
        has_chosen_an_error = call.error is not None and kind in ("gatherer", "reducer")
        if call.name in _CALLS_THAT_LOOK or kind == QUEUE or has_chosen_an_error:
            self._has_told = True
            self._link.tell("depends_on_timing")


def become_rank(mode: Simulated, program: Program | Callable[[], object]) -> NoReturn:
    """Wait for the first turn, and run. A `Program` given as such is started afresh."""
    part = mode.part
    # A rank that computes would not notice that its scheduler has been killed.
    die_with_parent(signal.SIGKILL)
    if part.rank and not (part.terminal is not None and os.isatty(0)):
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    # Each rank declares the whole graph, and would search it for garbage many times meanwhile.
    gc.set_threshold(20_000)
    inherited, pid = len(sys.modules), os.getpid()
    if not isinstance(program, Program):
        mode.take_over()

    def begin() -> None:
        mode.link.pause(wire.YIELD)
        if isinstance(program, Program):
            _start_afresh(part, program)
        program()

    status = run_as_python_does(begin, mode.on_uncaught)
    imported = list(itertools.islice(reversed(sys.modules), max(len(sys.modules) - inherited, 0)))
    finish_as_python_does(imported)
    if os.getpid() == pid:
        # The next rank need not wait until the system has taken this one apart.
        mode.link.tell("exiting", status, imported)
    exit_as_c_does(status)


def _start_afresh(part: Part, program: Program) -> NoReturn:
    for descriptor in (part.line, part.terminal):
        if descriptor is not None:
            os.set_inheritable(descriptor, True)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        os.execve(
            program.words[0], program.words, os.environ | {modes.PART_VARIABLE: json.dumps(part)}
        )
    except OSError as error:
        print_last_words(f"{stderr.PREFIX}cannot run {program.words[0]}: {error.strerror}.")
        os._exit(126)


def offer_part() -> None:
    modes.choose_later(_resume_part)


def _resume_part() -> Simulated | None:
    if not (text := os.environ.pop(modes.PART_VARIABLE, "")):
        return None
    settings, *rest = json.loads(text)
    mode = Simulated(Part(Settings(*settings), *rest))
    with contextlib.suppress(OSError):
        os.set_inheritable(mode.part.line, False)
    mode.link.tell("new_program")
    mode.take_over()
    return mode
