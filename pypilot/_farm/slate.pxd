cimport cython


@cython.final
cdef class Slate:
    cdef readonly object marks
    cdef object _data, _ends

    @cython.locals(data=bytes, start=Py_ssize_t, end=Py_ssize_t)
    cpdef bint add(self, Py_ssize_t place, outcome) except -1
