"""Runs tasks in this process, and turns whatever they raise into a `Failure`."""

import contextlib
import marshal
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any

from pypilot._farm.messages import Failure, Outcome, Recipe, Setup
from pypilot._farm.pickling import LOADERS, NUMBERS
from pypilot._farm.script import Script
from pypilot._measure.meter import Meter

INITIALIZING = "in the initializer"
LOADING = "while loading its function"


class Runner:
    def __init__(self, setup: Setup, *, owns_interrupts: bool = False) -> None:
        self._script = Script()
        self._meter = Meter() if setup.settings.measure else None
        self._recipe: Recipe | None = None
        self._function: Callable[..., Any]
        # On a rank's main thread, KeyboardInterrupt is the user's Ctrl-C and no task's failure.
        on_main_thread = threading.current_thread() is threading.main_thread()
        self._passes_interrupts = on_main_thread and not owns_interrupts
        self.stock = self._script.stock
        self.broken = self._initialize(setup)

    def prepare(self, recipe: Recipe) -> Failure | None:
        self._recipe = None
        try:
            self._function = self._script.load(recipe)
        except BaseException as error:
            return self._failure(error, LOADING)
        self._recipe = recipe
        return None

    def run(self, recipe: Recipe, payload: bytes) -> Outcome:
        if recipe is not self._recipe and (failure := self.broken or self.prepare(recipe)):
            return b"", failure, None
        if self._meter is None:
            return self._call(payload)
        self._meter.lap()
        started, began = time.time(), time.perf_counter()
        result, failure, _ = self._call(payload)
        return result, failure, (started, time.perf_counter() - began, *self._meter.lap())

    def close(self) -> None:
        """Nothing is held but memory."""

    def _call(self, payload: bytes) -> Outcome:
        stage = "while unpickling its input"
        try:
            args, keywords = LOADERS[payload[0]](payload)
            stage = ""
            value = self._function(*args, **keywords) if keywords else self._function(*args)
            stage = "while pickling its result"
            dumps = marshal.dumps if type(value) in NUMBERS else self._script.dumps
            return dumps(value), None, None
        except BaseException as error:
            return b"", self._failure(error, stage), None

    def _initialize(self, setup: Setup) -> Failure | None:
        self.stock(setup.parcels, ())
        if setup.initializer is None:
            return None
        try:
            initializer = self._script.load(setup.initializer)
            with self._script.initializing():
                initializer(*LOADERS[setup.payload[0]](setup.payload)[0])
        except BaseException as error:
            return self._failure(error, INITIALIZING)
        return None

    def _failure(self, error: BaseException, stage: str) -> Failure:
        if isinstance(error, KeyboardInterrupt) and self._passes_interrupts:
            raise error
        if isinstance(error, NameError) and (reason := self._script.unsent.get(error.name or "")):
            error.add_note(
                f"The global '{error.name}' could not be sent from MAIN: {reason}\n"
                "Make it in the farm's initializer."
            )
        cause = None
        with contextlib.suppress(Exception, SystemExit):
            cause = self._script.dumps(error)
        return describe(error, stage)._replace(cause=cause)


def describe(error: BaseException, stage: str) -> Failure:
    """Describe an exception, without the farm's own frames that lead up to it."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__package__") == __package__:
        frames = frames.tb_next
    try:
        message = str(error).partition("\n")[0]
    except Exception:
        message = ""
    summary = f"{type(error).__name__}: {message}" if message else type(error).__name__
    text = "".join(traceback.format_exception(type(error), error, frames))
    return Failure("error", f"{summary} ({stage})" if stage else summary, text)
