cimport cython


@cython.final
cdef class Call:
    cdef readonly object name, subject, format
    cdef readonly tuple arguments
    cdef public Py_ssize_t size, item, record
    cdef public bint is_collective, is_early, is_poll
    cdef public object sends, expects, completes, received
    cdef public object neighbours, place, result, error
    cdef list _observers, _tokens

    @cython.locals(observer=Observer)
    cpdef Call begin(self)

    @cython.locals(observer=Observer, index=Py_ssize_t)
    cpdef end(self, object error)


cdef class Observer:
    cpdef object begin(self, Call call)
    cpdef end(self, Call call, object token)
