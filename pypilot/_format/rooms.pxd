cimport cython

from pypilot._format.layout cimport room_of

cdef Py_ssize_t _SMALLEST

@cython.locals(step=Py_ssize_t, capacity=Py_ssize_t)
cpdef reused_room(Py_ssize_t length)
