cimport cython

cdef dict _modules
cdef object _pack_float, _unpack_float, _dumps, _loads

cpdef bint is_plain_array(value) except -1

@cython.locals(pickled=bytes)
cpdef tuple pack(value)

@cython.locals(head=bytes, kind=bytes, end=Py_ssize_t)
cpdef unpack(tuple parcel)

@cython.locals(head=bytes, opening=Py_ssize_t)
cpdef size_of(tuple parcel)

cpdef list lengths_of(parts)
cpdef list rooms_of(lengths)
cpdef tuple pack_items(array)
cpdef view_items(tuple parcel, dtype, shape)
cdef Py_ssize_t _label_end(bytes head) except -1
