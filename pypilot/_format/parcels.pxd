cimport cython

from pypilot._format.raw_bytes cimport copy_bytes, cut, fill_items, with_items
from pypilot._format.tensors cimport is_tensor, pickled_with
from pypilot._format.rooms cimport reused_room

cdef int _ARRAY, _A_FLOAT, _PICKLE, _LONG_PICKLE, _LISTS
cdef Py_ssize_t SMALL_LIMIT, _LONGEST_LISTS
cdef dict _modules, _openings, _outlines
cdef object _pack_float, _unpack_float, _dumps, _loads, _marshal, _unmarshal, _ndarray, _empty

cpdef bint is_plain_array(value) except -1

@cython.locals(known=tuple, head=bytes)
cpdef tuple pack(value)

cdef tuple _pickled(bytes pickled, buffers)

@cython.locals(packed=bytes)
cpdef tuple pack_lists(list lists)

@cython.locals(head=bytes, kind=int)
cpdef unpack(tuple parcel)

cpdef list parts_within(out, bytes head, bint is_large)

@cython.locals(head=bytes, size=Py_ssize_t)
cpdef Py_ssize_t size_of(tuple parcel) except? -1

cpdef bytes announcement_of(tuple parcel)
cpdef tuple announced(bytes announcement)

@cython.locals(rooms=list, index=Py_ssize_t)
cpdef tuple copied(tuple parcel)

cpdef list lengths_of(parts)
cpdef list rooms_of(lengths)
cpdef tuple pack_items(array)
cpdef view_items(tuple parcel, dtype, shape)
cdef Py_ssize_t _label_end(bytes head) except -1

@cython.locals(outline=tuple)
cdef tuple _outline_of(bytes head)
