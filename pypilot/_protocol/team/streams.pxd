cimport cython

from pypilot._format.parcels cimport announced, announcement_of, copied, parts_within
from pypilot._format.raw_bytes cimport cut, joined
from pypilot._protocol.ends cimport Inlet, Outlet
from pypilot._protocol.node cimport Node
from pypilot._protocol.team.background cimport Operation
from pypilot._protocol.team.member cimport Member

cdef int SMALL, SMALL_LIMIT, _QUICK_LOOKS, _PATIENT_POLLS


@cython.final
cdef class Source:
    cdef readonly tuple key
    cdef readonly object rank, team
    cdef readonly Inlet inlet
    cdef readonly list held

    cpdef bint is_ready(self) except -1


cdef class Sending(Operation):
    cdef Outlet _outlet
    cdef long long _mark

    cpdef bint is_done(self) except -1

    @cython.locals(outlet=Outlet)
    cpdef wait(self, tuple origin)


@cython.final
cdef class Streams:
    cdef Node _node
    cdef dict _outlets, _sources, _by_channel, _sent_before
    cdef object _opened, _offers, _first_lane, _search_at
    cdef list _free_lanes

    @cython.locals(outlet=Outlet)
    cpdef send(self, Member member, rank, tag, tuple parcel)

    @cython.locals(outlet=Outlet)
    cpdef tuple begin_send(self, Member member, rank, tag, tuple parcel)

    @cython.locals(size=Py_ssize_t)
    cdef tuple _message(self, Member member, tuple parcel)

    @cython.locals(outlet=Outlet, node=Node)
    cdef tuple _outlet_to(self, Member member, rank, tag)

    @cython.locals(outlet=Outlet, node=Node)
    cdef _close_idle(self)

    @cython.locals(source=Source, inlet=Inlet)
    cpdef Inlet open(self, channel, bytes content)

    @cython.locals(source=Source)
    cpdef close(self, Inlet inlet)

    @cython.locals(sources=dict)
    cdef Source _source(self, tuple key, rank, team)

    cdef _tidy(self, Source source)

    @cython.locals(sources=dict, source=Source)
    cpdef Source ready(self, tuple key, rank)

    @cython.locals(node=Node, looks=int, misses=int, source=Source)
    cpdef Source look_for(self, tuple key, rank)

    @cython.locals(inlet=Inlet, kind=int, content=bytes, parcel=tuple)
    cpdef tuple take(self, Source source, out)

    @cython.locals(sources=dict)
    cpdef send_to_the_back(self, Source source)
