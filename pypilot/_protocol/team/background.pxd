cimport cython

from pypilot._format.combiners cimport Combiner
from pypilot._format.parcels cimport announced, announcement_of, copied
from pypilot._format.raw_bytes cimport count_in, cut, joined, packed_count
from pypilot._protocol.node cimport Node
from pypilot._protocol.team.butterfly cimport Step
from pypilot._protocol.team.member cimport Link, Member

cdef int SMALL, LARGE, KIND_BITS, RANK_BITS, _PATIENT_POLLS
cdef tuple NOTHING


cdef class Operation:
    cdef readonly object value

    cpdef bint is_done(self) except -1
    cpdef wait(self, tuple origin)


cdef class Task(Operation):
    cdef Member _member
    cdef object _signature
    cdef bint _is_done
    cdef long long _number, _channel
    cdef tuple _key
    cdef bytes _opening, _place
    cdef list _missing, _transfers

    cdef start(self, Member member, signature)

    @cython.locals(node=Node, was_committed=bint)
    cpdef advance(self)

    cdef bint _go_on(self) except -1
    cpdef bint is_done(self) except -1

    @cython.locals(node=Node, polls=int)
    cpdef wait(self, tuple origin)

    @cython.locals(link=Link, node=Node, kind=int, head=bytes)
    cdef Link _post(self, partner, tuple parcel)

    @cython.locals(place=Py_ssize_t, kind=int, content=bytes)
    cdef tuple _take(self, Link link)

    cdef _end_round(self)


cpdef begin(Member member, signature, Task task, size)


cdef class Swaps(Task):
    cdef object _rounds
    cdef list _links, _taken

    @cython.locals(place=Py_ssize_t, link=Link)
    cdef bint _go_on(self) except -1


cdef class Reduction(Task):
    cdef Combiner _combiner
    cdef Py_ssize_t _steps_taken

    @cython.locals(
        steps=list, combiner=Combiner, count=Py_ssize_t, last=Py_ssize_t, step=Step, parcel=tuple
    )
    cdef bint _go_on(self) except -1
