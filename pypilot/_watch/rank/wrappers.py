"""Makes the functions that stand in for mpi4py's methods, with the same names for arguments."""

from collections.abc import Callable
from typing import Any

from mpi4py import MPI

from pypilot._watch.entries import family, has_root
from pypilot._watch.rank.records import Method
from pypilot._watch.rank.requests import Requests
from pypilot._watch.rank.tracker import Tracker

Wrapper = Callable[..., Any]
_SOURCE, _TAG, _SUM = MPI.ANY_SOURCE, MPI.ANY_TAG, MPI.SUM


def sending(tracker: Tracker, method: Method) -> Wrapper:
    def upper(self: Any, buf: Any, dest: int, tag: int = 0) -> Any:
        return tracker.send(method, self, buf, dest, tag)

    def lower(self: Any, obj: Any, dest: int, tag: int = 0) -> Any:
        return tracker.send(method, self, obj, dest, tag)

    return lower if method.is_pickled else upper


def receiving(tracker: Tracker, method: Method) -> Wrapper:
    def upper(
        self: Any, buf: Any, source: int = _SOURCE, tag: int = _TAG, status: Any = None
    ) -> Any:
        return tracker.receive(method, self, buf, source, tag, status)

    def lower(
        self: Any, buf: Any = None, source: int = _SOURCE, tag: int = _TAG, status: Any = None
    ) -> Any:
        return tracker.receive(method, self, buf, source, tag, status)

    def upper_early(self: Any, buf: Any, source: int = _SOURCE, tag: int = _TAG) -> Any:
        return tracker.post(method, self, buf, source, tag)

    def lower_early(self: Any, buf: Any = None, source: int = _SOURCE, tag: int = _TAG) -> Any:
        return tracker.post(method, self, buf, source, tag)

    if method.returns_request:
        return lower_early if method.is_pickled else upper_early
    return lower if method.is_pickled else upper


def probing(tracker: Tracker, method: Method) -> Wrapper:
    def probe(self: Any, source: int = _SOURCE, tag: int = _TAG, status: Any = None) -> Any:
        return tracker.probe(method, self, source, tag, status)

    return probe


def exchanging(tracker: Tracker, method: Method) -> Wrapper:
    def upper(
        self: Any,
        sendbuf: Any,
        dest: int,
        sendtag: int = 0,
        recvbuf: Any = None,
        source: int = _SOURCE,
        recvtag: int = _TAG,
        status: Any = None,
    ) -> Any:
        arguments = (self, sendbuf, dest, sendtag, recvbuf, source, recvtag, status)
        return tracker.exchange(method, arguments, False)

    def lower(
        self: Any,
        sendobj: Any,
        dest: int,
        sendtag: int = 0,
        recvbuf: Any = None,
        source: int = _SOURCE,
        recvtag: int = _TAG,
        status: Any = None,
    ) -> Any:
        arguments = (self, sendobj, dest, sendtag, recvbuf, source, recvtag, status)
        return tracker.exchange(method, arguments, False)

    def replacing(
        self: Any,
        buf: Any,
        dest: int,
        sendtag: int = 0,
        source: int = _SOURCE,
        recvtag: int = _TAG,
        status: Any = None,
    ) -> Any:
        arguments = (self, buf, dest, sendtag, buf, source, recvtag, status)
        return tracker.exchange(method, arguments, True)

    forms: dict[str, Wrapper] = {
        "Sendrecv": upper,
        "sendrecv": lower,
        "Sendrecv_replace": replacing,
    }
    return forms[method.name]


def on_buffers(tracker: Tracker, method: Method) -> Wrapper:
    def barrier(self: Any) -> Any:
        return tracker.collective(method, (self,), None, None, None, 0)

    def bcast(self: Any, buf: Any, root: int = 0) -> Any:
        return tracker.collective(method, (self, buf, root), buf, buf, None, root)

    def rooted(self: Any, sendbuf: Any, recvbuf: Any, root: int = 0) -> Any:
        arguments = (self, sendbuf, recvbuf, root)
        return tracker.collective(method, arguments, sendbuf, recvbuf, None, root)

    def for_all(self: Any, sendbuf: Any, recvbuf: Any) -> Any:
        return tracker.collective(method, (self, sendbuf, recvbuf), sendbuf, recvbuf, None, 0)

    def reduce(self: Any, sendbuf: Any, recvbuf: Any, op: Any = _SUM, root: int = 0) -> Any:
        arguments = (self, sendbuf, recvbuf, op, root)
        return tracker.collective(method, arguments, sendbuf, recvbuf, op, root)

    def combining(self: Any, sendbuf: Any, recvbuf: Any, op: Any = _SUM) -> Any:
        return tracker.collective(method, (self, sendbuf, recvbuf, op), sendbuf, recvbuf, op, 0)

    def reduce_scatter(
        self: Any, sendbuf: Any, recvbuf: Any, recvcounts: Any = None, op: Any = _SUM
    ) -> Any:
        arguments = (self, sendbuf, recvbuf, recvcounts, op)
        return tracker.collective(method, arguments, sendbuf, recvbuf, op, 0)

    special: dict[str, Wrapper] = {
        "barrier": barrier,
        "bcast": bcast,
        "reduce": reduce,
        "reduce_scatter": reduce_scatter,
        **dict.fromkeys(["allreduce", "scan", "exscan", "reduce_scatter_block"], combining),
    }
    return special.get(family(method.name), rooted if has_root(method.name) else for_all)


def on_objects(tracker: Tracker, method: Method) -> Wrapper:
    def bcast(self: Any, obj: Any, root: int = 0) -> Any:
        return tracker.collective(method, (self, obj, root), None, None, None, root)

    def rooted(self: Any, sendobj: Any, root: int = 0) -> Any:
        return tracker.collective(method, (self, sendobj, root), None, None, None, root)

    def for_all(self: Any, sendobj: Any) -> Any:
        return tracker.collective(method, (self, sendobj), None, None, None, 0)

    def reduce(self: Any, sendobj: Any, op: Any = _SUM, root: int = 0) -> Any:
        return tracker.collective(method, (self, sendobj, op, root), None, None, op, root)

    def combining(self: Any, sendobj: Any, op: Any = _SUM) -> Any:
        return tracker.collective(method, (self, sendobj, op), None, None, op, 0)

    special: dict[str, Wrapper] = {"bcast": bcast, "reduce": reduce}
    special |= dict.fromkeys(["allreduce", "scan", "exscan"], combining)
    return special.get(method.name, rooted if has_root(method.name) else for_all)


def finishing(waits: Requests, method: Method) -> Wrapper:
    def one(self: Any, status: Any = None) -> Any:
        return waits.finish(method, self, status)

    def any_one(cls: type, requests: Any, status: Any = None) -> Any:
        return waits.finish(method, requests, status)

    def several(cls: type, requests: Any, statuses: Any = None) -> Any:
        return waits.finish(method, requests, statuses)

    forms: dict[str, Wrapper] = {"": one, "any": any_one, "some": several, "all": several}
    return forms[method.name[4:]]


def wrapper_for(tracker: Tracker, waits: Requests, method: Method) -> Wrapper:
    name = method.name.lower()
    if name.startswith(("wait", "test")):
        return finishing(waits, method)
    if name.startswith("sendrecv"):
        return exchanging(tracker, method)
    if name.endswith("send"):
        return sending(tracker, method)
    if name.endswith("recv"):
        return receiving(tracker, method)
    if name.endswith("probe"):
        return probing(tracker, method)
    if method.is_pickled and name != "barrier":
        return on_objects(tracker, method)
    return on_buffers(tracker, method)
