"""The clean process from which ranks are forked. It has run none of the user's code."""

import contextlib
import functools
import json
import os
import resource
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

from pypilot._base import stderr
from pypilot._base.failure import INTERRUPT_STATUS
from pypilot._debug.preload import Preloader
from pypilot._debug.rank import FallbackWorker, Part, Simulated, become_rank
from pypilot._debug.scheduler import Scheduler
from pypilot._job.program import Program, program_of
from pypilot._job.settings import Settings


def serve(request: str, words: Sequence[str]) -> int:
    """Do what the settings ask, and return the exit status."""
    settings = Settings(*json.loads(request))
    if settings.task == "replay":
        from pypilot._debug.replay import replay

        return replay(settings, program_of(words))
    try:
        _allow_many_files()
        if settings.task == "call":
            from pypilot._debug.calls import serve_calls

            return serve_calls(settings)
        program = program_of(words)
        run, preloader = _prepared(program, settings.size)
        if settings.task == "check":
            from pypilot._debug.check import check

            return check(settings, program, run, preloader)
        return _simulate(settings, run)
    except KeyboardInterrupt:
        return INTERRUPT_STATUS


def _simulate(settings: Settings, run: Program | Callable[[], object]) -> int:
    kind = FallbackWorker if settings.task == "fallback" else Simulated
    terminal = None
    with contextlib.suppress(OSError):
        terminal = os.dup(0)

    def begin(rank: int, line: int) -> NoReturn:
        become_rank(kind(Part(settings, rank, line, terminal)), run)

    outcome = Scheduler(settings, begin, stderr.say).run()
    if outcome.cause:
        stderr.say(outcome.cause)
    return outcome.status


def _prepared(program: Program, size: int) -> tuple[Program | Callable[[], object], Preloader]:
    try:
        source = program.source()
    except OSError as error:
        sys.exit(f"pypilot: cannot read {program.target}: {error.strerror}.")
    is_file = program.kind == "file"
    preloader = Preloader(source, os.path.dirname(program.target) if is_file else "", size)
    if program.kind == "command":
        return program, preloader
    try:
        return functools.partial(program.run, program.compiled()), preloader
    except (SyntaxError, ValueError):
        # The first rank reports it, as Python would.
        return program.run, preloader


def _allow_many_files() -> None:
    """The server holds a socket for each rank."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
