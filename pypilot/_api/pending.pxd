cimport cython

from pypilot._api.context cimport Context
from pypilot._api.observer cimport Call
from pypilot._protocol.team.background cimport Operation


@cython.final
cdef class Pending:
    cdef Context _context
    cdef Operation _operation
    cdef tuple _origin
    cdef object _finish, _early, _port, _result, _error

    @cython.locals(context=Context, call=Call, is_done=bint)
    cdef bint _try_to_finish(self, name, bint waits) except -1

    @cython.locals(context=Context, operation=Operation, is_done=bint)
    cdef bint _attend(self, bint waits) except -1

    cdef _conclude(self, Operation operation)
