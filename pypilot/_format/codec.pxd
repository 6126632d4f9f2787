cimport cython


cdef enum Form:
    OTHER, SIGNED, UNSIGNED, DOUBLE, TEXT, OBJECT, FLAT, SHAPED


cdef struct Slot:
    Form form
    Py_ssize_t width  # of a number, or of an array's item
    Py_ssize_t items  # in a flat array
    Py_ssize_t part_count


@cython.final
cdef class Codec:
    cdef readonly tuple fields
    cdef readonly Py_ssize_t count
    cdef readonly object note
    cdef bytes _key, _packed_note
    cdef Slot *_slots
    cdef tuple _dtypes
    cdef bytes _blank
    cdef Py_ssize_t _numbers_at
    cdef object _numbers_size
    cdef object __weakref__

    cpdef tuple encode(self, tuple values)
    cpdef bint accepts(self, bytes content) except -1
    cpdef object decode(self, bytes content, object separate)
    cdef bytes _fill_blank(self, tuple values)
    cdef Py_ssize_t _add_parts(self, Py_ssize_t index, object value, list parts) except -1
    cdef object _decode_field(self, Py_ssize_t index, const char **parts, Py_ssize_t *lengths)
