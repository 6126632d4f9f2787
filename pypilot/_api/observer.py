"""The one hook through which a job's calls and events are observed, as a trace does."""

from collections.abc import Mapping, Sequence
from types import TracebackType
from typing import Any

from pypilot._api.graph import BundleSpec, ChannelSpec
from pypilot._base.failure import Failure
from pypilot._deadlock.analysis import Snapshot

# With None last, gcc wrongly warns of the compiled form.
Tag = None | int | str
# A message by index: the peer's rank in the job, the tag, and the bytes or -1 if they are unknown.
Message = tuple[int, Tag, int]


class Call:
    """One call on a channel, bundle or team. As a context manager, it tells the observers."""

    def __init__(
        self,
        observers: list["Observer"],
        name: str,
        subject: ChannelSpec | BundleSpec,
        fmt: object,
        arguments: tuple[Any, ...],
    ) -> None:
        self.name = name
        self.subject = subject
        # These two are as the program gave them, and not yet checked.
        self.format = fmt
        self.arguments = arguments
        # The bytes of data that it has moved, or -1 until it has moved a message.
        self.size = -1
        # Which item a receive took from a queue, counting from 1.
        self.item = 0
        # The ranks that a team's call meets, if it does not meet all the members.
        self.neighbours: tuple[int, ...] | None = None
        # The line that a team's messages name, packed. A replay puts the recorded one here.
        self.place = b""
        # A call on a team sets these before it begins. It is collective if all members make it,
        # early if it only begins what a later call completes, and a poll if it never waits.
        self.is_collective, self.is_early, self.is_poll = True, False, False
        self.sends: Sequence[Message] = ()
        # The rank and tag that a receive or a probe looks for. None stands for any.
        self.expects: tuple[int | None, Tag] | None = None
        # The early calls that it waits for. One that takes any of several sets this as it ends.
        self.completes: Sequence[Call] = ()
        # This is set before the call ends, or before the call that completes it does.
        self.received: Sequence[Message] = ()
        # Which record of the trace a call on a team has.
        self.record = -1
        self.result: Any = None
        self.error: Exception | None = None
        self._observers = observers
        self._tokens: list[Any] = []

    def begin(self) -> "Call":
        for observer in self._observers:
            self._tokens.append(observer.begin(self))
        return self

    def end(self, error: BaseException | None) -> None:
        # After Ctrl-C a call stays open, which shows who was waiting for whom.
        if error is None or isinstance(error, Exception):
            self.error = error
            for index, observer in enumerate(self._observers):
                observer.end(self, self._tokens[index])

    def __enter__(self) -> "Call":
        return self.begin()

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        self.end(error)


class Observer:
    """Every rank has its own. Whatever goes wrong in one, the job must carry on."""

    def begin(self, call: Call) -> Any:
        """A call is about to be made, and may never return. What this returns is given to `end`."""

    def end(self, call: Call, token: Any) -> None:
        """The call has returned, or raised."""

    def note(self, text: str) -> None:
        """The program called `pilot.log`."""

    def lost_track(self, team: BundleSpec) -> None:
        """The team has messages that no call has shown, so its own cannot be paired."""

    def failed(self, failure: Failure) -> None:
        """This process is ending the job. Any thread may say so."""

    def deadlocked(self, stuck: Mapping[int, Snapshot], failure: Failure) -> None:
        """This process found a deadlock, and is the one that reports it."""

    def finished(self) -> None:
        """This process's function has returned, or MAIN has left its block."""

    def close(self) -> None:
        """All processes have finished."""
