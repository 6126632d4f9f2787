cimport cython

from pypilot._format.layout cimport new_buffer

cdef Py_ssize_t _SMALLEST

@cython.locals(step=Py_ssize_t, capacity=Py_ssize_t)
cpdef reused_buffer(Py_ssize_t length)
