"""The compiled twin of `magnitudes.py`."""

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

import numpy as np

cdef object ndarray = np.ndarray, INT64 = np.dtype(np.int64)


def largest_magnitude(items):
    return max(-int(items.min(initial=0)), int(items.max(initial=0)))


def magnitude_bound(items):
    """One pass gathers the bits of all magnitudes. A negative item's is one short."""
    if type(items) is not ndarray or items.dtype is not INT64 or not items.flags.c_contiguous:
        return largest_magnitude(items)
    cdef Py_buffer view
    cdef int64_t item
    cdef uint64_t bits = 0
    cdef Py_ssize_t index
    PyObject_GetBuffer(items, &view, PyBUF_SIMPLE)
    for index in range(view.len // 8):
        memcpy(&item, <char *>view.buf + 8 * index, 8)
        bits |= <uint64_t>(item ^ (item >> 63))
    PyBuffer_Release(&view)
    return bits + 1
