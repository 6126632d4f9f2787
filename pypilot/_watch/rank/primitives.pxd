cimport cython
from libc.stdint cimport int64_t


@cython.final
cdef class Log:
    cdef int64_t* _words
    cdef Py_ssize_t _length, _capacity
    cdef readonly int64_t total

    cdef int add(self, int64_t word, int64_t size) except -1
    cpdef bint is_empty(self) noexcept


cdef struct Recent:
    void* code
    int instruction
    int number


@cython.final
cdef class Sites:
    cdef public unsigned long thread
    cdef readonly list known
    cdef dict _numbers
    cdef Recent _recent[256]

    cdef int here(self) except -2
