cimport cython

from pypilot._format.layout cimport buffers_for
from pypilot._format.raw_bytes cimport packed_count
from pypilot._protocol.node cimport End, Node

cdef int SMALL, LARGE, CLOSE, CREDIT, GO, KIND_BITS, WINDOW, CREDIT_BATCH


cdef class ChannelEnd(End):
    cdef readonly Node node
    cdef readonly bint closed
    cdef public object lane
    cdef readonly long long go_aheads_sent, go_aheads_received
    cdef long long _go_aheads_used

    cdef signal(self, int kind, long long count)


@cython.final
cdef class Outlet(ChannelEnd):
    cdef readonly long long sent, taken
    cdef list _bulk
    cdef bint _has_own_lane

    @cython.locals(kind=int)
    cpdef object begin(self, tuple message)

    @cython.locals(kind=int)
    cpdef write(self, tuple message, tuple site)

    @cython.locals(node=Node)
    cpdef post(self, int kind, tuple message, tuple site)

    cpdef bint look_for_credit(self) except -1


@cython.locals(outlet=Outlet)
cpdef await_readers(object outlets, tuple site)


@cython.final
cdef class Inlet(ChannelEnd):
    cdef readonly list queue
    cdef public tuple held
    cdef readonly long long taken
    cdef long long _credited, _mind_credit_at
    cdef int _polls

    @cython.locals(node=Node, polls=int, handed_out=cython.longlong)
    cpdef bint look_for_news(self) except -1

    cpdef bint await_news(self, tuple site, object deadline) except -1

    @cython.locals(kind=int)
    cpdef object take(self)

    @cython.locals(node=Node)
    cdef object _take_large(self, object separate)

    cpdef object take_into(self, object buffers)
    cpdef hold_next(self)
    cdef _mind_credit(self)
