cimport cython

from pypilot._format.combiners cimport Combiner
from pypilot._format.parcels cimport announced, announcement_of, copied
from pypilot._format.raw_bytes cimport cut, joined, packed_count
from pypilot._protocol.node cimport Node
from pypilot._protocol.team.member cimport Link, Member

cdef int SMALL, LARGE, KIND_BITS, _PATIENT_POLLS
cdef tuple NOTHING


cdef class Operation:
    cdef readonly object value

    cpdef bint is_done(self) except -1
    cpdef wait(self, tuple origin)


cdef class Task(Operation):
    cdef Member _member
    cdef object _signature, _rounds
    cdef long long _number, _channel
    cdef tuple _key
    cdef bytes _opening, _place
    cdef list _links, _taken

    cpdef bint is_done(self) except -1

    @cython.locals(member=Member, node=Node, polls=int)
    cpdef wait(self, tuple origin)

    @cython.locals(node=Node, was_committed=bint)
    cpdef advance(self)

    @cython.locals(is_whole=bint, place=Py_ssize_t, link=Link)
    cdef bint _take_all(self) except -1

    @cython.locals(partners=list, parcels=list, place=Py_ssize_t, link=Link)
    cdef _next_round(self, taken)

    cdef _post(self, Link link, tuple parcel)

    @cython.locals(node=Node)
    cdef _send(self, Link link, int kind, bytes content)

    @cython.locals(
        arrivals=list, number=bytes, first=Py_ssize_t, last=Py_ssize_t, kind=int, content=bytes
    )
    cdef tuple _take(self, Link link)
