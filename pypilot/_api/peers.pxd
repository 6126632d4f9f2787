cimport cython

from pypilot._api.context cimport Context
from pypilot._api.observer cimport Call
from pypilot._api.pending cimport Pending
from pypilot._api.team_port cimport TeamPort
from pypilot._format.out_arrays cimport fill, require_array
from pypilot._format.parcels cimport pack, size_of, unpack
from pypilot._protocol.team.member cimport Member
from pypilot._protocol.team.streams cimport Source, Streams

cdef object _frame_above, _CALLERS_DEPTH, ANYONE, IN_PLACE


cdef class Peers:
    cdef readonly TeamPort _port

    @cython.locals(context=Context, streams=Streams)
    cdef bint _look(self, tuple key, rank) except -1

    @cython.locals(call=Call)
    cdef Call _call(self, name, tuple arguments, sender, tag)

    @cython.locals(port=TeamPort, member=Member, parcel=tuple, call=Call)
    cdef _send(self, str name, x, to, tag, bytes place)

    @cython.locals(port=TeamPort, context=Context)
    cdef _post(self, str name, Member member, rank, tag, tuple parcel, bytes place, Call call)

    cdef tuple _receive(self, name, Member member, rank, tag, timeout, out)

    @cython.locals(context=Context, streams=Streams, source=Source, parcel=tuple)
    cdef tuple _take(self, name, Member member, rank, tag, timeout, out, Call call)


cpdef dict checked_receivers(Member member, values)
cdef rank_at(Member member, index, role)
cdef checked_index(Member member, index, role)
cdef checked_tag(tag)
