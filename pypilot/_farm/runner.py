"""Runs tasks in this process, and turns whatever they raise into a `TaskFailure`."""

import contextlib
import ctypes
import importlib
import itertools
import os
import pickle
import sys
import threading
import time
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any

from pypilot._base.place import is_internal
from pypilot._farm import notices, seeding, thread_pools
from pypilot._farm.draws import DrawWatch
from pypilot._farm.file_watch import FileWatch
from pypilot._farm.messages import Cost, Measured, Order, Outcome, Setup, TaskFailure
from pypilot._measure.meter import Meter
from pypilot._pool.placement import NO_GRANT, Grant
from pypilot._pool.tasks import STOPPED
from pypilot._pool.worker import Batch
from pypilot._runtime.failure import leave_forked_child
from pypilot._shipping import large, memmaps, modules, ownership
from pypilot._shipping.buffers import BufferCache, UsersFile
from pypilot._shipping.large import PICKLES
from pypilot._shipping.modules import Modules
from pypilot._shipping.packed import Recipe, Slot
from pypilot._shipping.plain import Copier
from pypilot._shipping.script import Script
from pypilot._shipping.surroundings import Mirror, Origin, ThreadMirror

INITIALIZING = "in the initializer"
LOADING = "while loading its function"
WAS_STOPPED = "it was stopped"
_SLOW_COPY_SECONDS = 0.0005
# A task that is to stop has this long to clear up before it is interrupted again.
_GRACE_SECONDS = 1.0
_farms = itertools.count()
# Counts the forks that have led to this process. Asking for its id costs more than a tiny task.
_forks: list[None] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _forks.append(None))


class Stopped(BaseException):
    """Raised in a task that is to stop. `except Exception` does not catch it."""

    __module__ = "pypilot"


_raise_in_thread = ctypes.pythonapi.PyThreadState_SetAsyncExc
_STOPPED = ctypes.py_object(Stopped)


