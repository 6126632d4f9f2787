"""A worker's copy of the script: the namespace that its functions share, and its classes.

A global is set when MAIN's value differs from the one that MAIN sent before. So MAIN's changes
arrive, and otherwise whatever tasks have done to it stays. What the initializer assigns is the
worker's own for good.
"""

import builtins
import contextlib
import pickle
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from pypilot._format import copied_classes
from pypilot._shipping import own_globals, pickling
from pypilot._shipping.buffers import Buffer, BufferCache
from pypilot._shipping.own_globals import NOTHING
from pypilot._shipping.packed import Pickled, Slot, Token
from pypilot._shipping.stopwatch import Stopwatch
from pypilot._shipping.survey import survey

_running: list["Script"] = []


class Script(pickling.Pickler):
    """Unpickles on the thread that has entered it, and pickles results for MAIN."""

    def __init__(self, cache: BufferCache, tell: Callable[[str], None]) -> None:
        super().__init__()
        self.cache, self.stopwatch = cache, Stopwatch(tell)
        self.seat: Any = None
        self.attempt = 0
        self.stream: str | None = None
        self.identity = ""
        self.scratch: dict[object, Any] = {}
        """What belongs to the running task alone."""
        self.generators: list[Any] = []
        """The random generators that have been unpickled since this was last emptied."""
        self.after_unpickling: Callable[[], None] = lambda: None
        """Called when a running task has taken a copy of a shared value."""
        self.shared = weakref.WeakKeyDictionary[Buffer, Any]()
        """The shared values that no task can change."""
        self.unsent: dict[str, str] = {}
        """Why each missing global could not be sent."""
        self._namespaces: dict[object, dict[str, Any]] = {}
        self._copies: dict[Token, Any] = {}
        self._tokens: dict[int, Token] = {}
        self._attributes: dict[int, set[str]] = {}
        self._bindings: dict[Slot, Pickled | None] = {}
        self._installed: dict[Slot, Pickled | None] = {}
        self._own: set[Slot] = set()

    def __enter__(self) -> "Script":
        pickling.receiver.side = self
        _running.append(self)
        copied_classes.reducers.append(self._reduce_copy)
        return self

    def __exit__(self, *_: object) -> None:
        pickling.receiver.side = None
        _running.remove(self)
        copied_classes.reducers.remove(self._reduce_copy)

    def bind(self, bindings: dict[Slot, Pickled | None]) -> None:
        self._bindings = bindings
        for slot, pickled in bindings.items():
            if self._installed.get(slot) != pickled and slot not in self._own:
                self._install(slot)

    def unpack(self, pickled: Pickled) -> Any:
        """Return a new copy of a pickled's value."""
        views = [self.cache[digest].view(writable=True) for digest in pickled.buffers]
        return pickle.loads(pickled.pickle or views.pop(), buffers=views)

    @contextlib.contextmanager
    def initializing(self) -> Iterator[None]:
        before = {home: dict(namespace) for home, namespace in self._namespaces.items()}
        yield
        for home, namespace in self._namespaces.items():
            for name, value in namespace.items():
                if before.get(home, {}).get(name, NOTHING) is not value:
                    self._own.add(("global", home, name))

    def namespace(self, home: tuple[int, str, str | None]) -> dict[str, Any]:
        blank = {"__name__": home[1], "__package__": home[2], "__builtins__": builtins}
        return self._namespaces.setdefault(home, blank)

    def value_of(self, slot: Slot) -> object:
        kind, home, name = slot
        return self._copies.get(home) if kind == "token" else self.namespace(home).get(name)

    def resolve(self, token: Token) -> Any:
        if token not in self._copies:
            self._install(("token", token, ""))
        return self._copies[token]

    def define(self, token: Token, make: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        if token not in self._copies:
            original = own_globals.find(token[1])
            if isinstance(original, type) and issubclass(original, Warning) and len(arguments) > 2:
                # With one process MAIN's own filters apply, and they name the original class.
                others = [base for base in arguments[2] if not issubclass(original, base)]
                arguments = *arguments[:2], (*others, original), *arguments[3:]
            copy = self._copies[token] = make(*arguments)
            self._tokens[id(copy)] = token
        return self._copies[token]

    def redefine(self, cls: type, names: set[str]) -> set[str]:
        """Note the attributes that MAIN has sent, and return those that it no longer has."""
        before, self._attributes[id(cls)] = self._attributes.get(id(cls), names), names
        return before - names

    def _reduce_copy(self, thing: Any) -> Any:
        token = self._tokens.get(id(thing))
        return token and (class_of, (token,))

    def _reduce(self, thing: Any) -> Any:
        if token := self._tokens.get(id(thing)):
            return pickling.lookup, (token,)
        if isinstance(thing, type) and thing is own_globals.find(thing.__qualname__):
            return NotImplemented  # reached through a global that could not be sent
        return super()._reduce(thing)

    def _install(self, slot: Slot) -> None:
        kind, home, name = slot
        pickled = self._bindings[slot]
        value: Any = self.unpack(pickled) if pickled else NOTHING
        if type(value) is own_globals.Unsent:
            value, self.unsent[name] = value.own_value(name)
            self.generators += survey(value).generators
        if value is NOTHING:
            self.namespace(home).pop(name, None)
        elif kind == "global":
            self.namespace(home)[name] = value
        self._installed[slot] = pickled


def class_of(token: Token) -> Any:
    """Return the running task's copy of a class, or else the original. Checkpoints name this."""
    script = running_script()
    if script and (token in script._copies or ("token", token, "") in script._bindings):
        return script.resolve(token)
    return pickling.find(token[0], token[1])


def running_script() -> Script | None:
    """Return the script whose task has made this call, perhaps on a thread that it started."""
    if side := getattr(pickling.receiver, "side", None):
        return side if type(side) is Script else None
    is_program = threading.current_thread() is threading.main_thread()
    return _running[-1] if _running and not is_program else None
