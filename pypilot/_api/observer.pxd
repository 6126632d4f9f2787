cimport cython


@cython.final
cdef class Call:
    cdef readonly object name, subject, format
    cdef readonly tuple arguments
    cdef public Py_ssize_t size
    cdef public object result, error
    cdef list _observers, _tokens