class Runner:
    """Takes over the process until `close`. Each batch is `prepare`d, and then its tasks `run`."""

    def __init__(
        self,
        setup: Setup,
        cache: BufferCache,
        tell: Callable[[notices.Notice], None],
        *,
        is_child: bool = False,
        grant: Grant = NO_GRANT,
    ) -> None:
        """A child keeps the devices of its first grant."""
        self._thread = ctypes.c_ulong(threading.get_ident())
        self._is_in_function = self._was_stopped = False
        self._stopped_at = 0.0
        self._devices = self._granted = grant.variables()
        self._cores, self._seat, self._threads = 0, setup.seat, contextlib.ExitStack()
        self._pid, self._forks = os.getpid(), len(_forks)
        self._is_seeded = setup.settings.seeded
        ownership.script_folders()[:] = setup.settings.script_folders
        self._meter = Meter() if setup.settings.measure else None
        self._recipe: Recipe | None = None
        self._function: Callable[..., Any] | None = None
        self._unprepared: TaskFailure | None = None
        self._mapped_files: list[UsersFile] = []
        # A child may take the place of another, whose random numbers it must not repeat.
        self._salt = (
            os.urandom(16) if is_child else (setup.seat.worker, setup.seat.member, next(_farms))
        )
        # On a rank's main thread, KeyboardInterrupt is the user's Ctrl-C and no task's failure.
        on_main_thread = threading.current_thread() is threading.main_thread()
        self._passes_interrupts = on_main_thread and not is_child
        self._has_process = setup.origin is None
        self._undo = contextlib.ExitStack()
        self.close = self._undo.close
        self._script = self._undo.enter_context(Script(cache, tell))
        self._script.seat, member = setup.seat, setup.seat.member
        # A team's other members have random numbers of their own, and their values are not wanted.
        self._member_mark = f"/{member}" if member else ""
        # A journal stores a result in one piece.
        dumps = self._script.dumps if setup.settings.journal else self._script.snapshot
        self._dumps = (lambda value: None) if member else dumps
        self._mirror = ThreadMirror(setup.origin) if setup.origin else Mirror(Origin.now())
        self._undo.callback(self._mirror.restore)
        self._modules = Modules(self._script, setup.settings.program_start)
        self._undo.callback(self._modules.restore)
        self._draws = DrawWatch(self._script.generators)
        self._script.after_unpickling = partial(self._draws.take_arrivals, for_one_task=True)
        self._files: FileWatch | None = None
        if journal := setup.settings.journal:
            self._files = FileWatch(journal, self._value_of)
        self._copier = Copier()
        self._always_has_notes = bool(self._is_seeded or self._files or setup.settings.has_teams)
        self.broken = self._initialize(setup, tell)
        self._undo.enter_context(self._threads)

    def can_run(self, order: Order, grant: Grant) -> bool:
        """Say whether tasks would see what MAIN had at their call. A thread shares much with it."""
        if self._has_process or self.broken:
            return True
        assert order.recipe
        needs = order.recipe.needs
        if needs.own_process or grant.cores or not self._mirror.can_follow(order.recipe.changes):
            return False
        return self._modules.agree_with(needs)

    def run_batch(self, batch: Batch, order: Order, grant: Grant) -> None:
        self._was_stopped = False
        self.prepare(order, batch.attempt, grant.cores)
        keep = batch.outcomes.append
        for payload in batch:
            keep(outcome := self.run(payload))
            result = outcome.result if type(outcome) is Measured else outcome
            if type(result) in PICKLES:
                batch.result_bytes += len(result)
        self.leave_if_forked()  # by C code, of which Python hears nothing

    def file_watch(self) -> FileWatch | None:
        return self._files

    def run(self, payload: Any) -> Outcome:
        return self._call(payload) if self._meter is None else self._measure(payload)

    def stop(self, is_safe: object = True) -> bool:
        """From another thread, raise `Stopped` in the task's function, if it is in there.

        The truth of `is_safe` is taken at the last moment. The task may catch the exception, so
        this returns False, to be asked again.
        """
        now = time.monotonic()
        if self._was_stopped and now < self._stopped_at + _GRACE_SECONDS:
            return False
        # Python changes threads only at calls and loops, so not between this test and the raising.
        if self._is_in_function and is_safe:
            self._was_stopped, self._stopped_at = True, now
            _raise_in_thread(self._thread, _STOPPED)
        return False

    def prepare(self, order: Order, attempt: int, cores: int) -> TaskFailure | None:
        """Get ready for a batch whose buffers are in the cache. A failure will be each task's."""
        self._unprepared = self.broken
        if not self.broken:
            try:
                self._load(order, attempt, cores)
            except BaseException as error:
                self._recipe, self._unprepared = None, self._failure(error, LOADING)
        return self._unprepared

    def leave_if_forked(self, error: BaseException | None = None) -> None:
        """End a task's forked child, which must never act as the worker."""
        if os.getpid() != self._pid:
            leave_forked_child(error)

    def _initialize(
        self, setup: Setup, tell: Callable[[notices.Notice], None]
    ) -> TaskFailure | None:
        stage = "while starting"
        try:
            if self._has_process:
                self._undo.enter_context(notices.forwarding(tell))
                self._mirror.follow(setup.changes)
                os.environ.update(self._granted)
                self._undo.enter_context(thread_pools.limited(setup.seat.threads))
            if self._is_seeded:
                importlib.import_module("numpy.random")  # before any task's clock starts
            if self._has_process or self._is_seeded:
                self._undo.enter_context(seeding.preserved())
                seeding.diverge(self._salt)
            if setup.initializer:
                stage = INITIALIZING
                self._load(setup.initializer, 0, 0)
                initializer = self._function or self._new_copy()
                with (
                    self._script.initializing(),
                    self._modules.initializing(),
                    self._mirror.initializing(),
                ):
                    self._watched(initializer, (), {}, ())
                self._draws.finish(has_reseeded=True)
                if self._files:
                    self._files.finish_initializer()
        except BaseException as error:
            return self._failure(error, stage)
        self.leave_if_forked()
        return None

    def _load(self, order: Order, attempt: int, cores: int) -> None:
        script, recipe = self._script, order.recipe
        assert recipe
        script.attempt, script.identity = attempt, ""
        sources = {a.source for a in order.addresses if a.digest not in script.cache}
        self._mapped_files = list(filter(None, sources))
        self._mirror.follow(recipe.changes)
        if cores != self._cores:
            self._use_cores(cores)
        if self._granted:
            os.environ.update(self._granted)  # whatever MAIN or an earlier task has set
        if recipe is not self._recipe:
            needs = recipe.needs
            missing = [module for module in needs.imports if module not in sys.modules]
            if missing and self._has_process:
                self._import(missing)
            script.bind(needs.bindings)
            if self._has_process:
                self._modules.apply(needs)
            self._modules.clear_outdated(needs)
            if self._has_process:
                self._modules.fill_singletons(needs)
            self._draws.take_arrivals(for_one_task=False)
            self._recipe, self._has_notes = recipe, self._always_has_notes or needs.names_team
            self._function = None if recipe.has_state else script.unpack(recipe.function)
        if self._files:
            self._mirror.return_to_folder()
            self._files.prepare(recipe)

    def _use_cores(self, cores: int) -> None:
        self._threads.close()
        self._cores, self._granted = cores, self._devices
        if cores:
            threads = thread_pools.exactly(cores, self._seat.threads)
            self._granted = self._devices | self._threads.enter_context(threads)

    def _value_of(self, slot: Slot) -> object:
        return modules.value_of(slot) if slot[0] == "module" else self._script.value_of(slot)

    def _watched(self, function: Any, args: Any, keywords: Any, names: tuple[str, ...]) -> Any:
        self._draws.take_arrivals(for_one_task=True)
        if self._files is None:
            return function(*args, **keywords)
        self._files.begin(names)
        try:
            return function(*args, **keywords)
        finally:
            self._files.stop()

    def _import(self, names: list[str]) -> None:
        """Have it done before a task's clock starts. Whoever needs one will report its error."""
        with seeding.diverging_after_imports(self._salt):
            for module in names:
                with contextlib.suppress(Exception):
                    importlib.import_module(module)

    def _measure(self, payload: Any) -> Outcome:
        assert self._meter
        self._meter.lap()
        started, began = time.time(), time.perf_counter()
        result = self._call(payload)
        cost = Cost(started, time.perf_counter() - began, *self._meter.lap())
        if isinstance(result, Measured):
            return result._replace(cost=cost)
        return Measured(result, cost)

    def _call(self, payload: Any) -> Outcome:
        if self._unprepared:
            return self._unprepared
        script, copier, stage = self._script, self._copier, LOADING
        try:
            if script.scratch:
                script.scratch.clear()
            self._mirror.return_to_folder()
            function = self._function or self._new_copy()
            stage, keywords, names = "while unpickling its input", None, ()
            if self._has_notes:
                script.stream, script.identity, names, payload = payload
            # On a thread, these are the very arguments that MAIN keeps for a retry or an error.
            if type(payload) is bytes:
                payload, keywords = pickle.loads(payload)
            elif type(payload) is not tuple:
                payload, keywords = large.load(payload if self._has_process else payload.copy())
            elif not self._has_process:
                copy = copier.copy(payload)
                payload = copy if copier.size() else payload
            if script.stream:
                script.stream += self._member_mark
                seeding.seed_globals(script.stream)
            stage, self._is_in_function = "", True
            if self._files or script.generators:
                value = self._watched(function, payload, keywords or {}, names)
            else:
                value = function(*payload, **keywords) if keywords else function(*payload)
            self._is_in_function = False
            if self._was_stopped:
                raise Stopped  # It has caught the first, and its value may be half made.
            if len(_forks) != self._forks:
                leave_forked_child(None)
            if script.scratch:
                seeding.finish(script.scratch.get("task"))
            for file in self._mapped_files:
                if file.was_rewritten():
                    raise memmaps.changed(file)
            stage = "while pickling its result"
            result = copier.copy(value)
            if type(value) is bytes or not copier.size():
                result = self._dumps(value)
            draws = self._finish_draws() if self._draws.watched else ()
            files = self._files.finish(value) if self._files else None
            return Measured(result, None, files, draws) if files or draws else result
        except BaseException as error:
            self._is_in_function = False
            if self._was_stopped:
                _raise_in_thread(self._thread, None)  # in case it is still on its way
            failure = self._failure(error, stage)
            self._finish_draws()
            if self._files:
                self._files.finish_failed()
            return failure

    def _finish_draws(self) -> tuple[str, ...]:
        return self._draws.finish(has_reseeded=bool(self._recipe and self._recipe.needs.reseeds))

    def _new_copy(self) -> Any:
        assert self._recipe
        began = time.perf_counter()
        function = self._script.unpack(self._recipe.function)
        if time.perf_counter() - began > _SLOW_COPY_SECONDS:
            self._script.stopwatch.charge(f"the data that {self._recipe.name} holds", began)
        return function

    def _failure(self, error: BaseException, stage: str) -> TaskFailure:
        self.leave_if_forked(error)
        if isinstance(error, KeyboardInterrupt) and self._passes_interrupts:
            raise error
        if self._was_stopped:
            return TaskFailure(STOPPED, WAS_STOPPED, describe(error, stage).traceback)
        if isinstance(error, NameError) and (reason := self._script.unsent.get(error.name or "")):
            error.add_note(
                f"The global '{error.name}' could not be sent from MAIN: {reason}\n"
                "Make it in the farm's initializer."
            )
        cause = None
        with contextlib.suppress(Exception, SystemExit):
            cause = self._script.dumps(error)
        return describe(error, stage)._replace(cause=cause)


def describe(error: BaseException, stage: str) -> TaskFailure:
    """Describe an exception, without the farm's own frames that lead up to it."""
    frames = error.__traceback__
    while frames and is_internal(frames.tb_frame.f_code.co_filename):
        frames = frames.tb_next
    try:
        message = str(error).partition("\n")[0]
    except Exception:
        message = ""
    summary = f"{type(error).__name__}: {message}" if message else type(error).__name__
    text = "".join(traceback.format_exception(type(error), error, frames))
    return TaskFailure("error", f"{summary} ({stage})" if stage else summary, text)
