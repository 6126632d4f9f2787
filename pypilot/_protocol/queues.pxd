cimport cython

from pypilot._protocol.ends cimport ChannelEnd, Inlet, Outlet
from pypilot._protocol.node cimport Node

cdef int ASK, INQUIRE, WITHDRAW, LOOK, OFFER, NOTHING, NUMBER, DISCARD, QUEUE, _VERB_BITS


cdef class _Talker(ChannelEnd):
    cdef tell(self, int verb, long long number)


cdef class Tap(_Talker)


@cython.final
cdef class Stock:
    cdef readonly Node node
    cdef readonly object held
    cdef readonly bint closed, has_discarded
    cdef readonly list taps
    cdef object _last_site, _line
    cdef bint _numbers_items
    cdef long long _offers, _handed_out

    cpdef add(self, tuple message)

    @cython.locals(tap=Tap)
    cpdef object discard(self)

    @cython.locals(had_offer=bint)
    cdef answer(self, Tap tap, int verb)

    @cython.locals(tap=Tap)
    cdef _serve(self)

    cdef _hand_to(self, Tap tap)

    @cython.locals(tap=Tap)
    cdef _close_if_empty(self)

    cpdef await_room(self, Py_ssize_t most_held, tuple site)


@cython.final
cdef class Tap(_Talker):
    cdef readonly Outlet outlet
    cdef long long serial
    cdef bint is_in_line, is_firm, has_offer
    cdef readonly Stock stock

    @cython.locals(node=Node, serial=cython.longlong, was_committed=bint)
    cdef _hear_request(self, long long count)


@cython.final
cdef class Asker(_Talker):
    cdef readonly Inlet inlet
    cdef readonly long long item
    cdef readonly bint has_discarded
    cdef long long _asked, _serial, _question, _answered, _offered

    @cython.locals(inlet=Inlet)
    cpdef bint await_item(self, tuple site, object deadline) except -1

    cdef _request(self, int verb)
