"""A farm while it runs, on MAIN: from sending the workers their setup to letting them go."""

import contextlib
import os
import sys
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from pypilot._base.errors import PilotError
from pypilot._base.progress import Progress
from pypilot._farm import early_warnings, reentry, unread
from pypilot._farm.dispatcher import Dispatcher
from pypilot._farm.errors import TaskError
from pypilot._farm.farm_job import FarmJob
from pypilot._farm.futures import FutureOwner, TaskFuture
from pypilot._farm.intake import Intake, SubmitContext
from pypilot._farm.keys import Ignored, Keys
from pypilot._farm.ledger import Ledger
from pypilot._farm.mapping import Calls, Map, Results
from pypilot._farm.messages import PROGRAM_START, Settings, Setup
from pypilot._farm.notices import Listener
from pypilot._farm.options import Options, Terms, kind_of, refuse_isolated_team
from pypilot._farm.outcomes import Outcomes
from pypilot._farm.repeats import Streams
from pypilot._farm.source import FarmSource
from pypilot._farm.tasks import Task
from pypilot._farm.worker import FarmWorker
from pypilot._measure.supervisor import require_unix
from pypilot._pool.links import Workers
from pypilot._pool.pool import Pool
from pypilot._shipping import ownership
from pypilot._shipping.packing import Packer
from pypilot._shipping.routines import Routine, Routines
from pypilot._shipping.sharing import Shared
from pypilot._shipping.surroundings import Watch

# Each MPI call gives up the GIL, and while the program computes the dispatcher waits this long
# to get it back. At Python's default of 5 ms, workers would idle for half of their time.
_SWITCH_SECONDS = 0.0005


