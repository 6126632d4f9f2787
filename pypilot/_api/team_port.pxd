cimport cython

from pypilot._api.context cimport Context
from pypilot._api.observer cimport Call
from pypilot._format.parcels cimport is_plain_array
from pypilot._protocol.team.member cimport Member

cdef object _frame_above, _CALLERS_DEPTH


@cython.final
cdef class TeamPort:
    cdef readonly object spec, ranks
    cdef readonly Context context
    cdef Member _member
    cdef dict _places, _shifts
    cdef object _size

    @cython.locals(given=list, index=Py_ssize_t)
    cpdef list one_share_each(self, shares, call)

    @cython.locals(port=TeamPort)
    cpdef TeamPort part(self, Member member, signature, color, key)

    @cython.locals(context=Context, calls_before=cython.longlong)
    cdef object _attend(self, Member member, bytes place, object work, tuple arguments, Call call)


cpdef whole_number(value, role)
