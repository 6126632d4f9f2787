cimport cython

from pypilot._protocol.ends cimport ChannelEnd, Inlet, Outlet
from pypilot._protocol.node cimport Node

cdef int ASK, INQUIRE, WITHDRAW, LOOK, OFFER, NOTHING, NUMBER, DISCARD, QUEUE, _VERB_BITS


cdef class _QueueEnd(ChannelEnd):
    cdef tell(self, int verb, long long number)


cdef class QueueWriterEnd(_QueueEnd)


@cython.final
cdef class QueueStore:
    cdef readonly Node node
    cdef readonly object held
    cdef readonly bint closed, has_discarded
    cdef readonly list ends
    cdef object _last_site, _line
    cdef bint _numbers_items
    cdef long long _offers, _handed_out

    cpdef add(self, tuple message)

    @cython.locals(end=QueueWriterEnd)
    cpdef object discard(self)

    @cython.locals(had_offer=bint)
    cdef answer(self, QueueWriterEnd end, int verb)

    @cython.locals(end=QueueWriterEnd)
    cdef _serve(self)

    cdef _hand_to(self, QueueWriterEnd end)

    @cython.locals(end=QueueWriterEnd)
    cdef _close_if_empty(self)

    cpdef await_space(self, Py_ssize_t most_held, tuple site)


@cython.final
cdef class QueueWriterEnd(_QueueEnd):
    cdef readonly Outlet outlet
    cdef long long serial
    cdef bint is_in_line, is_firm, has_offer
    cdef readonly QueueStore store

    @cython.locals(node=Node, serial=cython.longlong, was_committed=bint)
    cdef _hear_request(self, long long count)


@cython.final
cdef class QueueReaderEnd(_QueueEnd):
    cdef readonly Inlet inlet
    cdef readonly long long item
    cdef readonly bint has_discarded
    cdef long long _asked, _serial, _question, _answered, _offered

    @cython.locals(inlet=Inlet)
    cpdef bint await_item(self, tuple site, object deadline) except -1

    cdef _request(self, int verb)
