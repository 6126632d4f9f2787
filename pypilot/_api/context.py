"""What all the calls of one job share on a rank: its phase, its node, and the lock to use that.

The lock belongs to the program during a call, and otherwise to whoever tends the node. So it also
refuses a second thread of the program.
"""

import enum
import numbers
import threading
from collections.abc import Callable
from types import TracebackType
from typing import Any, NoReturn

from pypilot._api.graph import Graph, Process
from pypilot._api.observer import Observer
from pypilot._base.errors import PilotError
from pypilot._base.options import Options
from pypilot._base.quoting import shown
from pypilot._protocol.node import Node
from pypilot._transport.interface import Transport


class Phase(enum.Enum):
    CONFIGURING = enum.auto()
    RUNNING = enum.auto()
    FINISHING = enum.auto()
    OVER = enum.auto()


class Context:
    """`with context:` holds the lock."""

    def __init__(
        self, transport: Transport, break_off: Callable[[BaseException], NoReturn]
    ) -> None:
        """`break_off` ends the job for an exception from a call that cannot be taken back."""
        self.transport = transport
        self.rank = transport.rank
        self.node = Node(transport)
        self.graph = Graph()
        self.options = Options()
        self.observers: list[Observer] = []
        self.phase = Phase.CONFIGURING
        self.is_running = False
        self.is_tended = transport.allows_helper_thread
        # To take the lock is to delete this entry. That is atomic, much quicker than a lock, and,
        # being no call, lets no signal's handler raise before the `try` that follows.
        self.unlocked = {None: None}
        self._tending = threading.Lock()
        self.break_off = break_off
        self._is_forked = False
        self._refusal: Callable[[], NoReturn] | None = None
        # If set, it gets a deadlock that this rank finds and what describes one. The job goes on.
        self.rescue: Callable[..., None] | None = None
        # The call and subject of each `writing` that is not yet entered.
        self.unbegun_writes: dict[object, tuple[str, object]] = {}
        # The origin of each `Pending` that is not finished, and of one that now never can be.
        self.unfinished: dict[object, Any] = {}
        self.abandoned: Any = None
        # For so many calls that may find nothing, `on_poll` hears of the beginning and of that end.
        self.polls_to_time = 0
        self.on_poll: Callable[..., None] = lambda *_: None

    def use(self, transport: Transport) -> None:
        """Change the transport, before any message has moved."""
        self.transport = transport
        self.node.use(transport)

    def set_options(self, options: Options) -> None:
        self.options = options
        self.node.is_unbuffered = options.unbuffered

    def set_phase(self, phase: Phase) -> None:
        self.phase, self.is_running = phase, phase is Phase.RUNNING

    def refuse_calls(self, refusal: Callable[[], NoReturn] | None) -> None:
        """Have each call that begins from now on raise through `refusal`. None ends that."""
        self._refusal, self.is_running = refusal, refusal is None

    def note_fork(self) -> None:
        """Refuse every call from now on. This is a child, with a copy of its parent's messages."""
        self._is_forked, self.is_running = True, False

    @property
    def who(self) -> str:
        if self.rank < len(self.graph.processes):
            return f"process {self.graph.name_of(self.rank)!r} (rank {self.rank})"
        return f"rank {self.rank}"

    def lock(self) -> None:
        try:
            del self.unlocked[None]
        except KeyError:
            self._await_lock()

    def _await_lock(self) -> None:
        with self._tending:
            try:
                del self.unlocked[None]
            except KeyError:
                raise PilotError(
                    "this process is already inside a pypilot call, perhaps in another thread. Use "
                    "the channels from one thread at a time, and not from a signal's handler or "
                    "the function of a reduction."
                ) from None

    def unlock(self) -> None:
        self.unlocked[None] = None

    def settle(self, error: BaseException | None) -> None:
        """End a call that has raised, or any call where nobody tends the node. Keep the lock."""
        if error is not None and self.node.is_committed:
            # If the program caught this and went on, it would strand other ranks, or change data
            # that is still in transit.
            self.break_off(error)
        if not self.is_tended:
            self.node.leave_untended()

    def __enter__(self) -> None:
        self.lock()

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        try:
            self.settle(error)
        finally:
            self.unlocked[None] = None

    def tend(self) -> bool:
        """Do what is due, unless the program is in a call. Return whether more may follow."""
        with self._tending:
            try:
                del self.unlocked[None]
            except KeyError:
                return False
            try:
                return self.node.tend()
            finally:
                self.unlocked[None] = None

    def begin_poll(self) -> None:
        if self.polls_to_time:
            self.on_poll("", None)

    def found_nothing(self, call: str, subject: object) -> None:
        """End a poll, or a wait that has timed out. The caller holds the lock."""
        if self.polls_to_time:
            self.on_poll(call, subject)

    def deadline_after(self, timeout: float | None) -> float | None:
        if timeout is None:
            return None
        self.begin_poll()
        if not (type(timeout) is float or isinstance(timeout, numbers.Real)) or not timeout >= 0:
            raise PilotError(
                f"a timeout is a number of seconds, 0 or more, or None; not {shown(timeout)}."
            )
        return None if timeout == float("inf") else self.transport.deadline_after(float(timeout))

    def require_configuring(self, call: str) -> None:
        if self.phase is not Phase.CONFIGURING:
            raise PilotError(
                f"{call} belongs to the configuration phase, which is over. Call it between "
                "pi.configure() and pilot.start() or pilot.run()."
            )

    def require_running(self, call: str) -> None:
        if not self.is_running:
            if self._is_forked:
                raise PilotError(
                    f"{call} was called in a forked child of {self.who}, but only that process "
                    "itself may. Let it make the call, and pass the values to or from its child."
                )
            if self._refusal is not None:
                self._refusal()
            when = "has not started" if self.phase is Phase.CONFIGURING else "has finished"
            raise PilotError(
                f"{call} belongs to the running phase, and the job {when}. Call it in a "
                "process's function, or inside `with pilot.start():`."
            )

    def wrong_caller(
        self, call: str, subject: object, role: str, owner: Process | None
    ) -> PilotError:
        self.require_running(f"{call}() on {subject}")
        assert owner
        return PilotError(
            f"{self.graph.name_of(self.rank)} called {call}() on {subject}, but only {role}, "
            f"{owner.name}, may. Check which end each process holds: writers come first."
        )
