cimport cython

from pypilot._api.context cimport Context
from pypilot._api.observer cimport Call
from pypilot._format.parcels cimport is_plain_array
from pypilot._protocol.team.background cimport Task
from pypilot._protocol.team.member cimport Member
from pypilot._protocol.team.streams cimport Streams

cdef object _frame_above, _CALLERS_DEPTH


@cython.final
cdef class TeamPort:
    cdef readonly object spec, ranks
    cdef readonly Context context
    cdef readonly Streams streams
    cdef Member _member
    cdef dict _places, _shifts
    cdef object _size

    @cython.locals(given=list, index=Py_ssize_t)
    cpdef list one_share_each(self, shares, call)

    @cython.locals(port=TeamPort)
    cpdef TeamPort part(self, Member member, signature, color, key)

    cpdef require_none_abandoned(self)
    cpdef Member member_for(self, call)

    @cython.locals(place=tuple)
    cpdef bytes place_of(self, frame)

    @cython.locals(call=Call)
    cdef Call _call_of(self, signature, tuple values, bytes place)

    @cython.locals(context=Context, calls_before=cython.longlong)
    cdef object _attend(self, Member member, bytes place, object work, tuple arguments, Call call)


cpdef whole_number(value, role)
