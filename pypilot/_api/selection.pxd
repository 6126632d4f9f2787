cimport cython

from pypilot._api.context cimport Context
from pypilot._api.observer cimport Call
from pypilot._protocol.ends cimport Inlet
from pypilot._protocol.node cimport Node

cdef int _QUICK_LOOKS


@cython.final
cdef class Selection:
    cdef Context _context
    cdef object _spec
    cdef list _inlets
    cdef Py_ssize_t _next

    @cython.locals(context=Context)
    cpdef object select(self, object timeout)

    @cython.locals(inlet=Inlet, count=Py_ssize_t, step=Py_ssize_t)
    cpdef Py_ssize_t first_ready(self) except -2

    @cython.locals(context=Context, node=Node, looks=int, index=Py_ssize_t)
    cdef object _select(self, object timeout)
