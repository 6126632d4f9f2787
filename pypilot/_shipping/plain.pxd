cimport cython

cdef Py_ssize_t _MOST_BYTES, _ITEM_BYTES


@cython.final
cdef class Copier:
    cdef Py_ssize_t _bytes_left
    cdef list _seen
    cdef readonly Py_ssize_t rows_size

    cpdef copy(self, value)
    cpdef Py_ssize_t size(self) noexcept
    cpdef copy_rows(self, source, list rows, double until)
    cdef _copy(self, value)
    cdef bint _is_new(self, value) except -1

    @cython.locals(changed=list, place=Py_ssize_t)
    cdef tuple _copy_tuple(self, tuple items)

    @cython.locals(result=list)
    cdef list _copy_list(self, list items)

    @cython.locals(result=dict)
    cdef dict _copy_dict(self, dict items)
