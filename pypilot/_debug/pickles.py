"""Carries functions, results and failures between simulated ranks and `pypilot.testing`."""

import contextlib
import io
import marshal
import pickle
from types import CodeType
from typing import Any

import cloudpickle

from pypilot._base.errors import Deadlock, PilotError
from pypilot._base.failure import Failure, Kind


class ProcessReport(Exception):
    """The cause of an exception from another process. Its text holds the traceback there."""

    __module__ = "pypilot.testing"


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, thing: object) -> Any:
        # cloudpickle drops the name of a function's file, which reports need.
        if isinstance(thing, CodeType):
            return marshal.loads, (marshal.dumps(thing),)
        return super().reducer_override(thing)


def packed(thing: object) -> bytes:
    file = io.BytesIO()
    _Pickler(file).dump(thing)
    return file.getvalue()


def packed_failure(failure: Failure) -> bytes:
    forms = []
    error = failure.error
    # An exit or Ctrl-C, raised in the caller, would end more than this one test.
    if error is not None and not isinstance(error, (SystemExit, KeyboardInterrupt)):
        # Not every class can be called again with its `args`, nor every attribute be pickled.
        for form in (error, *((type(error), *rest) for rest in _states(error))):
            with contextlib.suppress(Exception):
                forms.append(packed(form))
    return pickle.dumps((failure.text, failure.kind, forms))


def _states(error: BaseException) -> list[tuple[object, object]]:
    return [(error.args, vars(error)), (tuple(map(str, error.args)), {})]


def unpacked_failure(pickled: bytes) -> BaseException:
    text, kind_of_failure, forms = pickle.loads(pickled)
    for form in forms:
        with contextlib.suppress(Exception):
            error = pickle.loads(form)
            if isinstance(error, tuple):
                kind, args, attributes = error
                error = kind.__new__(kind)
                error.args = args
                vars(error).update(attributes)
            assert isinstance(error, BaseException)
            error.__cause__ = ProcessReport(text)
            return error
    return Deadlock(text) if kind_of_failure is Kind.DEADLOCK else PilotError(text)
