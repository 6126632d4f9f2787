"""Puts the wrappers in place of mpi4py's methods, and takes them out again.

They go into mpi4py's own classes. With subclasses, a copy of a communicator or a call such as
`MPI.Comm.Send(comm, ...)` would go unseen, and a program could tell its objects from the real ones.
"""

import functools
import gc
import sys
from collections import Counter, deque
from collections.abc import Callable, Sequence
from typing import Any

from mpi4py import MPI

from pypilot._base.place import is_internal
from pypilot._watch import entries
from pypilot._watch.rank import gate, requests, unseen
from pypilot._watch.rank.primitives import note_change
from pypilot._watch.rank.records import Communicator, Method
from pypilot._watch.rank.tracker import SHAPES, Tracker, handle_of
from pypilot._watch.rank.wrappers import Wrapper, wrapper_for

# The traffic of these cannot be counted.
_UNCOUNTED = (
    *("Send_init", "Ssend_init", "Bsend_init", "Rsend_init", "Recv_init"),
    *("Isendrecv", "Isendrecv_replace", "Revoke"),
)
_SYNCHRONOUS = {"Send": "Ssend", "Isend": "Issend", "send": "ssend", "isend": "issend"}
_LONGEST_NAME = 60


class Methods:
    def __init__(self, tracker: Tracker, own_gate: gate.Gate, is_unbuffered: bool) -> None:
        self._tracker, self._gate, self._is_unbuffered = tracker, own_gate, is_unbuffered
        self._requests = requests.Requests(tracker)
        self._originals: list[tuple[Any, str, Any]] = []
        self._real = dict(vars(MPI.Comm))
        self._wait = MPI.Request.Wait
        self._groups: Counter[object] = Counter()
        self.new_communicators: deque[Communicator] = deque()

    def install(self) -> None:
        world = MPI.COMM_WORLD
        self._register(world, 0, "COMM_WORLD", range(world.Get_size()))
        for kind in (MPI.Comm, MPI.Intracomm, MPI.Topocomm, MPI.Cartcomm):
            for name in vars(kind).keys() & entries.CALLS:
                self._wrap(kind, name, self._creating if name in entries.CREATORS else self._usual)
        for name in _UNCOUNTED:
            self._wrap(MPI.Comm, name, self._before(self._lose_track))
        for name in ("Free", "Disconnect"):
            self._wrap(MPI.Comm, name, self._before(self._tracker.forget))
        for name in ("_addressof", "_handleof"):
            self._wrap(MPI, name, self._before(self._give_handle))
        for name in ("py2f", "toint"):
            self._wrap(MPI.Comm, name, self._before(self._give_handle))
        self._wrap(MPI.Intracomm, "Create_group", self._creating_group)
        read_handle = self._before(self._give_handle)("handle", handle_of)
        self._put(MPI.Comm, "handle", property(read_handle, doc=self._real["handle"].__doc__))
        for name in ("Probe", "Iprobe", "probe", "iprobe"):
            self._wrap(MPI.Message, name, self._probing_apart)

        for verb in ("Wait", "Test", "wait", "test"):
            for ending in requests.SHAPES:
                self._wrap(MPI.Request, verb + ending, self._finishing)
        self._wrap(MPI.Request, "Free", self._before(self._requests.before_free))
        for name in ("Cancel", "cancel"):
            self._wrap(MPI.Request, name, self._cancelling)

    def remove(self) -> None:
        self._tracker.sites.thread = 0  # The program may have kept a wrapper.
        while self._originals:
            _set(*self._originals.pop())

    def adopt(self, comm: Any, name: str, origin: int = -1) -> None:
        """Follow a communicator that its members have made among themselves."""
        ranks = _ranks_of(comm)
        self._groups[origin, ranks] += 1
        self._register(comm, hash((origin, ranks, self._groups[origin, ranks])), name, ranks)

    def _register(self, comm: Any, number: int, name: str, ranks: Sequence[int]) -> None:
        name = name if len(name) <= _LONGEST_NAME else f"{name[:25]}...{name[-25:]}"
        member = ranks.index(MPI.COMM_WORLD.Get_rank())
        known = Communicator(number % (1 << 62), name, ranks, member)
        self.new_communicators.append(known)
        self._tracker.forget(comm)
        self._tracker.communicators[handle_of(comm)] = known

    def _wrap(self, owner: Any, name: str, make: Callable[[str, Any], Wrapper]) -> None:
        if name in vars(owner):
            real = getattr(owner, name)
            is_of_class = getattr(real, "__self__", None) is owner and owner is not MPI
            wrapper = functools.update_wrapper(make(name, real), getattr(real, "__func__", real))
            self._put(owner, name, classmethod(wrapper) if is_of_class else wrapper)

    def _put(self, owner: Any, name: str, value: object) -> None:
        self._originals.append((owner, name, vars(owner)[name]))
        _set(owner, name, value)

    def _usual(self, name: str, real: Any) -> Wrapper:
        shape = 0 if name.islower() else SHAPES.get(entries.family(name), 0)
        method = Method(name, real, _role_of(name), shape)
        if self._is_unbuffered and name in _SYNCHRONOUS:
            method.followed, method.role = self._real[_SYNCHRONOUS[name]], entries.SYNCHRONOUS_SEND
        elif self._is_unbuffered and name in ("Sendrecv", "sendrecv"):
            method.followed, method.role = self._exchanging_in_step(name), entries.SYNCHRONOUS_SEND
        elif name in gate.CALLS:
            method.gated = Method(name, functools.partial(self._after_gate, real), method.role)
        return wrapper_for(self._tracker, self._requests, method)

    def _after_gate(self, real: Any, comm: Any, *arguments: Any) -> Any:
        known = self._tracker.communicators.get(handle_of(comm))
        if known and not known.has_passed_gate:
            known.has_passed_gate = True
            self._gate.wait(comm, known)
        return real(comm, *arguments)

    def _exchanging_in_step(self, name: str) -> Wrapper:
        calls = ("issend", "recv") if name.islower() else ("Issend", "Recv")
        send, receive = (self._real[call] for call in calls)

        def exchange(comm: Any, data: Any, dest: int, tag: int, *incoming: Any) -> Any:
            request = send(comm, data, dest, tag)
            result = receive(comm, *incoming)
            self._wait(request)
            return result

        return exchange

    def _finishing(self, name: str, real: Any) -> Wrapper:
        method = Method(name, real, entries.NOTHING, requests.SHAPES[name[4:]])
        return wrapper_for(self._tracker, self._requests, method)

    def _creating(self, name: str, real: Any) -> Wrapper:
        tracker = self._tracker
        method = Method(name, lambda comm, arguments, keywords: real(comm, *arguments, **keywords))
        usual_name = entries.SYNONYMS.get(name, name)

        def create(comm: Any, /, *arguments: Any, **keywords: Any) -> Any:
            parent = None if _is_called_by_pypilot() else tracker.find(comm)
            if parent is None:
                return real(comm, *arguments, **keywords)
            result = tracker.collective(method, (comm, arguments, keywords), None, None, None, 0)
            if child := result[0] if method.returns_request else result:
                # The copy that Idup makes may not be asked anything yet.
                ranks = parent.ranks if usual_name in ("Dup", "Idup") else _ranks_of(child)
                number = hash((parent.number, parent.collectives.total, ranks[0]))
                self._register(child, number, f"{parent.name}.{usual_name}()", ranks)
            return result

        return create

    def _creating_group(self, name: str, real: Any) -> Wrapper:
        def create(comm: Any, /, *arguments: Any, **keywords: Any) -> Any:
            parent = None if _is_called_by_pypilot() else self._tracker.find(comm)
            child = real(comm, *arguments, **keywords)
            if parent and child:
                self.adopt(child, f"{parent.name}.{name}()", parent.number)
            return child

        return create

    def _probing_apart(self, name: str, real: Any) -> Wrapper:
        original = vars(MPI.Message)[name]

        def probe(cls: type, comm: Any, *arguments: Any, **keywords: Any) -> Any:
            self._lose_track(comm)
            return original.__get__(None, cls)(comm, *arguments, **keywords)

        return probe

    def _cancelling(self, name: str, real: Any) -> Wrapper:
        def cancel(request: Any) -> None:
            real(request)
            self._requests.after_cancel(request)

        return cancel

    def _before(self, note: Callable[[Any], None]) -> Callable[[str, Any], Wrapper]:
        def make(_: str, real: Any) -> Wrapper:
            def call(*arguments: Any, **keywords: Any) -> Any:
                if arguments and not _is_called_by_pypilot(
                    note in (self._lose_track, self._give_handle)
                ):
                    note(arguments[0])
                return real(*arguments, **keywords)

            return call

        return make

    def _give_handle(self, comm: Any) -> None:
        """The hub allows for native code that can be seen. A trace needs every message."""
        known = isinstance(comm, MPI.Comm) and self._tracker.communicators.get(handle_of(comm))
        if known and not known.doubt and (self._tracker.tracer or not unseen.has_native_code()):
            self._tracker.lose_track(comm)

    def _lose_track(self, comm: Any) -> None:
        if isinstance(comm, MPI.Comm):
            self._tracker.lose_track(comm)


def _is_called_by_pypilot(matters: bool = True) -> bool:
    """A job may duplicate a communicator before the watch has begun on some of the ranks."""
    caller = sys._getframe(1).f_back
    return matters and caller is not None and is_internal(caller.f_code.co_filename)


def _role_of(name: str) -> int:
    name = name.lower()
    if name.endswith("probe"):
        return entries.RECEIVE if "mprobe" in name else entries.PROBE
    return entries.SYNCHRONOUS_SEND if name.endswith("ssend") else entries.SEND


def _ranks_of(comm: Any) -> tuple[int, ...]:
    group, world = comm.Get_group(), MPI.COMM_WORLD.Get_group()
    ranks = tuple(group.Translate_ranks(None, world))
    group.Free()
    world.Free()
    return ranks


def _set(owner: Any, name: str, value: object) -> None:
    if owner is MPI:
        setattr(owner, name, value)
        return
    # A compiled class refuses `setattr`. Its attributes are the one dict behind the proxy.
    (attributes,) = gc.get_referents(vars(owner))
    attributes[name] = value
    note_change(owner)
