cimport cython

from pypilot._format.raw_bytes cimport cut, number_at

cdef Py_ssize_t _COUNTS_SIZE
cdef object _empty

cpdef tuple join(bytes key, object parts, object size, bytes note)

@cython.locals(at=Py_ssize_t, length=Py_ssize_t, lengths=list, parts=list)
cpdef list split(bytes content, object separate)

@cython.locals(at=Py_ssize_t, lengths=list)
cpdef list buffers_for(bytes content)

@cython.locals(count=Py_ssize_t, part=Py_ssize_t)
cdef list _lengths_at(bytes content, Py_ssize_t at)

cpdef object new_buffer(object length)
