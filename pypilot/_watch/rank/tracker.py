"""Notes each call of the program's thread, and then makes it just as the program did.

A send or a collective is entered before the real call, and a receive after it. So whenever the
thread is inside MPI, the logs hold all that it has done. A call that cannot be followed, as from a
second thread, makes its communicator unsure for good.
"""

from typing import Any

from mpi4py import MPI

from pypilot._watch import entries
from pypilot._watch.rank.buffers import Buffers
from pypilot._watch.rank.primitives import Sites
from pypilot._watch.rank.records import Communicator, Method, Operation

_RECEIVE, _PROBE, _COLLECTIVE = entries.RECEIVE, entries.PROBE, entries.COLLECTIVE
_PICKLE, _UNSURE = entries.PICKLE, entries.UNSURE
_OPERATOR_SHIFT, _TYPE_SHIFT = entries.OPERATOR_SHIFT, entries.TYPE_SHIFT
_SHARES_TAG = entries.SHARES_TAG
_ANY_SOURCE, _ANY_TAG, _IN_PLACE = MPI.ANY_SOURCE, MPI.ANY_TAG, MPI.IN_PLACE
_OPERATORS = {id(getattr(MPI, name)): n for n, name in enumerate(entries.OPERATORS) if name}
_OWN_CLASSES = (MPI.Intracomm, MPI.Cartcomm, MPI.Graphcomm, MPI.Distgraphcomm)
# These are taken before they are wrapped.
handle_of = vars(MPI.Comm)["handle"].__get__
request_handle_of = vars(MPI.Request)["handle"].__get__

# Which of a collective's two buffers hold what all members must agree on.
NO_DATA, WHOLE, GATHER, SCATTER, ALLGATHER, ALLTOALL = range(6)
GATHERV, SCATTERV, ALLGATHERV, ALLTOALLV = range(6, 10)
SHAPES = {
    **dict.fromkeys(["bcast", "reduce", "allreduce", "scan", "exscan"], WHOLE),
    **{"gather": GATHER, "scatter": SCATTER, "allgather": ALLGATHER, "alltoall": ALLTOALL},
    **{"gatherv": GATHERV, "scatterv": SCATTERV, "allgatherv": ALLGATHERV, "alltoallv": ALLTOALLV},
}


def _whole(number: Any) -> int:
    """Return a rank or a tag as mpi4py takes it, or else one that no call accepts."""
    if type(number) is not int:
        try:
            number = int(number)
        except (TypeError, ValueError, OverflowError):
            return -1000
    try:
        value: int = number
    except OverflowError:  # It is a C integer in the compiled form.
        return -1000
    return value if value < _SHARES_TAG else -1000