class Session:
    def __init__(self, options: Options, job: FarmJob) -> None:
        self._job, self._own_errors = job, options.own_errors
        workers = job.ranks or Workers(None, FarmWorker, options.workers or 1)
        # A lone thread is called MAIN in messages, but a trace gives it a lane of its own.
        self._names = workers.names if job.ranks or len(workers.names) > 1 else ["MAIN"]
        team_size = options.ranks_per_task if job.ranks else 1
        if team_size > len(workers.names):
            raise PilotError(
                f"ranks_per_task is {team_size}, but this job has {job.pilot.size} ranks\n"
                f"Start it with at least {team_size + 1} ranks, since MAIN is in no team."
            )
        self._options = options
        log = job.pilot.task_log(workers.names)
        self._is_traced = log is not None
        self._listener = Listener()
        self._maps: dict[Map, None] = {}
        self._closing = threading.RLock()  # A signal handler may shut the farm down.
        self._closed = False
        self._packer = Packer(self._listener.take, job.first_globals)
        watch = Watch(job.origin)
        on_thread = not job.ranks and os.name == "posix"
        routines = Routines(
            self._packer, watch, has_journal=options.journal is not None, on_thread=on_thread
        )
        initializer, ignored = _initializer(options, routines), Ignored(options.ignore)
        settings = self._settings(options, initializer)
        origin = None if job.ranks else job.origin
        setup = Setup(settings, watch.changes(), origin)
        self._source = FarmSource(self._listener, initializer)
        self._passes_on_warnings = False
        with contextlib.ExitStack() as resources:
            ledger = keys = version_1 = None
            if options.journal is not None:
                keys = Keys(self._packer, ignored, options.version, initializer, team_size)
                ledger = resources.enter_context(contextlib.closing(Ledger(options, ignored)))
                version_1 = ledger.version_1
            self._calls = SubmitContext(
                self._packer,
                routines,
                options.seed,
                bool(log),
                keys,
                version_1,
                options.ranks_per_task > 1,
            )
            self._pool = Pool(workers, self._source, setup, log, team_size=team_size, eager=True)
            self._source.join(self._pool)
            self._dispatcher = self._new_dispatcher(options, ledger, resources)
            resources.callback(sys.setswitchinterval, sys.getswitchinterval())
            sys.setswitchinterval(min(_SWITCH_SECONDS, sys.getswitchinterval()))
            self._resources = resources.pop_all()
        if settings.limits.isolate:
            self._pass_on_warnings()

    def start(self) -> None:
        """From here on the workers are this farm's, and only `end` frees them."""
        self._job.is_free = False
        self._dispatcher.start()

    def is_in_task(self) -> bool:
        return self._pool.is_own_thread()

    def check(self, terms: Terms) -> None:
        """Refuse terms on which no task could run, and get ready for the others."""
        refuse_isolated_team(self._options.ranks_per_task, terms.limits.isolate)
        if refusal := self._pool.refusal(terms.need):
            raise PilotError(f"no task with these options could start: {refusal}")
        if terms.limits.isolate:
            require_unix("running tasks in child processes")
            self._pass_on_warnings()

    def _pass_on_warnings(self) -> None:
        if not self._passes_on_warnings:
            self._passes_on_warnings = True
            self._resources.enter_context(early_warnings.passed_on())

    def submit(
        self,
        terms: Terms,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        keywords: dict[str, Any],
    ) -> TaskFuture[Any]:
        self._dispatcher.refuse_forked_child()
        owner, task = self._task(terms, function, args, keywords or None)
        self._post(task)
        return owner.future

    @reentry.exclusive
    def _task(
        self,
        terms: Terms,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        keywords: dict[str, Any] | None,
    ) -> tuple[FutureOwner, Task]:
        intake = Intake(function, self._calls)
        owner = FutureOwner(self._dispatcher, kind_of(intake.name, terms))
        owner.own(task := intake.task(owner, 0, args, keywords))
        return owner, task

    @reentry.guarded
    def _post(self, task: Task) -> None:
        with self._closing:
            self._refuse_if_closed()
            self._dispatcher.expect(1)
            self._dispatcher.post([task], 1)

    def map(
        self,
        terms: Terms,
        function: Callable[..., Any],
        calls: Calls,
        timeout: float | None,
        buffersize: int | None,
        unordered: bool,
    ) -> Results[Any]:
        self._dispatcher.refuse_forked_child()
        self._refuse_if_closed()
        intake = self._intake(function)
        new = Map(
            intake,
            kind_of(intake.name, terms),
            calls,
            self._dispatcher,
            len(self._pool.teams),
            timeout=timeout,
            buffersize=buffersize,
            unordered=unordered,
            retire=lambda done: self._maps.pop(done, None),
        )
        self._maps[new] = None
        return new.start()

    @reentry.exclusive
    def _intake(self, function: Callable[..., Any]) -> Intake:
        return Intake(function, self._calls)

    @reentry.exclusive
    def share(self, value: object) -> Shared[Any]:
        self._dispatcher.refuse_forked_child()
        self._refuse_if_closed()
        try:
            return self._packer.share(value)
        except Exception as error:
            raise PilotError(f"this {type(value).__name__} cannot be shared: {error}") from error

    def shutdown(self, *, wait: bool, cancel_futures: bool) -> None:
        self._dispatcher.refuse_forked_child()
        if wait:
            self._dispatcher.refuse_endless_wait("wait for the farm's shutdown")
        # Maps come first, since their input may itself submit tasks.
        input_errors = self._finish_maps() if wait and not cancel_futures else []
        with self._closing:
            self._closed = True
        if cancel_futures:
            self._cancel_maps()
            for owner in {task.owner for task in self._dispatcher.unfinished()}:
                owner.cancel()
            self._dispatcher.cancel_waiting()
        if wait:
            self._dispatcher.finish()
            if self._dispatcher.failure:
                raise self._dispatcher.failure
        if input_errors:
            raise input_errors[0]

    def end(self, error: BaseException | None) -> None:
        """Finish the work, unless the program has failed for a reason other than a task."""
        succeeds = isinstance(error, SystemExit) and error.code in (None, 0)
        suspects = error, getattr(error, "__cause__", None) if self._own_errors else None
        of_task = next((e for e in suspects if isinstance(e, TaskError)), None)
        with self._resources:
            try:
                if of_task and self._dispatcher.unfinished():
                    headline = str(of_task).partition("\n")[0]
                    self._listener.take(f"{headline}\nThe farm finishes the other tasks first.")
                if error is None or of_task or isinstance(error, GeneratorExit) or succeeds:
                    self.shutdown(wait=True, cancel_futures=False)
            finally:
                self._closed = True
                self._cancel_maps()
                self._dispatcher.abandon()
                self._release_workers()
                unread.tell_if_interactive()

    def _release_workers(self) -> None:
        if self._dispatcher.is_at_rest():
            self._pool.close()
            self._source.clear()
            self._job.is_free = True
        else:
            self._job.is_free = self._pool.abandon()
        self._calls.clear()

    def _settings(self, options: Options, initializer: Routine | None) -> Settings:
        isolate = options.terms.limits.isolate
        if not self._job.ranks:
            # On a thread, tasks would share the global generators and the modules with the program.
            changes_process = initializer is not None and initializer.recipe.needs.own_process
            isolate |= options.workers is not None or options.seed is not None or changes_process
        if isolate:
            require_unix("running tasks in child processes")
        return Settings(
            limits=options.terms.limits._replace(isolate=isolate),
            max_tasks_per_child=options.max_tasks_per_child,
            measure=options.journal is not None or self._is_traced,
            seeded=options.seed is not None,
            has_teams=options.ranks_per_task > 1,
            journal=options.journal and os.path.realpath(options.journal),
            script_folders=ownership.script_folders(),
            program_start=PROGRAM_START,
        )

    def _new_dispatcher(
        self, options: Options, ledger: Ledger | None, resources: contextlib.ExitStack
    ) -> Dispatcher:
        streams = progress = None
        if options.seed is not None:
            streams = Streams(self._calls.unread_submissions)
            resources.callback(streams.close)
        if options.progress or (options.progress is None and sys.stderr and sys.stderr.isatty()):
            progress = resources.enter_context(contextlib.closing(Progress("farm")))
        outcomes = Outcomes(
            self._pool,
            self._source.split,
            self._names,
            ledger,
            is_traced=self._is_traced,
            allows_same_draws="generators" in options.ignore,
        )
        return Dispatcher(
            self._pool,
            self._source,
            outcomes,
            self._packer,
            own_errors=options.own_errors,
            is_traced=self._is_traced,
            streams=streams,
            ledger=ledger,
            progress=progress,
            unread_input=self._unread_input,
        )

    def _finish_maps(self) -> list[Exception]:
        errors = []
        # The newest first, since it may be reading an older one's results.
        while maps := list(self._maps):
            errors += [unfinished.finish() for unfinished in reversed(maps)]
        return [error for error in errors if error]

    def _cancel_maps(self) -> None:
        for unfinished in list(self._maps):
            unfinished.cancel()

    def _unread_input(self) -> int | None:
        counts = [unfinished.unread_input() for unfinished in list(self._maps)]
        return None if None in counts else sum(filter(None, counts))

    def _refuse_if_closed(self) -> None:
        if self._closed:
            raise RuntimeError("cannot schedule new futures after shutdown")


def _initializer(options: Options, routines: Routines) -> Routine | None:
    if options.initializer is None:
        return None
    try:
        return routines.of("the initializer", partial(options.initializer, *options.initargs))
    except Exception as error:
        raise PilotError(f"the farm's initializer or initargs cannot be sent: {error}") from error
