"""The compiled twin of `raw_bytes.py`."""

from cpython.buffer cimport (
    PyBUF_SIMPLE,
    PyBUF_STRIDES,
    PyBUF_WRITABLE,
    PyBuffer_IsContiguous,
    PyBuffer_Release,
    PyObject_GetBuffer,
)
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport int64_t, uint32_t
from libc.string cimport memcpy, memmove


cpdef bytes cut(bytes content, Py_ssize_t start, Py_ssize_t stop):
    stop = min(stop, len(content))
    if not 0 <= start < stop:
        return b""
    return PyBytes_FromStringAndSize(PyBytes_AS_STRING(content) + start, stop - start)


cpdef bytes joined(bytes first, bytes second, bytes third):
    cdef bytes whole = PyBytes_FromStringAndSize(NULL, len(first) + len(second) + len(third))
    put(put(put(PyBytes_AS_STRING(whole), first), second), third)
    return whole


cdef inline char *put(char *at, bytes content) noexcept:
    memcpy(at, PyBytes_AS_STRING(content), len(content))
    return at + len(content)


cpdef bytes packed_count(unsigned long long count):
    cdef unsigned char digits[8]
    cdef int place
    for place in range(8):
        digits[place] = <unsigned char>(count >> 8 * (7 - place))
    return PyBytes_FromStringAndSize(<char *>digits, 8)


cpdef unsigned long long count_in(bytes packed) except? 0xFFFF:
    cdef unsigned long long count = 0
    cdef unsigned char digit
    for digit in packed:
        count = count << 8 | digit
    return count


cpdef Py_ssize_t number_at(bytes content, Py_ssize_t at, int width) except -1:
    cdef uint32_t narrow
    cdef int64_t wide = -1
    if width == 4 and 0 <= at <= len(content) - 4:
        memcpy(&narrow, PyBytes_AS_STRING(content) + at, 4)
        return narrow
    if 0 <= at <= len(content) - 8:
        memcpy(&wide, PyBytes_AS_STRING(content) + at, 8)
    if wide < 0:
        raise ValueError("the message is damaged")
    return wide


cpdef bytes with_items(bytes opening, object array, Py_ssize_t most):
    cdef Py_buffer view
    cdef bytes whole = None
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    try:
        if view.len <= most and PyBuffer_IsContiguous(&view, b"C"):
            whole = PyBytes_FromStringAndSize(NULL, len(opening) + view.len)
            memcpy(put(PyBytes_AS_STRING(whole), opening), view.buf, view.len)
    finally:
        PyBuffer_Release(&view)
    return whole


cpdef fill_items(object array, bytes content, Py_ssize_t start):
    if not 0 <= start <= len(content):
        raise ValueError("the message is damaged")
    fill(array, PyBytes_AS_STRING(content) + start, len(content) - start)


cpdef copy_bytes(object target, object source):
    cdef Py_buffer view
    PyObject_GetBuffer(source, &view, PyBUF_SIMPLE)
    try:
        fill(target, view.buf, view.len)
    finally:
        PyBuffer_Release(&view)


cdef fill(object target, const void *source, Py_ssize_t length):
    cdef Py_buffer view
    PyObject_GetBuffer(target, &view, PyBUF_WRITABLE)
    cdef Py_ssize_t wanted = view.len
    if wanted == length:
        memmove(view.buf, source, length)
    PyBuffer_Release(&view)
    if wanted != length:
        raise ValueError(f"{length} bytes came for a buffer of {wanted}")
