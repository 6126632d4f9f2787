cimport cython

from pypilot._format.parcels cimport announced, announcement_of
from pypilot._format.raw_bytes cimport cut, joined, packed_count
from pypilot._format.combiners cimport Combiner
from pypilot._protocol.node cimport End, Node
from pypilot._protocol.team.butterfly cimport Butterfly, Step

cdef int SMALL, LARGE, REFUSAL, KIND_BITS, _PATIENT_POLLS
cdef tuple NOTHING


@cython.final
cdef class Link(End):
    cdef readonly Member member
    cdef readonly int index
    cdef public long long sent, taken, heard_in


@cython.final
cdef class Member:
    cdef readonly Node node
    cdef readonly Butterfly butterfly
    cdef readonly object number, ranks, counter, subject, name_of
    cdef public object given
    cdef readonly int index, size
    cdef readonly long long calls
    cdef public bytes place
    cdef object _signature
    cdef long long _channel
    cdef bytes _opening
    cdef str _refusal
    cdef bint _is_moving
    cdef dict _links, _links_ahead
    cdef list _partners

    @cython.locals(link=Link)
    cpdef Link link_to(self, object index)

    @cython.locals(link=Link)
    cpdef Link link_ahead_to(self, object index)

    cpdef begin(self, object signature, object given)
    cpdef end(self)

    @cython.locals(link=Link)
    cpdef require_agreement(self)

    @cython.locals(link=Link)
    cpdef tuple swap(self, object partner, tuple parcel)

    @cython.locals(link=Link, links=list, place=Py_ssize_t)
    cpdef list swap_with_all(self, list partners, list parcels, list buffers=*)

    @cython.locals(parcel=tuple, step=Step)
    cpdef object fold(self, object total, Combiner combiner)

    @cython.locals(link=Link)
    cpdef meet(self)

    cpdef start_sending(self, object parts, object index)
    cpdef start_receiving(self, object buffers, object index)
    cdef _start(self, object transfer, object parts, object index)
    cpdef finish_moving(self)

    @cython.locals(kind=int, head=bytes)
    cdef _post(self, Link link, tuple parcel)

    @cython.locals(kind=int, content=bytes, taken=tuple)
    cdef tuple _take(self, Link link, tuple posted, object buffer)

    @cython.locals(node=Node, polls=int)
    cdef bint _look_for(self, Link link) except -1