class Tracker:
    def __init__(self) -> None:
        self.sites = Sites()
        self.communicators: dict[int, Communicator] = {}
        self.requests: dict[int, Operation] = {}
        self.tracer: Any = None
        # It is odd while the thread is in a call, which the next three then describe.
        self.serial = 0
        self.method: Method | None = None
        self.site = 0
        self.operations: Any = ()
        # The id of the last exception that a call raised, and that call's communicators.
        self.last_error: tuple[int, list[Communicator]] = (0, [])
        self._buffers = Buffers()
        self._status = MPI.Status()
        self._last_object: Any = None
        self._last: Communicator | None = None
        # Blocking calls use these again and again.
        self._first, self._second = Operation(), Operation()
        self._one, self._both = (self._first,), (self._first, self._second)

    def find(self, comm: Any) -> Communicator | None:
        """Return the record of a communicator, if a call on it can now be followed."""
        site = -1 if self.serial & 1 else self.sites.here()
        if site < 0:
            self.lose_track(comm)
            return None
        self.site = site
        if comm is self._last_object:
            known = self._last
        else:
            known = self.communicators.get(handle_of(comm))
            # An object of the program's own class must not be kept alive.
            if known is not None and type(comm) in _OWN_CLASSES:
                self._last_object, self._last = comm, known
        if known is not None and known.doubt:
            known.doubt = _UNSURE
            return None
        return known

    def lose_track(self, comm: Any) -> None:
        known = self.communicators.get(handle_of(comm))
        if known is not None:
            known.doubt = _UNSURE

    def forget(self, comm: Any) -> None:
        """MPI may give a freed communicator's handle to another."""
        known = self.communicators.pop(handle_of(comm), None)
        self._last_object = self._last = None
        if known is not None:
            known.doubt = _UNSURE if known.receives else known.doubt
            known.is_freed = True

    def send(self, method: Method, comm: Any, data: Any, dest: Any, tag: Any) -> Any:
        known = self.find(comm)
        if known is None:
            return method.real(comm, data, dest, tag)
        send = Operation() if method.returns_request else self._first
        self._note_send(send, method, known, data, dest, tag)
        return self._call(method, (comm, data, dest, tag), send)

    def post(self, method: Method, comm: Any, buffer: Any, source: Any, tag: Any) -> Any:
        known = self.find(comm)
        if known is None:
            return method.real(comm, buffer, source, tag)
        receive = Operation()
        buffer = self._describe_receive(receive, method, known, buffer, source, tag)
        return self._call(method, (comm, buffer, source, tag), receive)

    def receive(
        self, method: Method, comm: Any, buffer: Any, source: Any, tag: Any, status: Any
    ) -> Any:
        known = self.find(comm)
        if known is None:
            return method.real(comm, buffer, source, tag, status)
        buffer = self._describe_receive(self._first, method, known, buffer, source, tag)
        status = self._status_for(self._first, status)
        arguments = (comm, buffer, source, tag, status)
        return self._call_receiving(method, arguments, self._one, self._first, status)

    def probe(self, method: Method, comm: Any, source: Any, tag: Any, status: Any) -> Any:
        """A probe that takes the message away from other calls counts as its receive."""
        known = self.find(comm)
        if known is None:
            return method.real(comm, source, tag, status)
        self._describe_receive(self._first, method, known, None, source, tag)
        status = self._status_for(self._first, status)
        arguments = (comm, source, tag, status)
        return self._call_receiving(method, arguments, self._one, self._first, status)

    def exchange(self, method: Method, arguments: tuple[Any, ...], replaces: bool) -> Any:
        comm, data, dest, send_tag, buffer, source, tag, status = arguments
        known = self.find(comm)
        if known is not None:
            self._note_send(self._first, method, known, data, dest, send_tag)
            buffer = self._describe_receive(self._second, method, known, buffer, source, tag)
            status = self._status_for(self._second, status)
        if replaces:
            arguments = (comm, data, dest, send_tag, source, tag, status)
        else:
            arguments = (comm, data, dest, send_tag, buffer, source, tag, status)
        if known is None:
            return method.real(*arguments)
        return self._call_receiving(method, arguments, self._both, self._second, status)

    def collective(
        self, method: Method, arguments: tuple[Any, ...], sent: Any, got: Any, op: Any, root: Any
    ) -> Any:
        known = self.find(arguments[0])
        if known is None:
            return (method.gated or method).real(*arguments)
        call = Operation() if method.returns_request else self._first
        call.describe(method, known, self.site)
        call.peer = _whole(root)
        if 0 <= call.peer < known.size:
            if method.shape:
                self._read_buffers(call, sent, got)
            word = call.word() | call.peer
            if op is not None:
                operator = _OPERATORS.get(id(op), 0)
                word |= operator << _OPERATOR_SHIFT
            known.collectives.add(word, call.size)
            call.role, call.number = _COLLECTIVE, known.collectives.total
            if method.gated is not None and not known.has_passed_gate:
                method = method.gated
        return self._call(method, arguments, call)

    def _read_buffers(self, call: Operation, sent: Any, got: Any) -> None:
        buffers, shape, members = self._buffers, call.method.shape, call.communicator.size
        is_root = call.peer == call.communicator.member
        is_in_place = sent is None or sent is _IN_PLACE
        if shape == WHOLE:
            buffers.read(got if is_in_place else sent)
        elif shape == SCATTER and not is_root:
            buffers.read(got)
        elif shape == SCATTER or (shape == ALLTOALL and not is_in_place):
            buffers.read_block(sent, members)
        elif (shape == GATHER and not is_root) or (shape == ALLGATHER and not is_in_place):
            buffers.read(sent)
        elif shape < GATHERV:
            buffers.read_block(got, members)
        elif shape == ALLGATHERV:
            shares = buffers.read_shares(got, members)
            call.size = -1 if -1 in shares else sum(shares)
            call.type = buffers.type if call.size else 0
            return
        elif shape == ALLTOALLV:
            self._note_shares(call, got if is_in_place else sent, 0, True)
            self._note_shares(call, got, 1, True)
            return
        else:
            is_incoming = (shape == GATHERV) == is_root
            self._note_shares(call, got if is_incoming else sent, is_incoming, is_root)
            return
        call.type, call.size = buffers.type, buffers.size

    def _note_shares(self, call: Operation, spec: Any, is_incoming: int, has_all: bool) -> None:
        """In a `v` form each pair of members must agree, as they must about a message."""
        known, buffers, word = call.communicator, self._buffers, call.word()
        if not has_all:
            buffers.read(spec)
            word |= buffers.type << _TYPE_SHIFT
            known.stream(call.peer, _SHARES_TAG, is_incoming).add(word, buffers.size)
            return
        for peer, size in enumerate(buffers.read_shares(spec, known.size)):
            if peer != known.member:
                typed = word | buffers.type << _TYPE_SHIFT if size > 0 else word
                known.stream(peer, _SHARES_TAG, is_incoming).add(typed, size)

    def _note_send(
        self, send: Operation, method: Method, known: Communicator, data: Any, dest: Any, tag: Any
    ) -> None:
        send.describe(method, known, self.site)
        send.peer, send.tag = _whole(dest), _whole(tag)
        if 0 <= send.peer < known.size and send.tag >= 0:
            if method.is_pickled:
                send.type = _PICKLE
            else:
                self._buffers.read(data)
                send.type, send.size = self._buffers.type, self._buffers.size
            log = known.stream(send.peer, send.tag, 0)
            log.add(send.word(), -1)
            send.role, send.log, send.number = method.role, log, log.total

    def _describe_receive(
        self, call: Operation, method: Method, known: Communicator, into: Any, source: Any, tag: Any
    ) -> Any:
        """Return what the real call is to receive into."""
        call.describe(method, known, self.site)
        peer, label = _whole(source), _whole(tag)
        if (peer == _ANY_SOURCE or 0 <= peer < known.size) and (label == _ANY_TAG or label >= 0):
            call.role = _PROBE if method.role == _PROBE else _RECEIVE
            call.peer = -1 if peer == _ANY_SOURCE else peer
            call.tag = -1 if label == _ANY_TAG else label
            if into is not None and not method.is_pickled:
                self._buffers.read(into)
                call.type, call.size = self._buffers.type, self._buffers.size
                return self._buffers.for_receiving(into)
        return into

    def _status_for(self, receive: Operation, status: Any) -> Any:
        if status is None and self.needs_status(receive):
            return self._status
        return status

    def needs_status(self, call: Operation) -> bool:
        return call.role == _RECEIVE and (call.peer < 0 or call.tag < 0 or self.tracer is not None)

    def _call(self, method: Method, arguments: tuple[Any, ...], call: Operation) -> Any:
        self.enter(method, (call,) if method.returns_request else self._one)
        try:
            result = method.followed(*arguments)
        except BaseException as error:
            self.fail(error)
            raise
        if method.returns_request:
            self._open(call, result[1] if type(result) is tuple else result)
        self.leave(True)
        return result

    def _call_receiving(
        self, method: Method, arguments: Any, operations: Any, receive: Operation, status: Any
    ) -> Any:
        self.enter(method, operations)
        try:
            result = method.followed(*arguments)
        except BaseException as error:
            if is_truncation(error):
                self.complete(receive, status)
            self.fail(error)
            raise
        has_found = not method.is_poll or (result is not None and result is not False)
        if has_found:
            self.complete(receive, status)
        self.leave(has_found)
        return result

    def _open(self, call: Operation, request: Any) -> None:
        handle = request_handle_of(request)
        earlier = self.requests.get(handle)
        if earlier is not None and earlier.role == _RECEIVE:  # It has ended unseen.
            earlier.communicator.doubt = _UNSURE
        self.requests[handle] = call
        if call.role == _RECEIVE:
            call.communicator.post(call)

    def enter(self, method: Method, operations: Any) -> None:
        self.method, self.operations = method, operations
        if self.tracer is not None:
            self.tracer.begin(method, operations)
        self.serial += 1

    def complete(self, call: Operation, status: Any) -> None:
        # From here on, the logs no longer stand as they did during the wait.
        self.serial += 2
        if call.role == _RECEIVE:
            source = status.Get_source() if call.peer < 0 else call.peer
            tag = status.Get_tag() if call.tag < 0 else call.tag
            call.communicator.note_received(call, source, tag)
        if self.tracer is not None:
            self.tracer.complete(call, status)

    def leave(self, has_found: bool) -> None:
        self.serial += 1
        if self.tracer is not None:
            self.tracer.end(has_found, None)

    def fail(self, error: BaseException) -> None:
        """It is not known how much of the call has taken place."""
        self.serial += 1
        known = [call.communicator for call in self.operations if call is not None]
        self.last_error = id(error), known
        for communicator in known:
            communicator.doubt = max(communicator.doubt, entries.RAISED)
        if self.tracer is not None:
            self.tracer.end(False, error)


def is_truncation(error: BaseException) -> bool:
    """Return whether a message was received, but did not fit."""
    return isinstance(error, MPI.Exception) and error.Get_error_class() == MPI.ERR_TRUNCATE
