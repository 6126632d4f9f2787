"""The compiled twin of `sums.py`."""

from cpython.buffer cimport PyBUF_SIMPLE, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport uint64_t


cdef extern from "sums.h":
    bint add_items(int adder, const char *left, const char *right, char *total, size_t length)
    uint64_t bits_in(const char *items, size_t length, bint is_signed)


DTYPES = ["f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]


def adder_for(dtype):
    name = f"f{dtype.itemsize // 2}" if dtype.kind == "c" else f"{dtype.kind}{dtype.itemsize}"
    return DTYPES.index(name) + 1 if dtype.isnative and name in DTYPES else 0


cpdef bint add(int adder, object left, object right, object total) except -1:
    cdef Py_buffer views[3]
    cdef int held = 0
    if not adder:
        return False
    try:
        for items in (left, right, total):
            PyObject_GetBuffer(items, &views[held], PyBUF_WRITABLE if held == 2 else PyBUF_SIMPLE)
            held += 1
        require_alike(views[0].len == views[1].len == views[2].len)
        return add_items(
            adder, <char *>views[0].buf, <char *>views[1].buf, <char *>views[2].buf, views[0].len
        )
    finally:
        while held:
            held -= 1
            PyBuffer_Release(&views[held])


cpdef bytes added(int adder, bytes left, bytes right):
    require_alike(len(left) == len(right))
    cdef bytes total = PyBytes_FromStringAndSize(NULL, len(left))
    if adder and add_items(adder, left, right, PyBytes_AS_STRING(total), len(left)):
        return total
    return None


cdef inline int require_alike(bint condition) except -1:
    if not condition:
        raise ValueError("the arrays of a sum differ in length")
    return 0


def magnitude_bound(items):
    cdef Py_buffer view
    cdef uint64_t bits
    cdef int width = 64, wanted = 8 * items.itemsize
    cdef bint is_signed = items.dtype.kind == "i"
    if not (items.dtype.isnative and items.flags.c_contiguous):
        items = items.astype(items.dtype.newbyteorder("="), order="C")
    PyObject_GetBuffer(items, &view, PyBUF_SIMPLE)
    bits = bits_in(<char *>view.buf, view.len, is_signed)
    PyBuffer_Release(&view)
    while width > wanted:
        width //= 2
        bits = (bits | bits >> width) & ((<uint64_t>1 << width) - 1)
    # A signed item's lowest bit was compared with the top one of its neighbour.
    return 2 ** int(bits >> 1).bit_length() if is_signed else bits
