cimport cython


cdef enum Form:
    OTHER, SIGNED, UNSIGNED, DOUBLE, TRUTH, TEXT, OBJECT, FLAT, SHAPED


cdef struct Slot:
    Form form
    Py_ssize_t width  # of a number, or of an array's item
    Py_ssize_t items  # in a flat array
    Py_ssize_t part_count
    bint is_alone  # whether it is an array, and the only term


@cython.final
cdef class Codec:
    cdef readonly tuple fields
    cdef readonly Py_ssize_t count
    cdef readonly object note
    cdef bytes _key, _packed_note
    cdef Slot *_slots
    cdef tuple _expected  # for each field, its array's dtype or its object's class
    cdef Py_ssize_t _part_count
    cdef object __weakref__

    cpdef tuple encode(self, tuple values)
    cpdef bint accepts(self, bytes content) except -1
    cpdef Py_ssize_t size_of(self, bytes content) except? -1
    cpdef bint is_plain_out(self, object out) except -1
    cpdef list fill(self, bytes content, object out)
    cpdef object decode(self, bytes content, object separate)
    cdef tuple _encode_the_rest(self, tuple values, Py_ssize_t first, list parts, object size)
    cdef object _decode_field(self, Py_ssize_t index, const char **parts, Py_ssize_t *lengths)
