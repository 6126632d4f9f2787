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
    # Separate totals let the compiler use vectors.
    cdef uint64_t first = 0, second = 0, third = 0, fourth = 0
    cdef Py_ssize_t index
    PyObject_GetBuffer(items, &view, PyBUF_SIMPLE)
    cdef const char *at = <char *>view.buf
    for index in range(view.len // 32):
        first |= bits_at(at)
        second |= bits_at(at + 8)
        third |= bits_at(at + 16)
        fourth |= bits_at(at + 24)
        at += 32
    for index in range(view.len % 32 // 8):
        first |= bits_at(at + 8 * index)
    PyBuffer_Release(&view)
    return (first | second | third | fourth) + 1


cdef inline uint64_t bits_at(const char *at) noexcept:
    cdef int64_t item
    memcpy(&item, at, 8)
    return item ^ (item >> 63)
