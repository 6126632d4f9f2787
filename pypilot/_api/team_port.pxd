cimport cython

from pypilot._api.context cimport Context
from pypilot._api.observer cimport Call
from pypilot._protocol.team.member cimport Member

cdef object _frame_above, _CALLERS_DEPTH


@cython.final
cdef class TeamPort:
    cdef readonly object spec, ranks
    cdef Context _context
    cdef Member _member
    cdef dict _places

    @cython.locals(context=Context, calls_before=cython.longlong)
    cdef object _attend(self, Member member, bytes place, object work, tuple arguments, Call call)
