"""A worker's copy of the script: the namespace that its functions share, and its classes.

A global is set when MAIN's value differs from the one that MAIN sent before. So MAIN's changes
arrive, and otherwise whatever tasks have done to it stays. What the initializer assigns is the
worker's own for good.
"""

import builtins
import contextlib
import importlib
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from pypilot._farm import pickling
from pypilot._farm.messages import Recipe, Slot, Token

_NOTHING = object()


class Script(pickling.Pickler):
    """Unpickles on the thread that made it, and pickles results for MAIN."""

    def __init__(self) -> None:
        super().__init__()
        self._parcels: dict[bytes, bytes] = {}
        self._functions: dict[bytes, Callable[..., Any]] = {}
        self._namespaces: dict[object, dict[str, Any]] = {}
        self._copies: dict[Token, Any] = {}
        self._tokens: dict[int, Token] = {}
        self._bindings: dict[Slot, bytes] = {}
        self._installed: dict[Slot, bytes] = {}
        self._own: set[Slot] = set()
        self.unsent: dict[str, str] = {}
        """Why each missing global could not be sent."""
        pickling.receiver.side = self

    def stock(self, parcels: dict[bytes, bytes], forget: Iterable[bytes]) -> None:
        for digest in forget:
            self._parcels.pop(digest, None)
            self._functions.pop(digest, None)
        self._parcels.update(parcels)

    def load(self, recipe: Recipe) -> Callable[..., Any]:
        for module in recipe.imports:
            # Only to have it done before a task's clock starts. Who needs it will report it.
            with contextlib.suppress(Exception):
                importlib.import_module(module)
        self._bindings = recipe.bindings
        for slot, digest in recipe.bindings.items():
            if self._installed.get(slot) != digest and slot not in self._own:
                self._install(slot)
        if recipe.function not in self._functions:
            self._functions[recipe.function] = pickle.loads(self._parcels[recipe.function])
        return self._functions[recipe.function]

    @contextlib.contextmanager
    def initializing(self) -> Iterator[None]:
        before = {home: dict(namespace) for home, namespace in self._namespaces.items()}
        yield
        for home, namespace in self._namespaces.items():
            for name, value in namespace.items():
                if before.get(home, {}).get(name, _NOTHING) is not value:
                    self._own.add(("global", home, name))

    def namespace(self, identity: int, module: str, package: str | None) -> dict[str, Any]:
        blank = {"__name__": module, "__package__": package, "__builtins__": builtins}
        return self._namespaces.setdefault((identity, module, package), blank)

    def resolve(self, token: Token) -> Any:
        if token not in self._copies:
            self._install(("token", token, ""))
        return self._copies[token]

    def define(self, token: Token, make: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        if token not in self._copies:
            copy = self._copies[token] = make(*arguments)
            self._tokens[id(copy)] = token
        return self._copies[token]

    def _reduce(self, thing: Any) -> Any:
        if token := self._tokens.get(id(thing)):
            return pickling.lookup, (token,)
        if isinstance(thing, type) and thing is _in_own_script(thing.__qualname__):
            return NotImplemented  # reached through a global that could not be sent
        return super()._reduce(thing)

    def _install(self, slot: Slot) -> None:
        digest = self._bindings[slot]
        value = pickle.loads(self._parcels[digest])
        kind, home, name = slot
        if kind == "global":
            assert isinstance(home, tuple)
            self._assign(self.namespace(*home), name, value)
        self._installed[slot] = digest

    def _assign(self, namespace: dict[str, Any], name: str, value: object) -> None:
        if isinstance(value, pickling.Unsent):
            self.unsent[name] = value.reason
            value = _in_own_script(name) if value.predates_farm else _NOTHING
        if value is _NOTHING:
            namespace.pop(name, None)
        else:
            namespace[name] = value


def _in_own_script(name: str) -> object:
    """Look in the script as this process ran it. An isolated child has not run it."""
    return vars(sys.modules["__main__"]).get(name, _NOTHING)
