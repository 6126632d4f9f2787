cimport cython

from pypilot._format.raw_bytes cimport (
    copy_bytes,
    count_in,
    cut,
    fill_items,
    items_in,
    joined,
    joined_items,
    packed_count,
    utf8_of,
    with_items,
)
from pypilot._format.reused cimport reused_buffer
from pypilot._format.tensors cimport is_tensor, pickled_with

cdef int _ARRAY, _A_FLOAT, _INTEGER, _TEXT, _LONG_TEXT, _PICKLE, _LONG_PICKLE, _LIST
cdef Py_ssize_t SMALL_LIMIT, _LONGEST_LIST
cdef dict _modules, _openings, _outlines
cdef object _pack_float, _unpack_float, _dumps, _loads, _INTEGER_LIMIT, _ndarray, _empty

cpdef bint is_plain_array(value) except -1

@cython.locals(known=tuple, head=bytes, pickled=bytes)
cpdef tuple pack(value)

@cython.locals(head=bytes)
cpdef tuple pack_list(list items)

@cython.locals(head=bytes, kind=int)
cpdef unpack(tuple parcel)

cpdef list parts_within(out, bytes head, bint is_large)

@cython.locals(head=bytes, size=Py_ssize_t)
cpdef Py_ssize_t size_of(tuple parcel) except? -1

cpdef bytes announcement_of(tuple parcel)
cpdef tuple announced(bytes announcement)

@cython.locals(buffers=list, index=Py_ssize_t)
cpdef tuple copied(tuple parcel)

cpdef list lengths_of(parts)
cpdef list buffers_of(lengths)
cpdef tuple pack_items(array)
cpdef view_items(tuple parcel, dtype, shape)
cdef Py_ssize_t _label_end(bytes head) except -1

@cython.locals(outline=tuple)
cdef tuple _outline_of(bytes head)
