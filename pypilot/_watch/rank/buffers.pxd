cimport cython
from libc.stdint cimport int64_t

cdef tuple _UNKNOWN, _PLAIN_BUFFERS
cdef bint _RECEIVES_BYTES
cdef object _BYTE
cdef int64_t _MOST_COUNTED


@cython.final
cdef class Buffers:
    cdef readonly int64_t type, size
    cdef int64_t _item_size
    cdef bint _is_counted
    cdef object _ndarray, _dtype
    cdef tuple _of_dtype
    cdef dict _items

    @cython.locals(amounts=Py_ssize_t)
    cpdef read(self, spec)
    cpdef for_receiving(self, spec)
    cpdef read_block(self, spec, int64_t members)
    @cython.locals(amounts=Py_ssize_t)
    cpdef list read_shares(self, spec, Py_ssize_t members)
    cdef Py_ssize_t _read_type(self, spec) except -1
    cdef _read_buffer(self, buffer)
    cdef bint _is_array(self, buffer) except -1
    cdef _count(self, count)
    cdef int64_t _bytes_of(self, count) except -2
    cdef tuple _item(self, datatype)
