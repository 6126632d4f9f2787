cimport cython

from pypilot._api.observer cimport Call

cdef Py_ssize_t RECORD_SIZE, WINDOW_SIZE
cdef object _pack, _LOW_BITS, ANYONE, DETAIL_SITE, LARGEST_TAG, NO_TAG
cdef object AWAITED, EXPECTED, JOINED, RECEIVED, SENT


@cython.final
cdef class Details:
    cdef object _writer
    cdef dict _tags
    cdef bint _has_awaited

    cpdef begin(self, Call call, Py_ssize_t record)

    @cython.locals(begun=Call)
    cpdef end(self, Call call)

    @cython.locals(early=Call)
    cdef _add_awaited(self, Call call)

    @cython.locals(offset=Py_ssize_t)
    cdef _add(self, role, Call call, Py_ssize_t by, peer, tag, size)

    cdef object _code(self, tag)
