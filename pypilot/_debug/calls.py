"""The server's side of `pypilot.testing`: each rank calls a function, and hands back what came."""

import functools
import linecache
import os
import pickle
import socket
import sys
from typing import NoReturn

from pypilot._base import stderr
from pypilot._base.errors import PilotError
from pypilot._base.failure import Failure
from pypilot._debug.caller import Request, RunResult
from pypilot._debug.check import explore
from pypilot._debug.pickles import packed, packed_failure
from pypilot._debug.preload import Preloader
from pypilot._debug.pytest_modules import import_as_pytest_did
from pypilot._debug.rank import Part, Simulated, become_rank
from pypilot._debug.scheduler import Outcome, Scheduler
from pypilot._job.settings import Settings
from pypilot._runtime.exit_hooks import hooks
from pypilot._runtime.failure import failure_of, is_success
from pypilot._runtime.job import Job
from pypilot._runtime.output import flush_output, rescue_output


class _Called(Simulated):
    def report(self, job: Job | None, failure: Failure) -> None:
        rescue_output()
        self.link.tell("pickle", "failure", packed_failure(failure))

    def call(self, request: Request) -> None:
        try:
            function, args = pickle.loads(request.call)
            result = function(*args)
            if self.part.rank == 0 or request.wants_all:
                self.link.tell("pickle", "result", _packed_result(result))
        except BaseException as error:
            if isinstance(error, SystemExit) and is_success(error.code):
                raise
            who = hooks.job.context.who if hooks.job else f"rank {self.part.rank}"
            failure = failure_of(error, who)
            self.report(None, failure)
            self.link.tell("abort", failure.status)
            os._exit(failure.status)


def serve_calls(settings: Settings) -> int:
    caller = socket.socket(fileno=os.dup(settings.caller))
    with caller.makefile("rb") as incoming:
        request: Request = pickle.load(incoming)
    sys.path[:], sys.argv, sys.orig_argv = request.path, [request.name], [sys.executable]
    linecache.cache.update(request.cells)
    preloader = Preloader(request.source, request.folder, settings.size)
    import_as_pytest_did(request.test_modules, request.module)
    terminal = os.dup(0) if os.isatty(0) else None

    def run_once(run: Settings) -> Outcome:
        def begin(rank: int, line: int) -> NoReturn:
            caller.close()
            mode = _Called(Part(run, rank, line, terminal))
            become_rank(mode, functools.partial(mode.call, request))

        return Scheduler(run, begin, stderr.say).run()

    answers = []
    chosen = [settings._replace(seed=seed) for seed in request.seeds]
    runs = (
        zip(chosen, map(run_once, chosen), strict=True)
        if chosen
        else explore(settings, run_once, preloader)
    )
    for run, ended in runs:
        if chosen:
            preloader.load(sorted(ended.imported))
        answers.append(RunResult(run.seed, ended.status, ended.cause, ended.pickles, ended.posts))
        if ended.status and not chosen:
            break
    flush_output()
    caller.sendall(pickle.dumps(answers))
    # The caller has waited long enough, and nothing here needs an orderly end.
    os._exit(0)


def _packed_result(result: object) -> bytes:
    try:
        return packed(result)
    except Exception as error:
        raise PilotError(f"the function's result cannot be sent to its caller: {error}") from None
