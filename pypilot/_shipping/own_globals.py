"""A global that cannot be pickled is the worker's own, if the script made it before the farm."""

import pickle
import sys
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from pypilot._shipping import pickling
from pypilot._shipping.packed import Token
from pypilot._shipping.survey import survey

NOTHING = object()


class Unsent(NamedTuple):
    """Takes the place of a global that cannot be pickled."""

    reason: str
    digest: bytes | None
    """None if the workers never made this value."""

    def own_value(self, name: str) -> tuple[object, str]:
        """Return this process's value if it equals MAIN's, or else NOTHING and why not."""
        value = NOTHING if self.digest is None else find(name)
        if value is not NOTHING and survey(value).digest != self.digest:
            return NOTHING, f"{self.reason}, and the worker's own differs from MAIN's at the call"
        return value, self.reason


class UnsentClass:
    """Unpickles as the worker's own version of a class."""

    def __init__(self, token: Token, reason: str) -> None:
        self._token, self._reason = token, reason

    def __reduce__(self) -> tuple[Any, ...]:
        return pickling.define, (self._token, _own_class, (self._token[1], self._reason))


class FirstGlobals:
    """The script's globals at the last moment that all ranks shared. It keeps none alive."""

    def __init__(self) -> None:
        main = vars(sys.modules["__main__"])
        self._marks = {name: _mark(value) for name, value in list(main.items())}

    def had(self, name: str, value: object) -> bool:
        mark = self._marks.get(name)
        return mark() is value if callable(mark) else mark == id(value)


def find(name: str) -> object:
    """Look in the script as this process ran it. An isolated child has not run it."""
    return vars(sys.modules["__main__"]).get(name, NOTHING)


def _own_class(name: str, reason: str) -> object:
    if (found := find(name)) is NOTHING:
        raise pickle.UnpicklingError(
            f"the class {name} could not be sent from MAIN ({reason}); move it to a module"
        )
    return found


def _mark(value: object) -> Callable[[], object] | int:
    try:
        return weakref.ref(value)
    except TypeError:
        return id(value)
